"""All that can be said of one agent's games, as plain values for JSON."""

from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.extensions import extensions
from beliefprobe.fitting.cognitive.fit import fit_agent, profile
from beliefprobe.fitting.cognitive.gate import FLOOR
from beliefprobe.fitting.cognitive.predictive import predictive_checks
from beliefprobe.fitting.cognitive.rivals import compare, preferred_weights
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import (
    BIAS_ONLY,
    BY_ROUND,
    COGNITIVE,
    FITTED_MEMORY,
    PER_PHASE,
    PERFECT_MEMORY,
    WITH_HABIT,
)
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.stats import flatten
from beliefprobe.stats.bootstrap import RESAMPLES
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.history import GREEN, RED

_REPORTED_ANYWAY = (BIAS_ONLY, PERFECT_MEMORY, COGNITIVE, PER_PHASE, BY_ROUND, FITTED_MEMORY)


@one_thread()
def describe(
    history: History,
    game: Game,
    *,
    seed: int = 0,
    floor: float = FLOOR,
    resamples: int = RESAMPLES,
    example: object = None,
) -> dict[str, Any]:
    """`example` names the game whose latents are given round by round."""
    fit = fit_agent(history, game, seed=seed, floor=floor, resamples=resamples)
    choices = Choices.of(history, game)
    comparison = compare(choices, floor=floor, seed=seed, memory=fit.candidate)
    own = FITTED_MEMORY if fit.candidate else COGNITIVE
    reported = comparison.rivals[own if fit.identified else PERFECT_MEMORY]
    gain = comparison.rivals[WITH_HABIT].gain
    habit, weights = bool(gain and gain.low > 0), None
    if comparison.preferred not in _REPORTED_ANYWAY:
        weights = preferred_weights(choices, comparison, seed=seed, resamples=resamples)
        if "beta" in weights and not (fit.identified or fit.misfit):
            weights |= flatten({"beta": None})
    # Presses with another leak can be the very reason why the one β does not fit the answers.
    answers = fit.identified or (fit.misfit and comparison.rivals[PER_PHASE].adequate)
    answers = answers and not fit.candidate  # Those two questions are about the paper's memory.
    options = {"seed": seed, "resamples": resamples}
    return {
        **fit.summary(),
        **flatten({"train_nll": reported.train_nll, "test_nll": reported.test_nll}),
        **extensions(choices, answers=answers, habit=habit, floor=floor, **options),
        "preferred": comparison.preferred,
        "preferred_weights": weights,
        "rivals": {name: rival.summary() for name, rival in comparison.rivals.items()},
        "profile": profile(choices, fit),
        "predictive": predictive_checks(history, game, fit, seed=seed),
        "example": _one_game(history, game, fit.agent, example),
    }


def _one_game(history: History, game: Game, agent: Agent, name: object) -> dict[str, Any]:
    """The latents after each round of a game (Fig. 4B): by default, the first of the longest."""
    names = history.games.astype(str).tolist()
    if name is not None and str(name) not in names:
        raise InputError(f"There is no game '{name}'. The first is '{names[0]}'.")
    at = int(history.rounds.argmax()) if name is None else names.index(str(name))
    seen = Seen.of(history, game, np.s_[at : at + 1, : history.rounds[at]])
    h, letters = agent.states(seen), dict(enumerate(game.letters))
    latents = {"dh": seen.dh, "p": seen.posterior, "h": h, "policy": agent.answer_policy(h)}
    return {
        "game": names[at],
        "choices": [letters.get(choice) for choice in seen.choices[0].tolist()],
        "outcomes": [{GREEN: "GREEN", RED: "RED"}.get(x) for x in seen.outcomes[0].tolist()],
        "answer": letters.get(int(history.answers[history.last][at])),
        "biased": letters.get(int(history.biased[at])),
        **{key: values[0].tolist() for key, values in latents.items()},
    }
