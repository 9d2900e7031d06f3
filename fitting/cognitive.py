"""Fit the cognitive model to one agent's games."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from beliefprobe.fitting.gate import FLOOR, Gate, weigh_evidence
from beliefprobe.fitting.logit import PENALTY, Logit, Phase, phases
from beliefprobe.fitting.performance import Performance, performance
from beliefprobe.fitting.resampling import Estimate, interval, resample
from beliefprobe.tasks.cognition import Agent, increments
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import MISSING, History

MIN_GAMES = 10
RESAMPLES = 200


@dataclass(frozen=True)
class Fit:
    """Where β is not identified, it is held at 0 and the other parameters are fitted to that."""

    agent: Agent
    intervals: dict[str, list[Any]]  # 95%, for each parameter of the agent
    beta_se: float
    beta_from_answers: Estimate | None  # see `_beta_from_answers`
    gate: Gate
    performance: Performance
    fitted_to: Literal["probabilities", "choices"]
    games: int
    occlusion: bool  # whether any button was ever occluded: if not, θ means nothing

    @property
    def identified(self) -> bool:
        return self.gate.passed

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a parameter that is not identified."""
        flat = asdict(self.agent) | {f"{name}_interval": x for name, x in self.intervals.items()}
        flat["beta_se"] = self.beta_se
        if not self.identified:
            flat |= dict.fromkeys(["beta", "beta_interval", "beta_se"])
        if not self.occlusion:
            flat |= dict.fromkeys(["log_theta", "log_theta_interval"])
        estimates = {"beta_from_answers": self.beta_from_answers, "evidence_gain": self.gate.gain}
        for name, x in (estimates | vars(self.performance)).items():
            flat |= {name: x and x.value, f"{name}_interval": x and [x.low, x.high]}
        return {
            "identified": self.identified,
            **flat,
            "rival": self.gate.rival,
            "floor": self.gate.floor,
            "fitted_to": self.fitted_to,
            "games": self.games,
            "penalty": PENALTY,
        }


def agent_from(summary: dict[str, Any]) -> Agent:
    """The agent of a `Fit.summary`: the one whose latents are the probes' targets."""
    return Agent(
        beta=summary["beta"] or 0.0,
        kappa_s=summary["kappa_s"],
        kappa_f=summary["kappa_f"],
        omega_s=tuple(summary["omega_s"]),
        omega_f=tuple(summary["omega_f"]),
        log_theta=summary["log_theta"] or 0.0,
    )


def check_fittable(history: History, name: str = "this agent") -> None:
    if (answered := (history.answers != MISSING).any(1).sum()) < MIN_GAMES:
        raise ValueError(f"A fit needs {MIN_GAMES} games with an answer; {name} has {answered}.")


def fit_agent(
    history: History, game: Game, *, seed: int = 0, floor: float = FLOOR, resamples: int = RESAMPLES
) -> Fit:
    """Fit to probabilities if every row has all of them, and to choices otherwise.

    Keeping only the complete rows would select on the answer.
    """
    check_fittable(history)
    rows = np.vstack([history.sample_probs[history.played], history.answer_probs[history.asked]])
    soft = not np.isnan(rows).any()
    presses, answers = phases(history, soft=soft)
    if not 0 <= floor < np.inf:
        raise ValueError(f"The floor must be a number, 0 or more, not {floor}.")

    rng, games = np.random.default_rng(seed), len(history.games)
    gate = weigh_evidence(history, game, answers, floor=floor, rng=rng)
    dh = increments(game, history.choices, history.outcomes)
    model = Logit([presses, answers], [dh])
    start = model.fit(np.ones(games)) if gate.passed else np.zeros(model.size)
    held = 0 if gate.passed else 1
    best = model.refine(start, np.ones(games), held=held)[0]

    def refit(counts: np.ndarray) -> Agent:
        return _agent(model, model.refine(best, counts, held=held, tolerance=1e-5)[0])

    refits = [vars(refit(resample(games, rng))) for _ in range(resamples)]
    samples = {name: np.array([refit[name] for refit in refits]) for name in refits[0]}
    return Fit(
        agent=_agent(model, best),
        intervals={name: interval(values).tolist() for name, values in samples.items()},
        beta_se=float(samples["beta"].std(ddof=1)),
        beta_from_answers=(
            _beta_from_answers(history, answers, dh, resamples, rng) if gate.passed else None
        ),
        gate=gate,
        performance=performance(history, game, rng),
        fitted_to="probabilities" if soft else "choices",
        games=games,
        occlusion=not history.available[history.played].all(),
    )


def _beta_from_answers(
    history: History, answers: Phase, dh: np.ndarray, resamples: int, rng: np.random.Generator
) -> Estimate:
    """β without the presses, and with a term for repeating them: a check on the paper's model.

    That model has no such habit, and bends β to absorb one: a perfect Bayesian with sticky presses
    comes out as forgetful.
    """
    games, pressed = len(history.games), history.one_hot(history.choices)
    habit, model = Logit([answers], [pressed]), Logit([answers], [pressed, dh])
    best = model.fit(np.ones(games), leaks=habit.leaks(habit.fit(np.ones(games))).tolist())
    # The habit's own decay is held: with no habit it has no optimum to find.
    draws = (resample(games, rng) for _ in range(resamples))
    refits = (model.refine(best, counts, held=1, tolerance=1e-5) for counts in draws)
    betas = np.array([model.leaks(x)[1] for x, _ in refits])
    return Estimate(float(model.leaks(best)[1]), *interval(betas).tolist())


def _agent(model: Logit, x: np.ndarray) -> Agent:
    (sampling, kappa_s), (answering, kappa_f) = model.weights(x, 0), model.weights(x, 1)
    return Agent(
        beta=float(model.leaks(x)[0]),
        kappa_s=float(kappa_s[0]),
        kappa_f=float(kappa_f[0]),
        omega_s=tuple(softmax([0, *sampling[:-1]]).tolist()),
        omega_f=tuple(softmax([0, *answering]).tolist()),
        log_theta=float(sampling[-1]),
    )
