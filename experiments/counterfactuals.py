"""A model answers for games that never happened. Each is a branch off its real game's tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.seat import Recording, Seat


def answer_all(player: Seat, variants: Any, *, seed: int) -> Iterator[dict[int, Recording]]:
    """Yield the variants by their index, some games at a time, answered where they are `asked`.

    Variants with the same game number are read together. So the tokens that they share with their
    game are computed once, and each adds only those from the one at which it differs.
    """
    dealt, reader = player.task.replayed(variants, seed=seed), player.reader()
    _, game, sizes = np.unique(variants.games, return_inverse=True, return_counts=True)
    batch = ((sizes.cumsum() - sizes) // player.games_at_once())[game]
    for members in pd.Series(batch).groupby(batch).indices.values():
        games = {i: player.shown(dealt, i) for i in members.tolist()}
        asked = [
            (played, question)
            for i, played in games.items()
            for question in player.transcripts.questions(variants, i, presses=False)
        ]
        readings = player.read(reader, [question for _, question in asked])
        for (played, question), own in zip(asked, readings, strict=True):
            player.record(played, question, own)
        del readings  # With them go their tokens, before the next games need the room.
        yield games
