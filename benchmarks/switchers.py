"""Agents that blend, mix or persist, written apart from the models that are fitted to them."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import increments
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import Match
from beliefprobe.tasks.buttons.memories import latest

KINDS = {"blending": "wm", "mixing": "pm", "persistent": "hmm"}


def estimates(kind: str, *, seed: int, runs: int = 8, trials: int = 200) -> pd.DataFrame:
    """A table of motion estimates, with the true `state`. Each seed is another agent."""
    rng, shape = np.random.default_rng(seed), (runs, trials)
    stimulus, coherence = rng.vonmises(0, 1, shape), rng.choice([0.06, 0.12, 0.24], shape)
    odds = rng.uniform(-2, 0) + rng.uniform(4, 12) * coherence + rng.uniform(0, 0.5) * abs(stimulus)
    inertia, state = rng.uniform(1, 2) * (kind == "persistent"), np.zeros(shape)
    for t in range(trials):
        pull = inertia * (2 * state[:, t - 1] - 1) if t else 0
        state[:, t] = rng.random(runs) < expit(odds[:, t] + pull)
    w = expit(odds) if kind == "blending" else state
    kappa = np.where(w > 0, *rng.uniform(3, 15, 2))
    response = rng.vonmises(np.angle(1 - w + w * np.exp(1j * stimulus)), kappa)
    run, trial = np.indices(shape) + 1
    columns = {
        "run_id": run,
        "trial_index": trial,
        "motion_direction": (np.degrees(stimulus) + 225) % 360,
        "motion_coherence": coherence,
        "estimate_deg": (np.degrees(response) + 225) % 360,
        "state": w,
    }
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return table.assign(subject_id=kind, session_id=1, prior_mean=225)


def games(
    kind: str, *, seed: int, games: int = 400, forks: bool = True, game: Game | None = None
) -> tuple[History, np.ndarray]:
    """Its games, with the probabilities of the state that it was in; and (2, game, round), the
    weight of the evidence in each press and in each answer."""
    game, rng = game or Game(), np.random.default_rng([seed, 1])
    match = Match(deal(game, range(games), seed=seed))
    history, weights = match.history, np.zeros((2, *match.history.choices.shape))
    beta, (kappa_s, kappa_f) = rng.uniform(-0.05, 0.4), rng.uniform(2.5, 5, 2)
    bias, log_theta = rng.normal(0, 0.4, (2, game.buttons)), rng.uniform(2, 4)
    midway, by_round = rng.uniform(-0.3, 0.8), rng.uniform(-0.3, 0.3)
    inertia = rng.uniform(1.5, 2.5) * (kind == "persistent")

    def policy(phase: int, rows: np.ndarray, round: int, hidden: np.ndarray) -> np.ndarray:
        seen = round - 1 + phase
        dh = increments(game, history.choices[rows, :seen], history.outcomes[rows, :seen])
        pull = inertia * (2 * weights[0, rows, seen - 1] - 1) if seen else 0
        w = expit(midway + by_round * (seen - 5) + pull) * np.ones(len(rows))
        weights[phase, rows, round - 1] = w = w if kind == "blending" else rng.random(len(w)) < w
        evidence = (kappa_s, kappa_f)[phase] * w[:, None] * latest(dh, beta=beta)
        return softmax(evidence + bias[phase] - log_theta * hidden, -1)

    for round in range(1, history.rounds.max() + 1):
        live = np.flatnonzero(history.rounds >= round)
        match.press(live, round, policy(0, live, round, ~history.available[live, round - 1]))
        asked = live if forks else np.flatnonzero(history.rounds == round)
        match.answer(asked, round, policy(1, asked, round, np.zeros(1)))
    return history, weights
