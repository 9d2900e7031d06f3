"""Games that are fixed in advance: replayed as they were, with one colour flipped, or reordered."""

from dataclasses import replace

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.stats import stream
from beliefprobe.tasks.buttons.game import Deal, Game, deal
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED, History
from beliefprobe.tasks.episodes import Pairs, hashed, pair_places


def replayed(history: History, game: Game, *, seed: int) -> Deal:
    """A deal that forces these presses and outcomes on any player. The answers stay its own."""
    width = history.choices.shape[1]
    luck = deal(game, history.games, seed=seed)
    return Deal(
        games=history.games,
        rounds=history.rounds,
        biased_at=history.biased_at,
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
            raise InputError(
                f"Game {history.games[games][0]} cannot be replayed: it {cause}. "
                f"That holds for {games.sum()} of the {len(games)} games."
            )


def same_deals(one: History, other: History) -> bool:
    """Whether most games of one number, or else of one place, start alike: as under one seed."""
    _, own, theirs = np.intersect1d(
        one.games.astype(str), other.games.astype(str), return_indices=True
    )
    if not len(own):
        own = theirs = np.arange(min(len(one.games), len(other.games)))
    starts = [np.column_stack([x.rounds, x.biased, x.available[:, 0]]) for x in (one, other)]
    return bool((starts[0][own] == starts[1][theirs]).all(1).mean() > 0.5)


def digest(history: History) -> str:
    """A hash of what a player is shown, and of the right answers."""
    rounds = np.column_stack(
        [x[history.played] for x in (history.choices, history.outcomes, history.available)]
    )
    return hashed(history.games, history.rounds, history.biased, rounds.ravel())


def flipped(history: History, games: np.ndarray, columns: np.ndarray) -> History:
    """A game for each place, with that outcome's colour changed, asked from that round on."""
    copies = history.take(games)
    copies.outcomes[np.arange(len(games)), columns] ^= RED ^ GREEN
    return _unanswered(copies, np.arange(copies.asked.shape[1]) >= columns[:, None])


def recoloured(history: History, *, seed: int) -> History:
    """The same presses, with each colour drawn afresh by a fair coin."""
    draws = [stream(seed, "colours", n).random(history.shown.shape[1]) for n in history.games]
    colours = np.where(np.array(draws) < 0.5, RED, GREEN)
    return replace(history, outcomes=np.where(history.shown, colours, history.outcomes))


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


def interchange_pairs(history: History, count: int, *, lag: int, swap: bool, seed: int) -> Pairs:
    """One outcome is flipped in each of up to `count` games, which end 0 to `lag` rounds later.

    If the colours differ in their number of tokens, a flip would shift all that follows. With
    `swap`, the nearest earlier outcome of the other colour, on another button, is flipped too.
    """
    outcomes, columns = history.outcomes, np.arange(history.outcomes.shape[1])
    usable = outcomes != MISSING
    # (game, round, earlier round). A swap within one button would not move a perfect memory.
    swappable = (outcomes[:, :, None] + outcomes[:, None] == RED + GREEN) & (
        columns < columns[:, None]
    )
    swappable &= history.choices[:, :, None] != history.choices[:, None]
    partner = np.where(swappable, columns, -1).max(2)
    usable &= (partner >= 0) | (not swap)
    games, chosen, ends = pair_places(history, usable, count, range(lag + 1), seed=seed)
    other = flipped(history, games, chosen)
    if swap:
        other.outcomes[np.arange(len(games)), partner[games, chosen]] ^= RED ^ GREEN
    real, other = (replace(x, rounds=ends) for x in (history.take(games), other))
    return Pairs(real, other, chosen + 1)


def _unanswered(history: History, asked: np.ndarray) -> History:
    answers = np.full_like(history.answers, MISSING)
    return replace(history.without_probabilities(), asked=history.asked & asked, answers=answers)
