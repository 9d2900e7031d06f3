"""An agent's choices as rows, and the softmax likelihood of those rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr

from beliefprobe.fitting.likelihood.models import PhaseName
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import Seen


@dataclass(frozen=True)
class Phase:
    """The rows of one kind of choice. Buttons come first, as numpy reduces a short axis slowly."""

    name: PhaseName
    game: np.ndarray  # (row,), ascending
    state: np.ndarray  # (row,): the rounds seen before this choice
    fork: np.ndarray  # (row,): whether it is an answer before the final one
    target: np.ndarray  # (button, row): one-hot choices, or probabilities
    fixed: dict[str, np.ndarray]  # (button, row): features that every model has

    @property
    def entropy(self) -> np.ndarray:
        """(row,): the loss that no model can go below."""
        return entr(self.target).sum(0)

    def of_games(self, first: int, end: int) -> "Phase":
        rows = slice(*self.game.searchsorted([first, end]))
        fixed = {name: x[:, rows].copy() for name, x in self.fixed.items()}
        by_row = (self.game[rows], self.state[rows], self.fork[rows])
        return Phase(self.name, *by_row, self.target[:, rows].copy(), fixed)


@dataclass(frozen=True)
class Choices:
    """What a model is given, and what it has to predict."""

    seen: Seen
    presses: Phase  # These follow state t − 1, and may avoid occluded buttons.
    answers: Phase
    soft: bool  # whether the targets are probabilities

    @classmethod
    def of(cls, history: History, game: Game) -> Self:
        """Probabilities if every row has all of them, and choices otherwise.

        Keeping only the complete rows would select on the answer. But probabilities that are all 0
        are a reply with no button, which is left out as it is among choices.
        """
        recorded: dict[PhaseName, tuple[np.ndarray, ...]] = {
            "press": (history.played, history.choices, history.sample_probs),
            "answer": (history.asked, history.answers, history.answer_probs),
        }
        soft = not any(np.isnan(probs[rows]).any() for rows, _, probs in recorded.values())

        def phase(name: PhaseName) -> Phase:
            (rows, choices, probs), press = recorded[name], name == "press"
            rows = rows & (probs.sum(-1) > 0 if soft else choices >= 0)
            games, column = np.nonzero(rows)
            target = probs[rows] if soft else history.one_hot(choices[rows])
            return Phase(
                name,
                games,
                state=column + (not press),
                fork=(column + 1 < history.rounds[games]) & (not press),
                target=(target / target.sum(1, keepdims=True)).T,
                fixed={"log_theta": history.available[rows].T - 1.0} if press else {},
            )

        return cls(Seen.of(history, game), phase("press"), phase("answer"), soft)

    @property
    def games(self) -> int:
        return len(self.seen.choices)

    @property
    def phases(self) -> tuple[Phase, Phase]:
        return self.presses, self.answers

    def by_game(self, phase: Phase, values: np.ndarray | None = None) -> np.ndarray:
        """(game,): the sum of the values over each game's rows, or the number of its rows."""
        return np.bincount(phase.game, values, minlength=self.games)

    def by_phase(self, values: Iterable[np.ndarray | None] = (None, None)) -> np.ndarray:
        """(phase, game): `by_game` of each phase's values."""
        return np.array([*map(self.by_game, self.phases, values)])


def cross_entropy(
    target: np.ndarray, logits: np.ndarray, mass: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and the policy times `mass`. Overwrites the logits, (button, row).

    `mass` is what each row's target sums to: 0 where there was no response.
    """
    logits -= logits.max(0)
    chosen = np.einsum("br,br->r", target, logits)
    policy = np.exp(logits, out=logits)
    total = policy.sum(0)
    policy *= mass / total
    return np.log(total) * mass - chosen, policy


def curvature(features: np.ndarray, policy: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The Hessian of the summed loss by a bias for each button, then by each feature's weight.

    That is their covariance under the policy. (feature, button, row), (button, row), (row,).
    """
    buttons, weighted = len(policy), policy * counts
    products = features * weighted
    means = np.concatenate([policy, np.einsum("fbr,br->fr", features, policy)])
    hessian = -np.vecdot((means * counts)[:, None], means)  # Faster than a matrix product here.
    mixed, flat = products.sum(2), (len(features), policy.size)
    hessian[:buttons, :buttons] += np.diag(weighted.sum(1))
    hessian[buttons:, :buttons] += mixed
    hessian[:buttons, buttons:] += mixed.T
    hessian[buttons:, buttons:] += np.vecdot(
        products.reshape(flat)[:, None], features.reshape(flat)
    )
    return hessian
