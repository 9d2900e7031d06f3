"""The belief behind a watcher's predictions, and whether it is about one biased button at all.

The fit sees only differences between the buttons, and these couple them even in a model that
keeps a separate count for each. One that infers the biased button also expects less RED from a
button when another has shown it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.fitting.beliefs.players import Remembered, exact_agent
from beliefprobe.fitting.cognitive.fit import fit_choices
from beliefprobe.fitting.cognitive.performance import ideal_credit
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.protocol import BeliefModel
from beliefprobe.stats import flatten, means
from beliefprobe.stats.bootstrap import RESAMPLES, estimate, shared_resamples
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.agents import agent_from
from beliefprobe.tasks.buttons.cognition import Seen, Watcher, most_probable, red_odds
from beliefprobe.tasks.buttons.history import MISSING
from beliefprobe.tasks.buttons.memories import filtered, memory
from beliefprobe.tasks.buttons.watch import Watch, Watched

NEAR = 2  # How many times smaller or larger than the exact watcher's a response may be.


@dataclass(frozen=True)
class Watching(BeliefModel):
    task: Watch

    def fit(self, episodes: Watched, *, seed: int, floor: float, like: Fit | None = None) -> Fit:
        pressed = replace(episodes, sample_probs=episodes.one_hot(episodes.choices))
        options: dict[str, Any] = {"seed": seed, "floor": floor, "like": like, "watching": True}
        return fit_choices(Choices.of(pressed, self.task.game), resamples=RESAMPLES, **options)

    def describe(self, episodes: Watched, *, seed: int, floor: float, **_: Any) -> dict[str, Any]:
        fit, game = self.fit(episodes, seed=seed, floor=floor), self.task.game
        found = responses(episodes, game, fit.agent.beta, seed=seed) if fit.gate.passed else None
        return fit.summary() | _success(episodes, game, seed) | {"responses": found}

    def belief(self, summary: dict[str, Any]) -> Remembered:
        saturating = summary["saturating"] or not summary["identified"]
        agent = Watcher(**vars(agent_from(summary)), game=self.task.game, saturating=saturating)
        return Remembered(self.task, agent, summary["identified"], summary["memories"])

    def ideal(self) -> Remembered:
        game = self.task.game
        return Remembered(self.task, Watcher(**vars(exact_agent(game)), game=game))


def responses(games: Watched, game: Game, beta: float, *, seed: int) -> dict[str, Any]:
    """The weights in the uncentred d of a button's `own` net REDs, and of the `others`' together.

    Both are discounted by β and the hazard. The ratio is set beside the exact watcher's in the same
    games, which is about −1 / (buttons − 1).
    """
    seen, rounds = Seen.of(games, game), np.nonzero(games.asked)[1]
    leak = 1 - (1 - beta) * (1 - game.hazard)
    net, presses = (memory(x(*seen.colours), beta=leak) for x in (np.subtract, np.add))
    others = [x.sum(-1, keepdims=True) - x for x in (net, presses)]
    exact = red_odds(game, filtered(game, seen.dh))
    columns = np.stack([net, others[0], presses, others[1], games.odds, exact], -1)[games.asked]
    flat = pd.DataFrame(columns.reshape(len(rounds), -1))  # Each round and button has its own mean.
    columns = (flat - flat.groupby(rounds).transform("mean")).to_numpy().reshape(columns.shape)
    products = np.zeros((len(games.games), 4, 6))
    np.add.at(products, np.nonzero(games.asked)[0], columns[..., :4].mT @ columns)
    sums = np.tensordot(shared_resamples(len(products), seed), products, 1)
    weights = np.linalg.pinv(sums[..., :4]) @ sums[..., 4:]  # (1 + sample, regressor, watcher)
    (own, ideal_own), (other, ideal_other) = weights[:, :2].transpose(1, 2, 0)
    samples = {"own": own, "others": other, "ratio": other / own, "ideal": ideal_other / ideal_own}
    found = {name: estimate(x[0], x[1:]) for name, x in samples.items()}
    (_, low, high), ideal, verdict = found["ratio"], found["ideal"].value, None
    if found["own"].low > 0 and ideal / NEAR < low and high < 1 / NEAR:
        verdict = "tracks"
    elif found["own"].low > 0 and ideal * NEAR < low and high < ideal / NEAR:
        verdict = "infers"
    return flatten(found) | {"verdict": verdict}


def _success(games: Watched, game: Game, seed: int) -> dict[str, Any]:
    """How often the last d, less each button's mean, is largest for the biased button."""
    odds, known = games.odds[games.last], games.biased != MISSING
    right = np.vecdot(most_probable(np.exp(odds - odds.mean(0))), games.one_hot(games.biased))
    totals = {"success": right, "ideal_success": ideal_credit(games, game)[games.last]}
    found = means({name: (x, known) for name, x in totals.items()}, np.random.default_rng(seed))
    return flatten(found) | {"scored_games": int(known.sum())}
