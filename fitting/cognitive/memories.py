"""Which leaky memory do the answers follow? Each is fitted to them, and held-out games choose.

With exact probabilities a memory with one more parameter always wins by a little. So it is taken
only if it is reliably better, by more than a margin of all that the best one gains over a bias.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.nonlinear import Nonlinear, Parameter
from beliefprobe.fitting.likelihood.refits import Refitted, draws_of
from beliefprobe.stats import Estimate, flatten, mean, stream
from beliefprobe.stats.bootstrap import ratios
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks.buttons.cognition import red_odds
from beliefprobe.tasks.buttons.memories import MEMORIES, SHAPES, Memory, MemoryName, memory

MARGIN = 0.05
_TIE = 0.005  # A RED counter can also be written as the paper's memory with a habit.
_START_LEAKS = (-0.4, -0.1, 0.15, 0.6)
_LEAK = Parameter(0, -1, 1)
# Further out, presses would count for more than colours. The pseudo-count is fitted as its log.
_SHAPES = {"weights": Parameter(0.5, -0.25, 1.25), "counts": Parameter(0, -3, 3)}


class Candidate:
    """One memory with the parameters β, its weight, and any shape or `habit`.

    The weight is that of h over its typical size, so that a penalty on it favours no leak.
    """

    def __init__(
        self,
        choices: Choices,
        name: MemoryName,
        *,
        saturating: bool = False,
        habit: bool = False,
        near: "Candidate | None" = None,
    ) -> None:
        """The search starts `near` the fit of a simpler one, if that is given."""
        self._near = near
        self.name, self.saturating, self.habit, self._choices = name, saturating, habit, choices
        more = [Parameter(0), Parameter(0.3, -1, 1)] if habit else []  # its weight and decay
        shape = [_SHAPES[name]] if name in _SHAPES else []
        self._recent: dict[tuple[float, ...], tuple[np.ndarray, float]] = {}
        self.model = Nonlinear(choices.answers, self.logits, [_LEAK, Parameter(0), *shape, *more])
        self._at = self.model.answers  # of β

    def memory(self, *shape: float) -> Memory:
        return Memory(self.name, *(np.exp(shape).tolist() if self.name == "counts" else shape))

    def logits(self, beta: float, weight: float, *more: float) -> np.ndarray:
        seen = self._choices.seen
        logits = weight * self._scaled(beta, *(() if self.habit else more))[0]
        if self.habit:
            logits += more[0] * self._sized(memory(seen.pressed, beta=more[1]))[0]
        return red_odds(seen.game, logits) if self.saturating else logits

    @cached_property
    def best(self) -> np.ndarray:
        """From several leaks, as the likelihood can have more than one optimum in β."""
        start = self.model.start.copy()
        if self._near:
            start[: self._at + 2] = self._near.best[: self._at + 2]
        else:
            start = min(self._at_leaks(_START_LEAKS, start), key=self._loss)
        return self.model.fit(np.ones(self._choices.games), start)

    def _at_leaks(self, betas: Any, start: np.ndarray) -> list[np.ndarray]:
        """Rough fits with β held at each of these."""
        ones = np.ones(self._choices.games)
        starts = (np.where(np.arange(len(start)) == self._at, beta, start) for beta in betas)
        return [self.model.fit(ones, x, held=[0], loose=True) for x in starts]

    def profile(self, betas: np.ndarray) -> np.ndarray:
        """The summed loss with β held at each of these."""
        return np.array(list(map(self._loss, self._at_leaks(betas, self.best))))

    def parameters(self, x: np.ndarray) -> dict[str, Any]:
        bias, (beta, weight, *shape) = x[: self._at], x[self._at :].tolist()
        named = {SHAPES[self.name]: self.memory(*shape).shape} if shape else {}
        kappa = weight / self._scaled(beta, *shape)[1]
        return {"beta": beta, "kappa_f": kappa, "omega_f": tuple(softmax(bias).tolist()), **named}

    def refitted(self, *, seed: int, resamples: int) -> Refitted:
        samples = self.model.refits(self.best, draws_of(self._choices.games, seed, resamples))
        return Refitted.of(self.parameters(self.best), map(self.parameters, samples), ["beta"])

    @property
    def fitted_logits(self) -> np.ndarray:
        """(game, round, button), without the bias."""
        return self.logits(*self.best[self._at :])

    @property
    def fitted_states(self) -> np.ndarray:
        """(game, round, button): h."""
        beta, _, *shape = self.best[self._at :]
        return np.multiply(*self._scaled(beta, *shape))

    def _loss(self, x: np.ndarray) -> float:
        return float(self.model.losses(x).sum())

    def _scaled(self, beta: float, *shape: float) -> tuple[np.ndarray, float]:
        """The last few are kept, in a dict, as a fit must be able to go to another process."""
        if (key := (beta, *shape)) not in self._recent:
            seen = self._choices.seen
            h = self.memory(*shape).states(seen.game, *seen.colours, beta)
            self._recent = dict([*self._recent.items(), (key, self._sized(h))][-4:])
        return self._recent[key]

    def _sized(self, h: np.ndarray) -> tuple[np.ndarray, float]:
        """By a geometric mean over rounds: at a negative leak the last would drown the rest."""
        rows = np.bincount(self._choices.answers.state - 1, minlength=h.shape[1])
        squares = np.einsum("grb,grb->r", h, h) / len(h) + 1e-12
        size = float(np.exp(np.average(np.log(squares), weights=rows) / 2))
        return h / size, size


@dataclass(frozen=True)
class Comparison:
    chosen: Candidate
    tried: dict[MemoryName, Candidate]
    explained: dict[MemoryName, Estimate]  # held out, as a share of what a bias leaves

    def summary(self) -> dict[str, Any]:
        return {
            name: {
                **x.parameters(x.best),
                "saturating": x.saturating,
                **flatten({"explained": self.explained[name]}),
                "chosen": x is self.chosen,
            }
            for name, x in self.tried.items()
        }


def compare_memories(choices: Choices, *, watching: bool, seed: int) -> Comparison:
    """A watcher's predictions level off, so each memory is also tried as a belief behind them.

    For one who presses, Δh and a habit of naming its own presses add up to other weights for the
    colours. So the paper's memory stays if, with a habit, it beats the others.
    """
    rng, answers = stream(seed, "memories"), choices.answers
    training = training_sets(choices.games, rng)

    @lru_cache
    def loss(candidate: Candidate) -> np.ndarray:
        return choices.by_game(answers, candidate.model.held_out(candidate.best, training))

    def best_of(candidates: Any) -> Candidate:
        return min(candidates, key=lambda x: loss(x).sum())

    def beats(one: Candidate, other: Candidate, margin: float) -> bool:
        lead = mean(loss(other) - loss(one), choices.by_game(answers), rng)
        clear = (loss(other) - loss(one)).sum() > margin * (blind - loss(one)).sum()
        return bool(lead and lead.low > 0 and clear)

    names = [x for x in MEMORIES if x != "change-point" or choices.seen.game.hazard]
    links = (False, True) if watching else (False,)
    first = Candidate(choices, MEMORIES[0])
    _, *others = product(names, links)
    every = [first, *(Candidate(choices, x, saturating=y, near=first) for x, y in others)]
    tried = {name: best_of(x for x in every if x.name == name) for name in names}
    bias = Nonlinear(answers, lambda: np.zeros(choices.seen.dh.shape), [])
    blind = choices.by_game(answers, bias.held_out(bias.start, training))
    plain, shaped = (best_of(tried[x] for x in names if (x in SHAPES) == y) for y in (False, True))
    chosen = shaped if beats(shaped, plain, MARGIN) else plain
    if chosen is shaped and not watching:
        habitual = Candidate(choices, plain.name, habit=True, near=plain)
        chosen = plain if beats(habitual, shaped, _TIE) else shaped
    left = blind - choices.by_game(answers, answers.entropy)
    explained = ratios([blind - loss(x) for x in tried.values()], left, seed)
    return Comparison(chosen, tried, dict(zip(tried, explained, strict=True)))
