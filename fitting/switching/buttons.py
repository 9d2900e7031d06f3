"""Button choices: the cognitive model's policy, with or without its evidence.

    logit = log ω − log θ · occluded + w · κ h

The bias state has w = 0, and the evidence state w = 1. Both share ω and θ. A game is a run: its
presses are the trunk, and each answer is a leaf on the press before it. So a fork stays out of the
state's history, as it stays out of the player's.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from beliefprobe.fitting.likelihood.choices import cross_entropy
from beliefprobe.fitting.likelihood.design import Trace
from beliefprobe.fitting.likelihood.models import cognitive, own_choices
from beliefprobe.fitting.switching.chain import Chain
from beliefprobe.fitting.switching.strategies import Pullback, Trials
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import Seen, before, posterior
from beliefprobe.tasks.buttons.game import choose

_LEAK, _GAIN, _SMALL = [-1, -0.3, 0.6, 1], [-np.inf, 0.3, 4, np.inf], [-np.inf, -0.5, 0.5, np.inf]


class Buttons:
    """Parameters: each term's leak; log θ; then by phase, the biases and each term's gain.

    The first term is the evidence. Any other acts in both states.
    """

    def __init__(self, history: History, seen: Seen, *, habit: bool) -> None:
        """The responses are the history's probabilities. Where they are all 0, there is none."""
        targets = _by_trial(history, history.sample_probs, history.answer_probs).T
        self.responded = targets.sum(0) > 0
        self._targets = np.ascontiguousarray(targets / np.where(self.responded, targets.sum(0), 1))
        self._occluded = ~history.available[history.played].T.copy() * 1.0
        presses = self._occluded.shape[1]
        self._phases = np.s_[:, :presses], np.s_[:, presses:]
        games, columns = np.meshgrid(*map(np.arange, history.played.shape), indexing="ij")
        self.seen = _by_trial(history, columns, columns + 1)
        self._cells = self.seen * len(games) + _by_trial(history, games, games)
        terms = cognitive(seen) + (own_choices(seen) if habit else [])
        self._traces = [Trace(term, i, self.seen) for i, term in enumerate(terms)]

    def ranges(self, *, blending: bool) -> np.ndarray:
        terms = len(self._traces)
        phase = [_SMALL] * len(self._targets) + [_GAIN] + [_SMALL] * (terms - 1)
        return np.transpose([_LEAK] * terms + [_GAIN] + phase * 2)

    def states(self, x: np.ndarray) -> tuple[np.ndarray, Pullback]:
        shared, evidence, pull = self._logits(x)
        (bias, off_bias), (full, off_full) = map(self._chosen, [shared, shared + evidence])

        def gradient(weights: np.ndarray) -> np.ndarray:
            by_evidence = off_full * weights[1]
            return pull(off_bias * weights[0] + by_evidence, by_evidence)

        return np.array([bias, full]), gradient

    def blend(self, x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, Pullback]:
        shared, evidence, pull = self._logits(x)
        values, residual = self._chosen(shared + w * evidence)

        def gradients(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_logits = residual * weights
            return pull(by_logits, by_logits * w), np.einsum("bt,bt->t", by_logits, evidence)

        return values, gradients

    def leaning(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the responses lie on the line from the bias policy, 0, to the evidence policy, 1.

        Both are (trial,), and the place of some trials is the ratio of their sums.
        """
        shared, evidence, _ = self._logits(x)
        (_, off_bias), (_, off_full) = map(self._chosen, [shared, shared + evidence])
        line = off_bias - off_full
        return (off_bias * line).sum(0), (line * line).sum(0)

    def named(self, x: np.ndarray) -> dict[str, Any]:
        leaks, theta, biases, gains = self._split(x)
        named: dict[str, Any] = {"log_theta": float(theta) if self._occluded.any() else None}
        for phase, own in zip("sf", biases, strict=True):
            named[f"omega_{phase}"] = softmax(own).tolist()
        for trace, leak, own in zip(self._traces, leaks, gains.T, strict=True):
            names = [str(trace.term.leak), *(f"{trace.term.name}_{phase}" for phase in "sf")]
            named |= dict(
                zip(names, np.append(leak, own * trace.weights(leak)[0]).tolist(), strict=True)
            )
        return named

    def redundant(self) -> int:
        """Only differences between the biases matter, and θ only with occlusion."""
        return len(self._phases) + (not self._occluded.any())

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        terms = len(self._traces)
        by_phase = x[terms + 1 :].reshape(len(self._phases), -1)
        return x[:terms], x[terms], by_phase[:, :-terms], by_phase[:, -terms:]

    def _logits(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """(button, trial): what both states share, and κh. Then the pullback of the two."""
        leaks, theta, biases, gains = self._split(x)
        # By term: (order, button, trial), the trace and its derivative by the leak.
        traces = [
            t.unroll(b, 2).take(self._cells, 2) for t, b in zip(self._traces, leaks, strict=True)
        ]
        shared, evidence = np.empty((2, *self._targets.shape))
        for phase, bias, gain in zip(self._phases, biases, gains, strict=True):
            evidence[phase], *habits = (g * t[0][phase] for g, t in zip(gain, traces, strict=True))
            shared[phase] = sum(habits, bias[:, None])
        shared[self._phases[0]] -= theta * self._occluded

        def pull(by_shared: np.ndarray, by_evidence: np.ndarray) -> np.ndarray:
            by_terms = [by_evidence, by_shared][: len(traces)]
            by_leaks, by_phases = np.zeros(len(traces)), []
            for at, gain in zip(self._phases, gains, strict=True):
                sums = [
                    np.vecdot(t[:, *at], by[at]).sum(1)
                    for t, by in zip(traces, by_terms, strict=True)
                ]
                by_gains, by_slopes = np.transpose(sums)
                by_leaks += gain * by_slopes
                by_phases += [by_shared[at].sum(1), by_gains]
            by_theta = -np.vecdot(by_shared[self._phases[0]], self._occluded).sum()
            return np.concatenate([by_leaks, [by_theta], *by_phases])

        return shared, evidence, pull

    def _chosen(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each response's log-likelihood, and its gradient by the logits, which it overwrites."""
        losses, policy = cross_entropy(self._targets, logits, self.responded)
        return -losses, self._targets - policy


def button_trials(history: History, game: Game, *, habit: bool) -> Trials:
    """With `habit`, both states also tend to repeat the agent's own presses, or to avoid them."""
    seen = Seen.of(history, game)
    buttons = Buttons(history, seen, habit=habit)
    chain = Chain(np.nonzero(history.played)[0], np.flatnonzero(history.asked[history.played]))
    lead = posterior(seen.dh).max(-1) - 1 / game.buttons
    inputs = {
        "answer": np.arange(len(chain.run)) >= len(chain.trunk),
        "rounds": buttons.seen,
        "strength": _by_trial(history, before(lead), lead).round(12),
    }
    inputs = {name: u.astype(float) for name, u in inputs.items()}
    # A game is short, so a start at (½, ½) would leave its mark on every other parameter.
    return Trials(chain, buttons, inputs, buttons.responded, even_start=False)


def as_choices(history: History, rng: np.random.Generator | None = None) -> History:
    """The same games, with one-hot probabilities: of the agent's choices, or of new draws.

    The presses that it was shown, and so its evidence, stay as they were.
    """

    def one_hot(choices: np.ndarray, probs: np.ndarray) -> np.ndarray:
        if rng is None:
            return history.one_hot(choices)
        mass = np.nan_to_num(probs.sum(-1, keepdims=True))
        drawn = choose(probs / np.where(mass, mass, 1), rng.random(choices.shape))
        return history.one_hot(drawn) * (mass > 0)

    return replace(
        history,
        sample_probs=one_hot(history.choices, history.sample_probs),
        answer_probs=one_hot(history.answers, history.answer_probs),
    )


def _by_trial(history: History, presses: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """(game, round, ...) twice -> (trial, ...)."""
    return np.concatenate([presses[history.played], answers[history.asked]])
