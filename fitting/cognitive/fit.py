"""Fit the cognitive model to one agent's games."""

from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from beliefprobe.errors import InputError, check_seed
from beliefprobe.fitting.cognitive.adequacy import memory_at, order_needed, shortfall
from beliefprobe.fitting.cognitive.gate import FLOOR, weigh_evidence
from beliefprobe.fitting.cognitive.memories import Candidate, compare_memories
from beliefprobe.fitting.cognitive.performance import performance
from beliefprobe.fitting.cognitive.result import Fit, Leak
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import (
    Model,
    Term,
    cognitive,
    evidence_and_own_choices,
    order_beyond_counts,
)
from beliefprobe.fitting.likelihood.refits import Refitted, fit_and_refit, refit
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.stats.bootstrap import RESAMPLES, interval
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.buttons.cognition import PAPERS
from beliefprobe.tasks.buttons.history import OTHER
from beliefprobe.tasks.buttons.memories import SHAPES, MemoryName, filtered, memory

MIN_GAMES = 10
MAX_WIDTH = 0.5  # of the interval of a β that is identified: a quarter of all that β can be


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


def fit_agent(
    history: History,
    game: Game,
    *,
    seed: int = 0,
    floor: float = FLOOR,
    resamples: int = RESAMPLES,
    like: Fit | None = None,
) -> Fit:
    """The memory and its parameters with their intervals, the gate, and how well the agent played.

    If it is `like` a fit that identified β, it keeps that fit's memory, and keeps a β although a
    rival predicts better. That β sums up the weights of the rounds, as is wanted after an edit,
    but is not the leak of a memory.
    """
    check_seed(seed)
    fit = fit_choices(
        _choices(history, game), seed=seed, floor=floor, resamples=resamples, like=like
    )
    played = performance(history, game, np.random.default_rng(seed))
    return replace(fit, performance=played, occlusion=not history.available[history.played].all())


@one_thread()
def fit_choices(
    choices: Choices,
    *,
    seed: int,
    floor: float,
    resamples: int,
    like: Fit | None,
    watching: bool = False,
) -> Fit:
    """If `watching`, the presses are another's, and only the answers are fitted."""
    gate = weigh_evidence(choices, choices.answers, floor=floor, seed=seed)
    phases, ones = [choices.answers] if watching else choices.phases, np.ones(choices.games)
    options = {"games": choices.games, "seed": seed, "resamples": resamples}
    model, leak, memories, candidate = Logit(phases, cognitive(choices.seen)), Leak(), None, None
    lenient = bool(like and like.identified)
    if gate.passed and not lenient:
        memories = compare_memories(choices, watching=watching, seed=seed)
        if watching or memories.chosen.name != PAPERS.name:
            candidate = memories.chosen
    elif gate.passed and like and (own := like.candidate):
        candidate = Candidate(choices, own.name, saturating=own.saturating)
    if candidate:
        refitted = candidate.refitted(seed=seed, resamples=resamples)
        if not watching:  # The presses are fitted to the memory that the answers have shown.
            refitted = (
                fit_and_refit(phases, [Term("kappa", candidate.fitted_states)], **options)
                | refitted
            )
    elif gate.passed:
        refitted = refit(model, model.fit(ones), **options)
    if gate.passed:
        leak = _judged(choices, refitted, candidate, floor, lenient=lenient, **options)
    name = candidate.name if candidate else PAPERS.name
    if not leak.identified:
        (name, refitted), candidate = _ideal(choices, model, **options), None
    fitted_to: Any = "probabilities" if choices.soft else "choices"
    return Fit(refitted, gate, leak, fitted_to, choices.games, name, candidate, memories)


def _ideal(choices: Choices, model: Logit, **options: Any) -> tuple[MemoryName, Refitted]:
    """The memory of the exact observer, and all else fitted to it."""
    if (seen := choices.seen).game.hazard:
        fitted = fit_and_refit(
            model.phases, [Term("kappa", filtered(seen.game, seen.dh))], **options
        )
        return "change-point", fitted | Refitted(
            {"beta": 0.0}, {"beta": np.zeros(options["resamples"])}, [], []
        )
    best = model.refine(np.zeros(model.size), np.ones(choices.games), held=1).x
    return PAPERS.name, refit(model, best, held=1, **options)


def _judged(
    choices: Choices,
    refitted: Refitted,
    candidate: Candidate | None,
    floor: float,
    *,
    lenient: bool,
    **options: Any,
) -> Leak:
    def of_answers(terms: Model) -> Refitted:
        return fit_and_refit([choices.answers], terms(choices.seen), **options)

    beta, kappa = refitted.estimate("beta"), refitted.values["kappa_f"]
    beside_habit, fitted = of_answers(evidence_and_own_choices), memory_at(beta.value, choices.seen)
    # The gate allows for a habit, and a memory does not. If the habit outweighs the evidence there,
    # its κ_f loses or changes its sign, and its β describes the habit.
    if not interval(np.sign(beside_habit.values["kappa_f"]) * refitted.samples["kappa_f"])[0] > 0:
        return Leak(confounded=True)
    from_answers = beside_habit.estimate("beta")
    if candidate:  # It was fitted to the answers alone. The test of order is in units of Δh.
        fitted, from_answers = Term("memory", candidate.fitted_logits), beta
        rows = choices.answers.game, choices.answers.state - 1
        h = memory(choices.seen.dh, beta=beta.value)[rows]
        kappa = float(np.vdot(fitted.values[rows], h) / np.vdot(h, h))
    behind = shortfall(choices, fitted, floor=floor, seed=options["seed"])
    leak = Leak(shortfall=behind, width=(width := beta.high - beta.low), from_answers=from_answers)
    if width > MAX_WIDTH or (behind.shown and not lenient):
        return leak
    order = of_answers(order_beyond_counts).estimate("order_f")
    shaped = bool(candidate and candidate.name in SHAPES)
    needed = None if lenient else order_needed(beta, kappa, shaped=shaped)
    spurious = bool(needed and max(order.low / needed, order.high / needed) <= 1)
    return replace(
        leak, identified=not spurious, order_effect=order, order_needed=needed, spurious=spurious
    )


def profile(choices: Choices, fit: Fit) -> dict[str, list[float]]:
    """How much the summed log-likelihood falls when β is held and all else is fitted again."""
    near = fit.agent.beta + (fit.beta_se or 0) * np.linspace(-6, 6, 25)
    betas = np.unique(np.append(np.linspace(-1, 1, 41), near).clip(-1, 1).round(6))
    if fit.candidate:
        losses = fit.candidate.profile(betas)
    else:
        model = Logit.of(choices, cognitive)
        starts = np.pad(betas[:, None], [(0, 0), (0, model.size - 1)])
        _, losses = model.settle(starts, repeat(np.ones(choices.games)))
    return {"beta": betas.tolist(), "log_likelihood": (losses.min() - losses).tolist()}
