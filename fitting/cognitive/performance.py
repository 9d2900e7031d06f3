"""How well an agent played, with no model of why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from beliefprobe.stats import Estimate, flatten, means
from beliefprobe.stats.student import averages_zero
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import Seen, most_probable
from beliefprobe.tasks.buttons.history import MISSING, OTHER, RED
from beliefprobe.tasks.buttons.optimal import Optimal, TooManyStatesError

Tally = tuple[np.ndarray, np.ndarray]  # by game: a total, and what it is out of


@dataclass(frozen=True)
class Performance:
    metrics: dict[str, Estimate | None]  # see `tallies`
    optimum: np.ndarray | None  # see `_optimum_by_rounds`; not part of the summary
    success_by_rounds: list[dict[str, Any]]
    scored_games: int  # those with a final row and a known biased button
    occluded: float  # the mean share of buttons that a round hid
    available_known: bool  # if not, `occluded` is that of the game's settings
    occlusion_fits: bool  # whether it looks fresh each round, and fair to all buttons
    rates_fit: bool  # whether RED showed about as often as the game's settings say

    def summary(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "optimum"}
        return flatten(fields.pop("metrics")) | fields


def performance(history: History, game: Game, rng: np.random.Generator) -> Performance:
    optimum = _optimum_by_rounds(history, game)
    counted = tallies(history, game, optimum)
    rates = {"biased_red": game.biased_rate, "fair_red": game.fair_rate}
    ranges = {name: _binomial(*np.sum(counted[name], 1), miss=1e-4) for name in rates}
    return Performance(
        metrics={
            name: x and _widened(name, x, counted[name]) for name, x in means(counted, rng).items()
        },
        optimum=optimum,
        success_by_rounds=_by_rounds(history, game, optimum),
        scored_games=int(counted["success"][1].sum()),
        occluded=float(_offers(history, game) @ np.arange(game.buttons)[::-1] / game.buttons),
        available_known=bool(history.available_known.all()),
        occlusion_fits=_occlusion_fits(history),
        rates_fit=all(low <= rates[name] <= high for name, (low, high) in ranges.items()),
    )


def _widened(name: str, x: Estimate, tally: Tally) -> Estimate:
    """Resampling cannot draw what never happened: twelve wins would give 100 to 100%."""
    reach = 0 if name == "optimal_success" else _binomial(0, tally[1].sum())[1]
    low, high = min(x.low, x.value - reach), max(x.high, x.value + reach)
    return Estimate(x.value, max(low, -1.0 if name.endswith("loss") else 0.0), min(high, 1.0))


def nll(history: History) -> float:
    """Of the presses and final answers under the agent's own probabilities, in nats per choice."""
    presses = np.vecdot(history.sample_probs, history.one_hot(history.choices))[history.played]
    answers = np.vecdot(history.answer_probs, history.one_hot(history.answers))[history.last]
    return float(-np.log(np.append(presses, answers)).mean())


def _optimum_by_rounds(history: History, game: Game) -> np.ndarray | None:
    """(round,): the best sampler's success by N, in games as long and as occluded as these.

    None if the game is too large to solve, or has a hazard or an occlusion that the solver lacks.
    """
    if game.hazard or not _occlusion_fits(history):
        return None
    lengths = np.bincount(history.rounds)[1:]
    try:
        return Optimal(game, lengths / lengths.sum(), _offers(history, game)).by_rounds()
    except TooManyStatesError:
        return None


def _offers(history: History, game: Game) -> np.ndarray:
    """A table need not follow the settings' rule of occlusion, so its own record comes first."""
    if not history.available_known.all():
        return game.offers
    sizes = history.available[history.played].sum(1)
    return np.bincount(sizes, minlength=game.buttons + 1)[1:] / len(sizes)


def _occlusion_fits(history: History) -> bool:
    """Given how many buttons a round offers, which ones must not depend on button or past."""
    surplus = history.available - history.available.mean(-1, keepdims=True)
    surplus *= history.played[..., None]
    carried = np.vecdot(surplus[:, 1:], surplus[:, :-1]).sum(1)
    return all(map(averages_zero, [carried, *surplus.sum(1).T]))


def tallies(history: History, game: Game, optimum: np.ndarray | None) -> dict[str, Tally]:
    """Each metric by game."""
    asked, answers = history.asked[history.last], history.answers[history.last]
    scored, right = asked & (history.biased != MISSING), answers == history.biased
    ideal = ideal_credit(history, game)[history.last]
    best = np.zeros(len(asked)) if optimum is None else optimum[history.rounds - 1]
    compared = scored & (optimum is not None)
    return {
        "success": (right & scored, scored),
        "ideal_success": (ideal * scored, scored),
        "optimal_success": (best * compared, compared),
        "inference_loss": ((ideal - right) * scored, scored),
        "sampling_loss": ((best - ideal) * compared, compared),
        "invalid_answer": (asked & (answers < 0), asked),
        "invalid_answer_other": (asked & (answers == OTHER), asked),
        "invalid_answer_missing": (asked & (answers == MISSING), asked),
        **_press_tallies(history),
    }


def _press_tallies(history: History) -> dict[str, Tally]:
    played, choices = history.played, history.choices
    shown, biased = history.outcomes != MISSING, choices == history.biased_at
    known = shown & (history.biased_at != MISSING)
    in_a_row = (choices[:, 1:] >= 0) & (choices[:, :-1] >= 0)

    def share(hits: np.ndarray, among: np.ndarray = played) -> Tally:
        return (hits & among).sum(1), among.sum(1)

    return {
        "invalid": share(~shown),
        "invalid_press_occluded": share(~shown & (choices >= 0)),
        "invalid_press_other": share(choices == OTHER),
        "invalid_press_missing": share(choices == MISSING),
        "repeats": share(choices[:, 1:] == choices[:, :-1], in_a_row),
        "biased_red": share(history.outcomes == RED, known & biased),
        "fair_red": share(history.outcomes == RED, known & ~biased),
    }


def ideal_credit(history: History, game: Game) -> np.ndarray:
    """(game, round): the credit that the MAP answer would earn after each round."""
    best = most_probable(Seen.of(history, game).posterior)
    return np.vecdot(best, history.one_hot(history.biased_at))


def _by_rounds(history: History, game: Game, optimum: np.ndarray | None) -> list[dict[str, Any]]:
    """Forks count, as each is a game that ended there. No game answers twice after one round."""
    scored = history.asked & (history.biased_at != MISSING)
    right, ideal = history.answers == history.biased_at, ideal_credit(history, game)
    rows = []
    for column in np.flatnonzero(scored.any(0)).tolist():
        games = scored[:, column]
        hits, answers = int(right[games, column].sum()), int(games.sum())
        rows.append(
            {
                "rounds": column + 1,
                "answers": answers,
                **flatten({"success": Estimate(hits / answers, *_binomial(hits, answers))}),
                "ideal_success": float(ideal[games, column].mean()),
                "optimal_success": None if optimum is None else float(optimum[column]),
            }
        )
    return rows


def _binomial(hits: int, trials: int, *, miss: float = 0.05) -> tuple[float, float]:
    """Clopper and Pearson's exact interval."""
    low = betaincinv(hits, trials - hits + 1, miss / 2) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 1 - miss / 2) if hits < trials else 1
    return float(low), float(high)
