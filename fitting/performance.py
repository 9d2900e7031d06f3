"""How well an agent played, with no model of why."""

from dataclasses import dataclass

import numpy as np

from beliefprobe.fitting.resampling import Estimate, mean
from beliefprobe.tasks.cognition import increments, most_probable, posterior
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import MISSING, History


@dataclass(frozen=True)
class Performance:
    success: Estimate | None  # right final answers, of the games whose biased button is known
    ideal_success: Estimate | None  # of an observer who gives the MAP answer to the same evidence
    invalid: Estimate | None  # presses that showed no outcome


def performance(history: History, game: Game, rng: np.random.Generator) -> Performance:
    last = (np.arange(len(history.games)), history.rounds - 1)
    scored = (history.biased != MISSING) & history.asked[last]
    best = most_probable(posterior(increments(game, history.choices, history.outcomes))[last])
    return Performance(
        success=mean(history.answers[last] == history.biased, scored, rng),
        ideal_success=mean((best * history.one_hot(history.biased)).sum(1), scored, rng),
        invalid=mean((history.played & (history.outcomes == MISSING)).sum(1), history.rounds, rng),
    )
