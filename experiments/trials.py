"""A few texts of each experiment, on which a precision is tried. See `hooks.rounding`.

They do not depend on a run's seed, so that all seeds of a study get the same precision.
"""

from collections.abc import Callable

import numpy as np

from beliefprobe.experiments.estimates import Estimator
from beliefprobe.experiments.orders import Question
from beliefprobe.experiments.play import Player
from beliefprobe.hooks import Query
from beliefprobe.hooks.loading.rounding import Contrasts
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.numbers import spelling

_GROUPS = 3
_ROUNDS = 6


def flipped_games(player: Player) -> Contrasts:
    """The answer in a game, and with its middle or its last outcome flipped; and each press."""
    game, transcripts, rng = player.game, player.transcripts, np.random.default_rng(0)
    rounds, everything = min(game.max_rounds, _ROUNDS), np.ones(game.buttons, dtype=bool)
    groups: list[list[Query]] = []
    for _ in range(_GROUPS):
        presses, reds = rng.integers(game.buttons, size=rounds), rng.random(rounds) < 0.5
        pasts = [
            [
                transcripts.round(t + 1, everything, press, RED if red != (t == flip) else GREEN)
                for t, (press, red) in enumerate(zip(presses, reds, strict=True))
            ]
            for flip in dict.fromkeys([None, rounds // 2, rounds - 1])
        ]
        groups.append([transcripts.places(past).query() for past in pasts])
        groups += [[transcripts.places(pasts[0][:t], everything).query()] for t in range(1, rounds)]
    return groups


def anchored_items(estimator: Estimator) -> Contrasts:
    """An item with its low and its high anchor, up to the first digit of the estimate."""
    plan, groups = estimator.plan, []
    for number, item in enumerate(plan.items[:_GROUPS]):
        anchors = map(spelling.spell, (item.low_anchor, item.high_anchor))
        groups.append([Query(estimator.text(number, plan.middle, x).up_to_answer) for x in anchors])
    return groups


def reordered_lists(question: Callable[[int], Question], lists: int) -> Contrasts:
    """A list as it is given, in reverse, and with its first item last."""
    groups = []
    for asked in map(question, range(min(lists, _GROUPS))):
        given = np.arange(len(asked.items))
        groups.append([asked.query(order) for order in (given, given[::-1], np.roll(given, -1))])
    return groups
