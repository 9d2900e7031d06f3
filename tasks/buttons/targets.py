"""What a probe looks for at each site, and the trivial features that it must beat.

h[t-1] explains nine tenths of h[t], so an off-by-one would look fine. Hence each site is bound
to its state here, and nowhere else:

    decision   the last token before the press of round t            state t − 1
    outcome    the last token of the feedback of round t             state t
    answer     the last token of the final question after round t    state t
"""

from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import entr, log_softmax, softmax

from beliefprobe.tasks.buttons.cognition import Agent, before, increments, memory, most_probable
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED, History

Site = Literal["decision", "outcome", "answer"]
SITES: tuple[Site, ...] = get_args(Site)
CHOOSING: tuple[Site, ...] = ("decision", "answer")  # A model that reasons writes there first.
TARGETS = ("h", "p", "logp", "pbar", "dh", "policy", "entropy", "map")
NESTED_BASELINES = {"last_and_own": ("last_observation", "own_choices")}


def readouts(history: History, site: Site) -> np.ndarray:
    """(game, round): where the site was read. Rows everywhere follow this mask's order."""
    return history.asked if site == "answer" else history.played


def average_readouts(game: Game, *, forks: bool) -> dict[Site, float]:
    """How often a game is read at each site."""
    rounds = (game.min_rounds + game.max_rounds) / 2
    return {"decision": rounds, "outcome": rounds, "answer": rounds if forks else 1}


def latents(history: History, game: Game, agent: Agent, site: Site) -> dict[str, np.ndarray]:
    """Each of TARGETS at each readout of the site. (row, button), or (row, 1) for entropy."""
    dh = _known_at(site, increments(game, history.choices, history.outcomes))
    h, logp = memory(dh, beta=agent.beta), log_softmax(memory(dh, beta=0), -1)
    p = np.exp(logp)
    if site == "decision":
        kappa, policy = agent.kappa_s, agent.sample_policy(h, history.available)
    else:
        kappa, policy = agent.kappa_f, agent.answer_policy(h)
    entropy = entr(p).sum(-1, keepdims=True)
    values = (h, p, logp, softmax(kappa * h, -1), dh, policy, entropy, most_probable(p))
    rows = readouts(history, site)
    return {name: value[rows] for name, value in zip(TARGETS, values, strict=True)}


def target_table(history: History, game: Game, agent: Agent, site: Site) -> pd.DataFrame:
    """A row per readout: game, round, h_A.., p_A.., and so on for all of TARGETS."""
    games, rounds = np.nonzero(readouts(history, site))
    columns = {"game": history.games[games], "round": rounds + 1}
    for name, values in latents(history, game, agent, site).items():
        names = [name] if values.shape[1] == 1 else [f"{name}_{x}" for x in game.letters]
        columns |= dict(zip(names, values.T, strict=True))
    return pd.DataFrame(columns)


def baseline_features(history: History, site: Site) -> dict[str, np.ndarray]:
    """What a model could hold without accumulating any evidence. (row, feature)."""
    pressed = history.one_hot(history.choices)
    by_outcome = [pressed * (history.outcomes == x)[..., None] for x in (RED, GREEN, MISSING)]
    shown, nothing_shown = by_outcome[0] + by_outcome[1], by_outcome[2]
    own = [shown, nothing_shown, shown.cumsum(1), nothing_shown.cumsum(1)]
    rows = readouts(history, site)
    sets = {
        "last_observation": by_outcome,
        "own_choices": own,
        "last_and_own": by_outcome + own[2:],
    }
    return {
        name: _known_at(site, np.concatenate(parts, axis=-1))[rows] for name, parts in sets.items()
    }


def _known_at(site: Site, by_round: np.ndarray) -> np.ndarray:
    return before(by_round) if site == "decision" else by_round
