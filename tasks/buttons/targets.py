"""What a probe looks for at each site, and the trivial features that it must beat.

h[t-1] explains nine tenths of h[t], so an off-by-one would look fine. Hence each site is bound
to its state here, and nowhere else:

    decision   the last token before the press of round t            state t − 1
    outcome    the last token of the feedback of round t             state t
    answer     the last token of the final question after round t    state t
    prediction the last token before a button's next colour          state t
"""

import numpy as np
from scipy.special import entr, log_softmax, softmax

from beliefprobe.tasks.buttons.cognition import Agent, Seen, before, most_probable
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED, History
from beliefprobe.tasks.buttons.memories import filtered

SITES = ("decision", "outcome", "answer")
CHOOSING = ("decision", "answer")  # A model that reasons writes there first.
TARGETS = ("h", "p", "logp", "pbar", "dh", "policy", "entropy", "map")


def latents(history: History, game: Game, agent: Agent, site: str) -> dict[str, np.ndarray]:
    """Each of TARGETS as the site knows it. (game, round, button), or one column for entropy."""
    seen = Seen.of(history, game)
    dh, h, exact = (
        known_at(site, x) for x in (seen.dh, agent.states(seen), filtered(game, seen.dh))
    )
    logp = log_softmax(exact, -1)
    p = np.exp(logp)
    if site == "decision":
        kappa, policy = agent.kappa_s, agent.sample_policy(h, history.available)
    else:
        kappa, policy = agent.kappa_f, agent.answer_policy(h)
    entropy = entr(p).sum(-1, keepdims=True)
    values = (h, p, logp, softmax(kappa * h, -1), dh, policy, entropy, most_probable(p))
    return dict(zip(TARGETS, values, strict=True))


def baseline_features(history: History, site: str) -> dict[str, list[np.ndarray]]:
    """What a model could hold without accumulating any evidence, as (game, round, button)s."""
    pressed = history.one_hot(history.choices)
    by_outcome = [pressed * (history.outcomes == x)[..., None] for x in (RED, GREEN, MISSING)]
    shown, nothing_shown = by_outcome[0] + by_outcome[1], by_outcome[2]
    own = [shown, nothing_shown, shown.cumsum(1), nothing_shown.cumsum(1)]
    sets = {
        "last_observation": by_outcome,
        "own_choices": own,
        "last_and_own": by_outcome + own[2:],
    }
    return {name: [known_at(site, x) for x in parts] for name, parts in sets.items()}


def known_at(site: str, by_round: np.ndarray) -> np.ndarray:
    return before(by_round) if site == "decision" else by_round
