"""`ppo`: train the paper's sampler, save it for `simulate`, and measure it against the optimum."""

import math
from collections.abc import Iterator
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.text import estimate
from beliefprobe.study.store.files import write_file
from beliefprobe.study.tools import PpoOptions
from beliefprobe.tasks import Game, simulate
from beliefprobe.tasks.buttons.cognition import Seen, posterior
from beliefprobe.tasks.buttons.optimal import Optimal
from beliefprobe.tasks.buttons.simulation import Policy, most_games

_TEST_GAMES = 100_000


class Trained(Result):
    policy: str
    steps: int
    success: Estimate
    sampling_loss: Estimate
    optimal_success: float
    invalid: float


class Ppo(Command[PpoOptions, Trained]):
    def call(self, options: PpoOptions) -> Trained:
        path, game, seed = options.out, options.game or Game(), options.seed
        if path.suffix.lower() != ".safetensors":
            raise InputError(f"Give the policy a name that ends in .safetensors, not {path}.")
        if path.exists():
            raise FileExistsError(f"{path} exists. Choose another name, or delete it.")
        limits.check_count("steps", options.steps, 1, limits.PPO_STEPS)
        best = Optimal(game)
        try:
            from beliefprobe.experiments.reinforcement import STEPS_PER_UPDATE, actor, train
        except ModuleNotFoundError as error:
            fix = "Install the extra: pip install '.[ppo]'."
            raise InputError(f"PPO needs {error.name}. {fix}") from error
        path.parent.mkdir(parents=True, exist_ok=True)
        steps = math.ceil(options.steps / STEPS_PER_UPDATE) * STEPS_PER_UPDATE
        with progress("Training", steps) as advance:
            learned = actor(train(game, steps=steps, seed=seed, advance=advance))
        write_file(path, learned.to_bytes())
        return Trained(policy=str(path), steps=steps, **against_optimum(learned, best, seed=seed))

    def sentences(self, result: Trained) -> Iterator[str]:
        yield (
            f"After {result.steps:,} steps PPO scores {estimate(result.success, 4)}, which is "
            f"{estimate(result.sampling_loss, 4)} below the optimum of "
            f"{result.optimal_success:.4f}. {result.invalid:.2%} of its presses are invalid."
        )
        yield f"Policy: {result.policy}"


def against_optimum(sampler: Policy, best: Optimal, *, seed: int) -> dict[str, Any]:
    """Both play the same games. A MAP answer is right with its posterior probability."""
    game = best.game
    games = min(_TEST_GAMES, most_games(game))
    own, other = (simulate(x, game, games=games, seed=seed, forks=False) for x in (sampler, best))
    credit, best_credit = (posterior(Seen.of(x, game).dh)[x.last].max(1) for x in (own, other))
    gap = best_credit - credit
    loss, reach = float(gap.mean()), 1.96 * float(gap.std()) / math.sqrt(games)
    shortfall = Estimate(loss, loss - reach, loss + reach)
    success = Estimate(*(best.success - x for x in (loss, shortfall.high, shortfall.low)))
    return {
        "success": success,
        "sampling_loss": shortfall,
        "optimal_success": best.success,
        "invalid": float((own.played & (own.outcomes < 0)).sum() / own.played.sum()),
        "test_games": games,
    }
