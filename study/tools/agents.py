"""`agents`: the names that `simulate` knows, and the published agents' parameters and NLL."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.tools import AgentsOptions
from beliefprobe.tasks import published_agents
from beliefprobe.tasks.buttons.agents import SAMPLERS


class Named(Result):
    samplers: list[str]
    published: dict[str, dict[str, Any]]


class Agents(Command[AgentsOptions, Named]):
    def call(self, options: AgentsOptions) -> Named:
        published = {
            name: {**asdict(agent), "train_nll": train, "test_nll": test}
            for name, (agent, train, test) in published_agents().items()
        }
        return Named(samplers=list(SAMPLERS), published=published)

    def sentences(self, result: Named) -> Iterator[str]:
        yield f"Samplers, with the MAP answer: {', '.join(result.samplers)}"
        yield f"\n{'Published agent':28}{'β':>8}{'κ_s':>8}{'κ_f':>8}{'log θ':>8}{'NLL':>8}"
        for name, agent in result.published.items():
            values = (agent[key] for key in ("beta", "kappa_s", "kappa_f", "log_theta", "test_nll"))
            yield f"{name:28}" + "".join(f"{value:8.3f}" for value in values)
