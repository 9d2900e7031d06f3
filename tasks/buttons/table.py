"""The games table, a row per choice, to and from `History`. See docs/game.md for its columns."""

import numpy as np
import pandas as pd

from beliefprobe.tasks.buttons.game import MAX_ROUNDS, Game
from beliefprobe.tasks.buttons.history import GREEN, MISSING, OTHER, RED, History
from beliefprobe.tasks.reading import cells

REQUIRED = ("game", "round", "phase", "choice", "outcome")
UNNAMED = "agent"
_OUTCOMES = {"RED": RED, "GREEN": GREEN, "": MISSING}
_PHASES = ("SAMPLE", "FORK", "FINAL")


def to_table(history: History, game: Game, *, agent: str) -> pd.DataFrame:
    """Rows in the order of play: each press, then the answer given after it."""
    games, columns, answering = np.nonzero(np.stack([history.played, history.asked], axis=-1))
    at, answering = (games, columns), answering.astype(bool)
    final = answering & (columns + 1 == history.rounds[games])
    letters = np.array([*game.letters, "OTHER", ""])  # OTHER is −2, and MISSING is −1.
    available = (history.available[at] | answering[:, None]) & history.available_known[games, None]
    outcomes = np.where(answering, MISSING, history.outcomes[at])
    probs = np.where(answering[:, None], history.answer_probs[at], history.sample_probs[at])
    return pd.DataFrame(
        {
            "agent": agent,
            "game": history.games[games],
            "round": columns + 1 + final,
            "phase": np.select([final, answering], ["final", "fork"], "sample"),
            "available": ["".join(row) for row in np.where(available, letters[:-2], "").tolist()],
            "choice": letters[np.where(answering, history.answers[at], history.choices[at])],
            "outcome": np.array(["GREEN", "RED", ""])[outcomes],
            "biased": letters[history.biased_at[at]],
            **{f"prob_{letter}": probs[:, i] for i, letter in enumerate(game.letters)},
        }
    )


def from_table(
    table: pd.DataFrame, game: Game, *, unnamed: str = UNNAMED, silent: bool = False
) -> dict[str, History]:
    """Each agent's games. Anything malformed or contradictory is refused with its row.

    With `silent`, a row whose probabilities are all 0 is a reply that named no button.
    """
    table = cells.with_columns(table, REQUIRED)
    agents = table.groupby(_agents(table, unnamed))
    return {str(name): _history(rows, game, silent) for name, rows in agents}


def _agents(rows: pd.DataFrame, unnamed: str) -> np.ndarray:
    names = cells.text(rows, "agent").str.normalize("NFC")
    if (names == "").all():
        return np.full(len(rows), unnamed)
    cells.refuse(rows, names == "", "the agent is empty, but other rows name one")
    return cells.spelt_alike(rows, "agent", names.to_numpy())


def _history(rows: pd.DataFrame, game: Game, silent: bool) -> History:
    # The games' names are sorted, so that the rows' order does not matter.
    names, which = np.unique(cells.labels(rows, "game"), return_inverse=True)
    phase = cells.codes(rows, "phase", {name: i for i, name in enumerate(_PHASES)})
    sample, final = phase == 0, phase == 2
    rounds = np.bincount(which[sample], minlength=len(names))
    column = _columns(rows, which, sample, final, rounds[which])

    buttons = {letter: i for i, letter in enumerate(game.letters)}
    choice = cells.codes(rows, "choice", buttons | {"OTHER": OTHER, "": MISSING})
    outcome = cells.codes(rows, "outcome", _OUTCOMES)
    available, probs = _available(rows, game), _probabilities(rows, game, silent)
    valid = sample & (choice >= 0) & available[np.arange(len(rows)), choice]
    cells.refuse(rows, ~valid & (outcome != MISSING), "an outcome without an available press")

    known = bool(cells.text(rows, "available").ne("").any())
    if known:  # Otherwise an empty outcome marks an invalid press.
        cells.refuse(rows, valid & (outcome == MISSING), "an available press without an outcome")

    shape = (len(names), rounds.max(), game.buttons)
    if game.hazard:  # Each round has its own, which the row of its answer may state.
        biased = _biased(
            rows, which * shape[1] + column, buttons, "round", size=shape[0] * shape[1]
        )
        biased = biased.reshape(shape[:2])
    else:
        biased = _biased(rows, which, buttons, "game", size=len(names))
    history = History.blank(names, rounds, biased, np.ones(shape, dtype=bool), known)
    pressed, asked = (which[sample], column[sample]), (which[~sample], column[~sample])
    history.available[pressed], history.sample_probs[pressed] = available[sample], probs[sample]
    history.choices[pressed], history.outcomes[pressed] = choice[sample], outcome[sample]
    history.asked[asked], history.answers[asked] = True, choice[~sample]
    history.answer_probs[asked] = probs[~sample]
    return history


def _columns(
    rows: pd.DataFrame, which: np.ndarray, sample: np.ndarray, final: np.ndarray, n: np.ndarray
) -> np.ndarray:
    """Each row's column in a `History`. `n` is the number of presses in the row's game."""
    round = cells.numbers(rows, "round")
    round = np.where(final & np.isnan(round), n + 1, round)
    counts = (round >= 1) & (round <= MAX_ROUNDS + final) & (round == np.round(round))
    cells.refuse(rows, ~counts, f"the round must be a whole number from 1 to {MAX_ROUNDS}")
    column = round.astype(int) - 1 - final

    repeated = pd.DataFrame({"game": which, "column": column, "sample": sample}).duplicated()
    cells.refuse(rows, repeated & sample, lambda i: f"round {round[i]:g} of this game is repeated")
    cells.refuse(rows, n == 0, "this game has no sample rows")
    cells.refuse(
        rows, final & (column != n - 1), lambda i: f"the final round must be {n[i] + 1} or empty"
    )
    cells.refuse(
        rows, column >= n, lambda i: f"round {round[i]:g}, but the game has {n[i]} sample rows"
    )
    cells.refuse(
        rows, repeated, lambda i: f"a second answer after round {column[i] + 1} of this game"
    )
    return column


def _biased(
    rows: pd.DataFrame, which: np.ndarray, buttons: dict[str, int], unit: str, *, size: int
) -> np.ndarray:
    """For each game or round, the first that its rows state."""
    stated = cells.codes(rows, "biased", buttons | {"": MISSING})
    biased, given = np.full(size, MISSING), stated != MISSING
    biased[which[given][::-1]] = stated[given][::-1]
    conflict = given & (stated != biased[which])
    hint = ". If it can move, give the setting hazard" if unit == "game" else ""
    cause = f"the biased button differs from earlier rows of this {unit}{hint}"
    cells.refuse(rows, conflict, cause)
    return biased


def _available(rows: pd.DataFrame, game: Game) -> np.ndarray:
    """(row, button). An empty cell means all of them."""
    given = cells.text(rows, "available")
    text = given.str.upper().replace("", game.letters)
    known = text.str.fullmatch(rf"[{game.letters}\s,;]+")
    cells.refuse(
        rows, ~known, lambda i: f"available {given.iloc[i]!r} is not made of {game.letters}"
    )
    return np.stack([text.str.contains(letter).to_numpy(bool) for letter in game.letters], axis=1)


def _probabilities(rows: pd.DataFrame, game: Game, silent: bool) -> np.ndarray:
    probs = np.stack([cells.numbers(rows, f"prob_{x}") for x in game.letters.lower()], axis=1)
    wrong = (probs < 0).any(1) | (np.nansum(probs, 1) > 1.05) | (probs.sum(1) == 0) & (not silent)
    cells.refuse(rows, wrong, "probabilities must be 0 or more, with a sum above 0 and up to 1")
    return probs
