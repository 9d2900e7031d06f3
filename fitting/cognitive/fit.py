"""Fit the cognitive model to one agent's games."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal

import numpy as np
from scipy.special import entr

from beliefprobe.errors import InputError, check_seed
from beliefprobe.fitting.cognitive.adequacy import Shortfall, order_needed, shortfall
from beliefprobe.fitting.cognitive.gate import FLOOR, Gate, weigh_evidence
from beliefprobe.fitting.cognitive.performance import Performance, performance
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.logit import PENALTY, Logit
from beliefprobe.fitting.likelihood.models import (
    Model,
    cognitive,
    evidence_and_own_choices,
    order_beyond_counts,
)
from beliefprobe.fitting.likelihood.refits import Refitted, fit_and_refit, refit
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.stats import Estimate, flatten
from beliefprobe.stats.bootstrap import RESAMPLES, estimate, interval
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.buttons.history import OTHER

MIN_GAMES = 10
MAX_WIDTH = 0.5  # of the interval of a β that is identified: a quarter of all that β can be


@dataclass(frozen=True)
class Fit:
    """Where β is not identified, it is held at 0 and the other parameters are fitted to that."""

    identified: bool
    refitted: Refitted
    # The paper's model bends β to absorb what it lacks. A perfect Bayesian comes out as forgetful
    # if its presses are sticky, or if it lapses. These two say whether the order really matters:
    beta_from_answers: Estimate | None  # without the presses, and with a term for repeating them
    order_effect: Estimate | None  # see `order_beyond_counts`
    gate: Gate
    confounded: bool  # whether the gate was passed, but a habit outweighs the evidence
    # These two are known once the gate is passed, unless the fit is confounded:
    shortfall: Shortfall | None
    beta_width: float | None
    order_needed: float | None  # of `order_effect`, if β is small
    spurious: bool  # whether the effect of order is shown to fall short of that
    performance: Performance
    fitted_to: Literal["probabilities", "choices"]
    games: int
    occlusion: bool  # whether any button was ever occluded: if not, θ means nothing

    @property
    def agent(self) -> Agent:
        return Agent(**self.refitted.values)

    @property
    def misfit(self) -> bool:
        """Whether the answers use the evidence, but not as a memory with this β would."""
        return self.spurious or (self.shortfall is not None and self.shortfall.shown)

    @property
    def beta(self) -> Estimate | None:
        return self.refitted.estimate("beta") if self.identified else None

    @property
    def beta_se(self) -> float | None:
        return float(self.refitted.samples["beta"].std(ddof=1)) if self.identified else None

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a parameter that is not identified."""
        estimates = {
            "beta": self.beta,
            "beta_from_answers": self.beta_from_answers,
            "order_effect": self.order_effect,
            "kappa_s": self.refitted.estimate("kappa_s"),
            "kappa_f": self.refitted.estimate("kappa_f"),
            "log_theta": self.refitted.estimate("log_theta") if self.occlusion else None,
        }
        biases: dict[str, Any] = {}
        for phase in "sf":
            name = f"omega_{phase}"
            omega, samples = self.refitted.values[name], self.refitted.samples[name]
            biases |= {name: omega, f"{name}_interval": interval(samples).tolist()}
            estimates[f"bias_entropy_{phase}"] = estimate(entr(omega).sum(), entr(samples).sum(1))
        return {
            "identified": self.identified,
            "confounded": self.confounded,
            **self._adequacy(),
            "beta_width": self.beta_width,
            "order_needed": self.order_needed,
            "spurious": self.spurious,
            "beta_se": self.beta_se,
            **flatten(estimates | {"evidence_gain": self.gate.gain}),
            **biases,
            **self.performance.summary(),
            "rival": self.gate.rival,
            "floor": self.gate.floor,
            "fitted_to": self.fitted_to,
            "games": self.games,
            "penalty": PENALTY,
        }

    def _adequacy(self) -> dict[str, Any]:
        found = self.shortfall
        return {
            "misfit": self.misfit,
            **flatten({"shortfall": found.share if found else None}),
            "shortfall_rival": found and found.rival,
            "shortfall_margin": found and found.margin,
        }


def unfittable(history: History, name: str = "this agent") -> str | None:
    """Why these games cannot be fitted, if they cannot."""
    presses = np.where(history.sample_probs.sum(-1) == 0, OTHER, history.choices)  # See `Choices`.
    for choice, made in (("an answer", history.answers), ("a press", presses)):
        if (games := (made >= 0).any(1).sum()) < MIN_GAMES:
            return f"A fit needs {MIN_GAMES} games with {choice}; {name} has {games}."
    return None


def _choices(history: History, game: Game) -> Choices:
    if reason := unfittable(history):
        raise InputError(reason)
    return Choices.of(history, game)


@one_thread()
def point_fit(history: History, game: Game) -> Agent:
    """The best parameters alone. With no gate, nothing says whether this β means anything."""
    choices = _choices(history, game)
    model = Logit.of(choices, cognitive)
    return Agent(**model.parameters(model.fit(np.ones(choices.games))))


@one_thread()
def fit_agent(
    history: History,
    game: Game,
    *,
    seed: int = 0,
    floor: float = FLOOR,
    resamples: int = RESAMPLES,
    allow_misfit: bool = False,
) -> Fit:
    """The parameters with their intervals, the gate, and how well the agent played.

    `allow_misfit` keeps a β although a rival predicts better. That β sums up the weights of the
    rounds, as is wanted after an edit, but is not the leak of a memory.
    """
    check_seed(seed)
    choices = _choices(history, game)
    gate = weigh_evidence(choices, choices.answers, floor=floor, seed=seed)
    model, games = Logit.of(choices, cognitive), choices.games
    options = {"games": games, "seed": seed, "resamples": resamples}

    def of_answers(terms: Model) -> Refitted:
        return fit_and_refit([choices.answers], terms(choices.seen), **options)

    identified = confounded = spurious = False
    behind = width = needed = order_effect = None
    if gate.passed:
        refitted = refit(model, model.fit(np.ones(games)), **options)
        beside_habit = of_answers(evidence_and_own_choices)
        # The gate allows for a habit, and the paper's model does not. If the habit outweighs the
        # evidence there, its κ_f loses or changes its sign, and its β describes the habit.
        sign = np.sign(beside_habit.values["kappa_f"])
        confounded = not interval(sign * refitted.samples["kappa_f"])[0] > 0
    if gate.passed and not confounded:
        beta = refitted.estimate("beta")
        behind, width = shortfall(choices, beta.value, floor=floor, seed=seed), beta.high - beta.low
        identified = width <= MAX_WIDTH and (allow_misfit or not behind.shown)
    if identified:
        order_effect = of_answers(order_beyond_counts).estimate("order_f")
        if not allow_misfit and (needed := order_needed(beta, refitted.values["kappa_f"])):
            spurious = max(order_effect.low / needed, order_effect.high / needed) <= 1
            identified = not spurious
    if not identified:
        best = model.refine(np.zeros(model.size), np.ones(games), held=1).x
        refitted = refit(model, best, held=1, **options)
    return Fit(
        identified=identified,
        refitted=refitted,
        beta_from_answers=beside_habit.estimate("beta") if identified else None,
        order_effect=order_effect if identified else None,
        gate=gate,
        confounded=confounded,
        shortfall=behind,
        beta_width=width,
        order_needed=needed,
        spurious=spurious,
        performance=performance(history, game, np.random.default_rng(seed)),
        fitted_to="probabilities" if choices.soft else "choices",
        games=games,
        occlusion=not history.available[history.played].all(),
    )


def profile(choices: Choices, fit: Fit) -> dict[str, list[float]]:
    """How much the summed log-likelihood falls when β is held and all else is fitted again."""
    near = fit.agent.beta + (fit.beta_se or 0) * np.linspace(-6, 6, 25)
    betas = np.unique(np.append(np.linspace(-1, 1, 41), near).clip(-1, 1).round(6))
    model = Logit.of(choices, cognitive)
    starts = np.pad(betas[:, None], [(0, 0), (0, model.size - 1)])
    _, losses = model.settle(starts, repeat(np.ones(choices.games)))
    return {"beta": betas.tolist(), "log_likelihood": (losses.min() - losses).tolist()}
