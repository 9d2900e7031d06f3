"""`recover`: simulate experiments, fit their choices, and see whether the truth comes back."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive import recovery
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.study.analysis import Command
from beliefprobe.study.common import limits
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.tasks import Agent, Game, load_agent, published_agents
from beliefprobe.tasks.buttons.simulation import most_games

from . import RecoverOptions
from .result import Recovery


class Recover(Command[RecoverOptions, Recovery]):
    def call(self, options: RecoverOptions) -> Recovery:
        game, given, repeats = options.game or Game(), options.agents, options.repeats
        limits.check_count(
            "games", options.games, MIN_GAMES, min(limits.NEW_GAMES, most_games(game))
        )
        limits.check_count("repeats", repeats, 1, limits.REPEATS)
        names = [given] if isinstance(given, str | Path) else given or list(published_agents())
        outputs = Outputs("recover", list(map(str, names)))
        page = outputs.page(options.report) if options.report else None
        planted = [_cognitive_agent(name, game) for name in names] * repeats
        rivals = list(recovery.PLANTED) * repeats if options.models else []
        count = len(planted) + len(rivals)
        seeds = iter(np.random.SeedSequence(options.seed).generate_state(count).tolist())
        design: dict[str, Any] = {"games": options.games, "forks": options.forks}

        def trials(label: str, trial: Any, subjects: Sequence[Any]) -> list[Any]:
            jobs = [partial(trial, x, game, **design, seed=next(seeds)) for x in subjects]
            return run_all(label, jobs)

        fits = trials("Parameters", recovery.parameter_trial, [agent for _, agent in planted])
        preferred = trials("Models", recovery.model_trial, rivals)
        result = Recovery.model_validate(
            {
                **design,
                "repeats": repeats,
                "identified": sum(fit["identified"] for fit in fits),
                "parameters": recovery.coverage(fits),
                "models": recovery.confusion(rivals, preferred),
                "trials": [
                    {"agent": name, **x} for (name, _), x in zip(planted, fits, strict=True)
                ],
            }
        )
        if page:
            from .page import write_recovery

            write_recovery(page, outputs, result, list(self.sentences(result)))
            result.report = str(page)
        return result

    def sentences(self, result: Recovery) -> Iterator[str]:
        yield (
            f"β was identified in {result.identified} of {len(result.trials)} simulated "
            f"experiments of {result.games:,} games."
        )
        for name, x in result.parameters.items():
            yield (
                f"Over {x.trials} of those, the 95% interval of {name} held the truth "
                f"{x.coverage:.0%} of the time, and the median error was {x.median_error:.3f}."
            )
        if models := result.models:
            right = sum(counts[name] for name, counts in models.items())
            yield f"The planted model was preferred in {right} of {len(models) * result.repeats}."
        for name, counts in models.items():
            for other, count in counts.items():
                if count and other != name:
                    yield f"“{name}” was taken for “{other}” in {count} of {result.repeats}."


def _cognitive_agent(source: str | Path, game: Game) -> tuple[str, Agent]:
    name, agent = load_agent(source, game)
    if not isinstance(agent, Agent):
        raise InputError(f"{name} has no parameters to recover. Give a published or a JSON agent.")
    return name, agent
