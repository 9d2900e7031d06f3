"""A model answers for games that never happened. Each is a branch off its real game's tokens."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from beliefprobe.experiments.play import Played, Player
from beliefprobe.tasks import History
from beliefprobe.tasks.buttons.counterfactuals import replayed
from beliefprobe.tasks.buttons.history import RED, Match


def answer_all(player: Player, variants: History, *, seed: int) -> Iterator[dict[int, Played]]:
    """Yield the variants by their index, some games at a time, answered where they are `asked`.

    Variants with the same game number are read together. So the tokens that they share with their
    game are computed once, and each adds only those from the one at which it differs.
    """
    dealt, reader = replayed(variants, player.game, seed=seed), player.reader()
    _, game, sizes = np.unique(variants.games, return_inverse=True, return_counts=True)
    batch = ((sizes.cumsum() - sizes) // player.games_at_once())[game]
    for members in pd.Series(batch).groupby(batch).indices.values():
        games = {i: Played(Match(dealt.take([i]))) for i in members.tolist()}
        asked = []
        for i, played in games.items():
            for column in range(variants.rounds[i]):
                player.press(played, np.full(variants.buttons, np.nan))
                if variants.asked[i, column]:
                    asked.append((played, column + 1, player.transcripts.answer(played.past)[0]))
        readings = reader.read([query for _, _, query in asked])
        for (played, round, _), reading in zip(asked, readings, strict=True):
            played.match.answer(0, round, played.note("answer", round, reading))
        del readings  # With them go their tokens, before the next games need the room.
        yield games


def flip_effects(real: History, flips: History, columns: np.ndarray) -> pd.DataFrame:
    """game, flipped, round, effect. `real` and `columns` have an entry for each of `flips`.

    The effect is the change, from GREEN to RED, in the pressed button's answer logit minus the
    mean of the others'.
    """
    flip, asked = np.nonzero(flips.asked)
    at = (flip, columns[flip])
    change = np.log(flips.answer_probs[flip, asked]) - np.log(real.answer_probs[flip, asked])
    contrast = (real.buttons * real.one_hot(real.choices[at]) - 1) / (real.buttons - 1)
    effect = np.vecdot(change, contrast) * np.where(flips.outcomes[at] == RED, 1, -1)
    places = {"game": real.games[flip], "flipped": columns[flip] + 1, "round": asked + 1}
    return pd.DataFrame(places | {"effect": effect})
