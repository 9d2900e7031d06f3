"""Does one leak describe the answers? If it does not, β has bent to absorb what the model lacks.

An agent that answers from round 1 alone gets a negative β, and one that weighs the first and last
rounds equally a β near 1. So the fitted memory has to predict held-out answers about as well as
every rival does. Its shortfall is what the rival gains over it, as a share of what the best of
them all gains over a model that cannot see colours.
"""

from dataclasses import dataclass

import numpy as np

from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.held_out import HeldOut, hold_out
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import (
    MODELS,
    PERFECT_MEMORY,
    Term,
    blind_to_order,
    own_choices,
    weight_per_position,
)
from beliefprobe.stats import Estimate, mean, stream
from beliefprobe.stats.bootstrap import RESAMPLES, estimate, resample
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.memories import memory, retention

# With exact probabilities some rival always wins by a little. docs/validation.md has the agents
# that lie on either side of these margins.
MARGIN_WITHOUT_LEAK, MARGIN = 0.05, 0.1
_NEGLIGIBLE, _SMALL = 0.03, 0.2  # sizes of β
_WITHOUT_LEAK = ("first only", "RED count", "RED proportion", "MAP with lapses", PERFECT_MEMORY)
_WITH_ORDER = ("RED and GREEN weights", "weight per lag")


@dataclass(frozen=True)
class Shortfall:
    rival: str
    share: Estimate
    margin: float

    @property
    def shown(self) -> bool:
        """Whether the rival is reliably better, and by more than the margin."""
        return self.share.low > 0 and self.share.value > self.margin


def shortfall(choices: Choices, fitted: Term, *, floor: float, seed: int) -> Shortfall:
    """Against the simplest rival that beats the memory about as far as any does. If none beats
    it, against the one that comes closest to doing so."""
    rng, seen, answers = stream(seed, "shortfall"), choices.seen, choices.answers
    training = training_sets(choices.games, rng)
    without_leak = {name: MODELS[name](seen) for name in _WITHOUT_LEAK}
    without_leak["blind to order"] = blind_to_order(seen)
    rivals = without_leak | {name: MODELS[name](seen) for name in _WITH_ORDER}
    rivals["weight per position"] = [fitted, *weight_per_position(seen)]

    def score(terms: list[Term], within: HeldOut | None = None) -> HeldOut:
        return hold_out(Logit([answers], terms), training, within)

    def by_game(held_out: HeldOut) -> np.ndarray:
        return choices.by_game(answers, held_out.losses[0])

    # Δh and a count of presses add up to a count of REDs. So a habit is allowed for only if the
    # best rival needs one too.
    base, blind = [], score([])
    losses = {name: by_game(score(terms)) for name, terms in rivals.items()}
    best, habitual = min(losses, key=lambda name: losses[name].sum()), score(own_choices(seen))
    with_habit = by_game(score(own_choices(seen) + rivals[best], habitual))
    need = mean(losses[best] - with_habit, choices.by_game(answers), rng)
    if need and need.low > floor:
        base, blind = own_choices(seen), habitual
        losses = {name: by_game(score(base + terms, blind)) for name, terms in rivals.items()}

    own = by_game(score([*base, fitted], blind))
    draws = [np.ones(choices.games), *(resample(choices.games, rng) for _ in range(5 * RESAMPLES))]
    gains = np.array(draws) @ np.transpose([by_game(blind) - x for x in (own, *losses.values())])
    shares = (gains[:, 1:] - gains[:, :1]) / gains.max(1, keepdims=True).clip(min=1e-12)
    found = [
        Shortfall(
            name, estimate(x[0], x[1:]), MARGIN_WITHOUT_LEAK if name in without_leak else MARGIN
        )
        for name, x in zip(rivals, shares.T, strict=True)
    ]
    if not (shown := [x for x in found if x.shown]):
        return max(found, key=lambda x: x.share.high - x.margin)
    furthest = max(x.share.value for x in shown)
    return next(x for x in shown if x.share.value > furthest - MARGIN_WITHOUT_LEAK)


def order_needed(beta: Estimate, kappa_f: float, *, shaped: bool = False) -> float | None:
    """The least `order_effect` that bears out a small β, with its sign. None for any other β.

    An agent that is blind to order can get a small β within the margins, for example by averaging
    its evidence. A real leak makes the last round count at least κ_f β more than the first, and
    half of that is asked for. A `shaped` memory has one more parameter to bend, and comes closer
    to such an agent, so a smaller β has to be borne out too.
    """
    clear = beta.low > _NEGLIGIBLE or beta.high < -_NEGLIGIBLE
    clear |= shaped and beta.low * beta.high > 0 and abs(beta.value) > _NEGLIGIBLE / 3
    return kappa_f * beta.value / 2 if clear and abs(beta.value) < _SMALL else None


def memory_at(beta: float, seen: Seen) -> Term:
    """h over its typical size, which at a negative β only a geometric mean of the rounds gives."""
    sizes = np.linalg.norm(retention(seen.dh.shape[1], beta=beta), axis=1)
    return Term("memory", memory(seen.dh, beta=beta) / np.exp(np.log(sizes).mean()))
