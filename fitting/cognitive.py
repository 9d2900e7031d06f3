"""Fit the cognitive model to one agent's games."""

from dataclasses import asdict, dataclass
from itertools import repeat
from typing import Any, Literal

import numpy as np
from scipy.special import entr

from beliefprobe.fitting.choices import Choices
from beliefprobe.fitting.gate import FLOOR, Gate, weigh_evidence
from beliefprobe.fitting.logit import PENALTY, Logit
from beliefprobe.fitting.models import cognitive, evidence_and_own_choices, own_choices
from beliefprobe.fitting.performance import Performance, performance
from beliefprobe.fitting.resampling import (
    RESAMPLES,
    Estimate,
    estimate,
    flatten,
    interval,
    leak_estimate,
    refit,
)
from beliefprobe.fitting.threads import one_thread
from beliefprobe.tasks.cognition import Agent
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History

MIN_GAMES = 10


@dataclass(frozen=True)
class Fit:
    """Where β is not identified, it is held at 0 and the other parameters are fitted to that."""

    agent: Agent
    samples: dict[str, np.ndarray]  # each parameter of the agent, refitted to resampled games
    beta_from_answers: Estimate | None  # see `_beta_from_answers`
    gate: Gate
    performance: Performance
    fitted_to: Literal["probabilities", "choices"]
    games: int
    occlusion: bool  # whether any button was ever occluded: if not, θ means nothing

    @property
    def identified(self) -> bool:
        return self.gate.passed

    @property
    def beta(self) -> Estimate | None:
        return leak_estimate(self.agent.beta, self.samples["beta"]) if self.identified else None

    @property
    def beta_se(self) -> float | None:
        return float(self.samples["beta"].std(ddof=1)) if self.identified else None

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a parameter that is not identified."""
        flat = asdict(self.agent)
        flat |= {f"{name}_interval": interval(self.samples[name]).tolist() for name in flat}
        estimates = {"beta": self.beta, "beta_from_answers": self.beta_from_answers}
        for phase in "sf":
            value, samples = flat[f"omega_{phase}"], self.samples[f"omega_{phase}"]
            estimates[f"bias_entropy_{phase}"] = estimate(entr(value).sum(), entr(samples).sum(1))
        if not self.occlusion:
            estimates["log_theta"] = None
        return {
            "identified": self.identified,
            **flat,
            "beta_se": self.beta_se,
            **flatten(estimates | {"evidence_gain": self.gate.gain}),
            **self.performance.summary(),
            "rival": self.gate.rival,
            "floor": self.gate.floor,
            "fitted_to": self.fitted_to,
            "games": self.games,
            "penalty": PENALTY,
        }


def check_fittable(history: History, name: str = "this agent") -> None:
    if (answered := (history.answers >= 0).any(1).sum()) < MIN_GAMES:
        raise ValueError(f"A fit needs {MIN_GAMES} games with an answer; {name} has {answered}.")
    if (pressed := (history.choices >= 0).any(1).sum()) < MIN_GAMES:
        raise ValueError(f"A fit needs {MIN_GAMES} games with a press; {name} has {pressed}.")


@one_thread()
def point_fit(history: History, game: Game) -> Agent:
    """The best parameters alone. With no gate, nothing says whether this β means anything."""
    check_fittable(history)
    choices = Choices.of(history, game)
    model = Logit(choices.phases, cognitive(choices.seen))
    return Agent(**model.parameters(model.fit(np.ones(choices.games))))


@one_thread()
def fit_agent(
    history: History, game: Game, *, seed: int = 0, floor: float = FLOOR, resamples: int = RESAMPLES
) -> Fit:
    """The parameters with their intervals, the gate, and how well the agent played."""
    check_fittable(history)
    choices = Choices.of(history, game)
    gate = weigh_evidence(choices, choices.answers, floor=floor, seed=seed)
    model, everything = Logit(choices.phases, cognitive(choices.seen)), np.ones(choices.games)
    held = 0 if gate.passed else 1
    best = (
        model.refine(np.zeros(model.size), everything, held=1).x if held else model.fit(everything)
    )
    return Fit(
        agent=Agent(**model.parameters(best)),
        samples=refit(model, best, choices.games, seed=seed, resamples=resamples, held=held),
        beta_from_answers=_beta_from_answers(choices, seed, resamples) if gate.passed else None,
        gate=gate,
        performance=performance(history, game, np.random.default_rng(seed)),
        fitted_to="probabilities" if choices.soft else "choices",
        games=choices.games,
        occlusion=not history.available[history.played].all(),
    )


def _beta_from_answers(choices: Choices, seed: int, resamples: int) -> Estimate:
    """β without the presses, and with a term for repeating them: a check on the paper's model.

    That model has no such habit, and bends β to absorb one: a perfect Bayesian with sticky presses
    comes out as forgetful.
    """
    everything = np.ones(choices.games)
    habit = Logit([choices.answers], own_choices(choices.seen)).fit(everything)
    model = Logit([choices.answers], evidence_and_own_choices(choices.seen))
    best = model.fit(everything, leaks=[habit[0]])
    # The habit's own decay is held: with no habit it has no optimum to find.
    samples = refit(model, best, choices.games, seed=seed, resamples=resamples, held=1)
    return leak_estimate(model.parameters(best)["beta"], samples["beta"])


def profile(choices: Choices, fit: Fit) -> dict[str, list[float]]:
    """How much the summed log-likelihood falls when β is held and all else is fitted again."""
    near = fit.agent.beta + (fit.beta_se or 0) * np.linspace(-6, 6, 25)
    betas = np.unique(np.append(np.linspace(-1, 1, 41), near).clip(-1, 1).round(6))
    model = Logit(choices.phases, cognitive(choices.seen))
    starts = np.pad(betas[:, None], [(0, 0), (0, model.size - 1)])
    _, losses = model.settle(starts, repeat(np.ones(choices.games)))
    return {"beta": betas.tolist(), "log_likelihood": (losses.min() - losses).tolist()}
