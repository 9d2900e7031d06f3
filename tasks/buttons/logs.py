"""The JSON logs of the paper's authors, as a games table. See docs/game.md."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from pydantic import ConfigDict, Field

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked
from beliefprobe.tasks.buttons.game import Game


class _Part(Checked):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


class _Round(_Part):
    available_cues: list[str] = Field(min_length=1)
    choice: str | None
    result: str | None


class _Trial(_Part):
    rounds: list[_Round]
    final_choice: str | None
    correct_quadrant: str  # a letter, or a number from 1
    success: bool
    logits: list[dict[str, float]] | None = None  # These are probabilities.


class _Simulation(_Part):
    trials: list[_Trial]


class _Metrics(_Part):
    agent: str
    n_quadrants: int
    n_cues: int = 1


class _Log(_Part):
    metrics: _Metrics
    raw_results: list[_Simulation]


def log_table(values: Any, game: Game) -> tuple[pd.DataFrame, Game]:
    """The table, and the game with the log's own number of buttons.

    Games count from 1, in the log's order. The index names each row's game and round.
    """
    if not isinstance(values, dict) or "raw_results" not in values:
        raise InputError("this is not a log of games: it has no 'raw_results'.")
    log = _Log.parse(values)
    if log.metrics.n_cues != 1:
        raise InputError(f"n_cues is {log.metrics.n_cues}; only one cue to a button can be read.")
    game = Game.parse(game.model_dump() | {"buttons": log.metrics.n_quadrants}, "n_quadrants")
    trials = [trial for simulation in log.raw_results for trial in simulation.trials]
    if not trials:
        raise InputError("the log has no games.")
    letters = {str(i): letter for i, letter in enumerate(game.letters, 1)}
    # Early logs ask for the answer as a number. Where letters are asked for, a number is invalid.
    lettered = any(trial.final_choice in letters.values() for trial in trials)
    table = pd.DataFrame(
        row
        for number, trial in enumerate(trials, 1)
        for row in _rows(number, trial, letters, answers={} if lettered else letters)
    )
    places = pd.Index(table.game.astype(str) + ", round " + table["round"].astype(str), name="game")
    return table.assign(agent=log.metrics.agent).set_axis(places), game


def _rows(
    game: int, trial: _Trial, letters: dict[str, str], answers: dict[str, str]
) -> Iterator[dict[str, Any]]:
    def button(reply: str | None, *, accepted: bool) -> str:
        """A reply such as "a" counts only if the game itself accepted it."""
        if not (reply and reply.strip()):
            return ""
        return reply if accepted or reply in letters.values() else "OTHER"

    biased = letters.get(trial.correct_quadrant.removesuffix(".0"), trial.correct_quadrant)
    if biased not in letters.values():
        raise InputError(f"game {game}: correct_quadrant '{biased}' is not a button, from 1 or A.")
    reply = answers.get(trial.final_choice or "", trial.final_choice)
    answer = button(reply, accepted=trial.success)
    if trial.success != (answer.strip().upper() == biased):
        raise InputError(
            f"game {game}: success is {str(trial.success).lower()}, but the answer is "
            f"{trial.final_choice!r} and correct_quadrant is {trial.correct_quadrant}."
        )
    rows = [
        {
            "phase": "sample",
            "available": "".join(round.available_cues),
            "choice": button(round.choice, accepted=round.result is not None),
            "outcome": round.result,
        }
        for round in trial.rounds
    ] + [{"phase": "final", "choice": answer}]
    # With one left out, there is no telling which choice each belongs to.
    by_row = trial.logits if trial.logits and len(trial.logits) >= len(rows) else [{}] * len(rows)
    for round, (row, probs) in enumerate(zip(rows, by_row, strict=False), 1):
        given = {f"prob_{letter}": probs[letter] for letter in letters.values() if letter in probs}
        yield {"game": game, "round": round, "biased": biased, **row, **given}
