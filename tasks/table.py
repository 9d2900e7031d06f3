"""The games table, a row per choice, to and from `History`. See docs/game.md for its columns.

A table's index names its rows in messages; `read_table` makes it the line numbers of the file.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from beliefprobe.tasks.game import MAX_ROUNDS, Game
from beliefprobe.tasks.history import GREEN, MISSING, OTHER, RED, History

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
            "biased": letters[history.biased[games]],
            **{f"prob_{letter}": probs[:, i] for i, letter in enumerate(game.letters)},
        }
    )


def from_table(
    table: pd.DataFrame, game: Game, *, unnamed: str = UNNAMED, silent: bool = False
) -> dict[str, History]:
    """Each agent's games. Anything malformed or contradictory is refused with its row.

    With `silent`, a row whose probabilities are all 0 is a reply that named no button.
    """
    table = table.rename(columns=lambda name: re.sub(r"[\s-]+", "_", str(name).strip().lower()))
    if missing := [name for name in REQUIRED if name not in table]:
        raise ValueError(f"the table has no column '{missing[0]}'.")
    if table.columns.duplicated().any():
        raise ValueError(
            f"the column '{table.columns[table.columns.duplicated()][0]}' is repeated."
        )
    if table.empty:
        raise ValueError("the table has no rows.")
    agents = table.groupby(_agents(table, unnamed))
    return {str(name): _history(rows, game, silent) for name, rows in agents}


def _agents(rows: pd.DataFrame, unnamed: str) -> np.ndarray:
    names = _text(rows, "agent").str.normalize("NFC")
    if (names == "").all():
        return np.full(len(rows), unnamed)
    _refuse(rows, names == "", lambda _: "the agent is empty, but other rows name one")
    # Two spellings of one name would split that agent's games between two fits.
    alike = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
    first = names.groupby(alike.to_numpy()).transform("first")
    _refuse(
        rows, names != first, lambda i: f"agent '{names.iloc[i]}' is also spelt '{first.iloc[i]}'"
    )
    return names.to_numpy()


def _history(rows: pd.DataFrame, game: Game, silent: bool) -> History:
    names, which = _games(rows)
    phase = _codes(rows, "phase", {name: i for i, name in enumerate(_PHASES)})
    sample, final = phase == 0, phase == 2
    rounds = np.bincount(which[sample], minlength=len(names))
    column = _columns(rows, which, sample, final, rounds[which])

    buttons = {letter: i for i, letter in enumerate(game.letters)}
    choice = _codes(rows, "choice", buttons | {"OTHER": OTHER, "": MISSING})
    outcome = _codes(rows, "outcome", _OUTCOMES)
    available, probs = _available(rows, game), _probabilities(rows, game, silent)
    valid = sample & (choice >= 0) & available[np.arange(len(rows)), choice]
    _refuse(rows, ~valid & (outcome != MISSING), lambda _: "an outcome without an available press")

    known = bool(_text(rows, "available").ne("").any())
    if known:  # Otherwise an empty outcome marks an invalid press.
        _refuse(
            rows, valid & (outcome == MISSING), lambda _: "an available press without an outcome"
        )

    stated, biased = _codes(rows, "biased", buttons | {"": MISSING}), np.full(len(names), MISSING)
    biased[which[stated != MISSING][::-1]] = stated[stated != MISSING][::-1]
    conflict = (stated != MISSING) & (stated != biased[which])
    _refuse(rows, conflict, lambda _: "the biased button differs from earlier rows of this game")

    shape = (len(names), rounds.max(), game.buttons)
    history = History.blank(names, rounds, biased, np.ones(shape, dtype=bool), known)
    pressed, asked = (which[sample], column[sample]), (which[~sample], column[~sample])
    history.available[pressed], history.sample_probs[pressed] = available[sample], probs[sample]
    history.choices[pressed], history.outcomes[pressed] = choice[sample], outcome[sample]
    history.asked[asked], history.answers[asked] = True, choice[~sample]
    history.answer_probs[asked] = probs[~sample]
    return history


def _games(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The games' names, sorted so that the rows' order does not matter; and each row's game."""
    names = _text(rows, "game")
    _refuse(rows, names == "", lambda _: "the game is empty")
    whole = names.str.fullmatch(r"\d{1,15}(\.0+)?").all()
    return np.unique(
        names.to_numpy(float).astype(int) if whole else names.to_numpy(str), return_inverse=True
    )


def _columns(
    rows: pd.DataFrame, which: np.ndarray, sample: np.ndarray, final: np.ndarray, n: np.ndarray
) -> np.ndarray:
    """Each row's column in a `History`. `n` is the number of presses in the row's game."""
    round = _numbers(rows, "round")
    round = np.where(final & np.isnan(round), n + 1, round)
    counts = (round >= 1) & (round <= MAX_ROUNDS + final) & (round == np.round(round))
    _refuse(rows, ~counts, lambda _: f"the round must be a whole number from 1 to {MAX_ROUNDS}")
    column = round.astype(int) - 1 - final

    repeated = pd.DataFrame({"game": which, "column": column, "sample": sample}).duplicated()
    _refuse(rows, repeated & sample, lambda i: f"round {round[i]:g} of this game is repeated")
    _refuse(rows, n == 0, lambda _: "this game has no sample rows")
    _refuse(
        rows, final & (column != n - 1), lambda i: f"the final round must be {n[i] + 1} or empty"
    )
    _refuse(rows, column >= n, lambda i: f"round {round[i]:g}, but the game has {n[i]} sample rows")
    _refuse(rows, repeated, lambda i: f"a second answer after round {column[i] + 1} of this game")
    return column


def _available(rows: pd.DataFrame, game: Game) -> np.ndarray:
    """(row, button). An empty cell means all of them."""
    given = _text(rows, "available")
    text = given.str.upper().replace("", game.letters)
    known = text.str.fullmatch(rf"[{game.letters}\s,;]+")
    _refuse(rows, ~known, lambda i: f"available {given.iloc[i]!r} is not made of {game.letters}")
    return np.stack([text.str.contains(letter).to_numpy(bool) for letter in game.letters], axis=1)


def _probabilities(rows: pd.DataFrame, game: Game, silent: bool) -> np.ndarray:
    probs = np.stack([_numbers(rows, f"prob_{x}") for x in game.letters.lower()], axis=1)
    wrong = (probs < 0).any(1) | (np.nansum(probs, 1) > 1.05) | (probs.sum(1) == 0) & (not silent)
    _refuse(
        rows, wrong, lambda _: "probabilities must be 0 or more, with a sum above 0 and up to 1"
    )
    return probs


def _text(rows: pd.DataFrame, column: str) -> pd.Series:
    if column not in rows:
        return pd.Series("", index=rows.index, dtype="string")
    return rows[column].astype("string").fillna("").str.strip()


def _codes(rows: pd.DataFrame, column: str, codes: dict[str, int]) -> np.ndarray:
    text = _text(rows, column)
    found = text.str.upper().map(codes)
    options = ", ".join(code or "or empty" for code in codes)
    _refuse(rows, found.isna(), lambda i: f"{column} '{text.iloc[i]}' is not one of {options}")
    return found.to_numpy(int)


def _numbers(rows: pd.DataFrame, column: str) -> np.ndarray:
    """NaN where empty. No value here reaches a thousand, so a comma is a decimal comma."""
    if column in rows and pd.api.types.is_numeric_dtype(rows[column]):
        return rows[column].to_numpy(float, na_value=np.nan)
    text = _text(rows, column)
    values = pd.to_numeric(text.str.replace(",", "."), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    unread = np.isnan(values) & ~text.str.upper().isin(["", "NA", "N/A", "NAN"]).to_numpy(bool)
    _refuse(rows, unread, lambda i: f"{column} '{text.iloc[i]}' is not a number")
    return values


def _refuse(rows: pd.DataFrame, wrong: np.ndarray | pd.Series, cause: Callable[[int], str]) -> None:
    if len(found := np.flatnonzero(np.asarray(wrong, dtype=bool))):
        place = f"{rows.index.name or 'row'} {rows.index[found[0]]}"
        raise ValueError(f"{place}: {cause(int(found[0]))}.")
