"""Games that are fixed in advance: replayed as they were, with one colour flipped, or reordered."""

import hashlib
from dataclasses import replace

import numpy as np

from beliefprobe.tasks.game import Deal, Game, deal
from beliefprobe.tasks.history import GREEN, MISSING, RED, History


def replayed(history: History, game: Game, *, seed: int) -> Deal:
    """A deal that forces these presses and outcomes on any player. The answers stay its own."""
    width = history.choices.shape[1]
    luck = deal(game, history.games, seed=seed)
    return Deal(
        games=history.games,
        rounds=history.rounds,
        biased=history.biased,
        available=history.available,
        red=np.broadcast_to((history.outcomes == RED)[..., None], history.available.shape),
        sample_luck=luck.sample_luck[:, :width],
        answer_luck=luck.answer_luck[:, :width],
        presses=history.choices,
    )


def check_replayable(history: History, game: Game) -> None:
    """Refuse games that a transcript could not show as they happened."""
    unseen = history.played & (history.outcomes == MISSING)
    offered = np.vecdot(history.available, history.one_hot(history.choices)) > 0
    beyond = (history.rounds < game.min_rounds) | (history.rounds > game.max_rounds)
    faults = {
        "has a reply that names no button": (history.played & (history.choices < 0)).any(1),
        "has an invalid press, but no record of what was available": (unseen & offered).any(1),
        f"does not have {game.min_rounds} to {game.max_rounds} rounds, as the settings say": beyond,
    }
    for cause, games in faults.items():
        if games.any():
            raise ValueError(
                f"Game {history.games[games][0]} cannot be replayed: it {cause}. "
                f"That holds for {games.sum()} of the {len(games)} games."
            )


def digest(history: History) -> str:
    """A hash of what a player is shown, and of the right answers."""
    rounds = np.column_stack(
        [x[history.played] for x in (history.choices, history.outcomes, history.available)]
    )
    facts = np.concatenate([history.games, history.rounds, history.biased, rounds.ravel()])
    return hashlib.sha256(facts.astype("<i8").tobytes()).hexdigest()[:16]


def flip_places(history: History, per_game: int, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The index and column of up to `per_game` random outcomes of each game. More add to fewer."""
    shown = history.outcomes != MISSING
    draws = [np.random.default_rng([seed, n, 1]).random(shown.shape[1]) for n in history.games]
    rank = np.where(shown, draws, np.inf).argsort(1).argsort(1)
    games, columns = np.nonzero(shown & (rank < per_game))
    return games, columns


def flipped(history: History, games: np.ndarray, columns: np.ndarray) -> History:
    """A game for each place, with that outcome's colour changed, asked from that round on."""
    copies = history.take(games)
    copies.outcomes[np.arange(len(games)), columns] ^= RED ^ GREEN
    return _unanswered(copies, np.arange(copies.asked.shape[1]) >= columns[:, None])


def order_twins(history: History) -> History:
    """Each button's colours in reverse order, but for the last round's. Asked at the end.

    A twin has its game's presses, counts and last observation, so only the order of the evidence
    can tell them apart. A game that this leaves unchanged has no twin.
    """
    outcomes, columns = history.outcomes.copy(), np.arange(history.asked.shape[1])
    final = columns + 1 == history.rounds[:, None]
    for button in range(history.buttons):
        games, places = np.nonzero((history.choices == button) & (outcomes != MISSING) & ~final)
        outcomes[games, places] = outcomes[games, places[np.lexsort([-places, games])]]
    twins = _unanswered(replace(history, outcomes=outcomes), final)
    return twins.take(np.flatnonzero((outcomes != history.outcomes).any(1)))


def _unanswered(history: History, asked: np.ndarray) -> History:
    answers = np.full_like(history.answers, MISSING)
    return replace(history.without_probabilities(), asked=history.asked & asked, answers=answers)
