"""Another network reads a reasoning run's own tokens, thoughts and all."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefprobe.experiments.play import Played, Player
from beliefprobe.experiments.reasoning import with_trace
from beliefprobe.hooks import Query
from beliefprobe.hooks.pool import Task, pooled
from beliefprobe.tasks import History
from beliefprobe.tasks.buttons.game import Deal
from beliefprobe.tasks.buttons.history import Match


class Stored(NamedTuple):
    """One game. Both dicts go by site and round."""

    history: History
    texts: dict[tuple[Any, int], np.ndarray]
    stages: dict[tuple[Any, int], np.ndarray]  # positions in the text, where there is a trace


def reread(player: Player, dealt: Deal, stored: Callable[[int], Stored]) -> Iterator[list[Played]]:
    """As `Player.play`. The games keep the choices that were made in them."""

    def game(index: int) -> Task[Played]:
        history, texts, stages = stored(int(dealt.games[index]))
        played = Played(Match(dealt.take([index])))
        played.history = history
        for (site, round), tokens in texts.items():
            ends = [len(tokens) - 1, *stages.get((site, round), ())]
            reading, *along = yield [Query(tokens[: end + 1]) for end in ends]
            played.note(site, round, with_trace(reading, along) if along else reading)
        return played

    starts = [partial(game, index) for index in range(len(dealt.games))]
    size = max(1, player.engine.live_tokens() // player.longest)
    return pooled(starts, player.reader, min(size, len(starts)))
