"""Can a fit be trusted? Coverage of β, false findings, and the paper's NLL, by simulation.

python benchmarks/calibration.py
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import count

from hostile import BLIND, COUNTERS, MISLEADING, ORDERLESS

from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.cognitive.gate import FLOOR, weigh_evidence
from beliefprobe.fitting.cognitive.performance import nll
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.study.analyses.fit.text import describe_memory
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, History, published_agents, simulate
from beliefprobe.tasks.buttons.simulation import Policy

GAME = Game()
DESIGNS = {  # forks, probabilities
    "choices": (False, False),
    "choices, forks": (True, False),
    "probabilities, forks": (True, True),
}


def played(agent: Policy, design: str, games: int, seed: int) -> History:
    forks, probabilities = DESIGNS[design]
    history = simulate(agent, GAME, games=games, seed=seed, forks=forks)
    return history if probabilities else history.without_probabilities()


def covers(agent: Agent, design: str, games: int, seed: int) -> bool | None:
    beta = fit_agent(played(agent, design, games, seed), GAME, seed=seed).beta
    return beta and beta.low <= agent.beta <= beta.high


def passes(agent: Policy, design: str, games: int, seed: int) -> bool:
    choices = Choices.of(played(agent, design, games, seed), GAME)
    with one_thread():
        return weigh_evidence(choices, choices.answers, floor=FLOOR, seed=seed).passed


def names_a_direction(agent: Policy, design: str, games: int, seed: int) -> bool:
    fit = fit_agent(played(agent, design, games, seed), GAME, seed=seed)
    return any(word in describe_memory(Fitted(**fit.summary())) for word in ("primacy", "recency"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=1400)
    parser.add_argument("--repeats", type=int, default=10, help="for each published agent")
    parser.add_argument("--blind", type=int, default=200, help="for each agent blind to colours")
    parser.add_argument("--orderless", type=int, default=20, help="for each agent blind to order")
    options, seeds, published = parser.parse_args(), count(), published_agents()

    def row(name: str, trial: Callable[..., bool | None], agents: list[Policy]) -> None:
        """How many trials said yes, of those that said anything."""
        cells = []
        for design in DESIGNS:
            jobs = [partial(trial, agent, design, options.games, next(seeds)) for agent in agents]
            found = [x for x in run_all(name, jobs) if x is not None] if jobs else []
            cells.append(f"{sum(found)} of {len(found)}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("| Agent | Simulated NLL, 50,000 games | Table 2, train and test |\n|---|---|---|")
    for name in ("PPO MAP", "Humans", "Humans:extended"):
        agent, train, test = published[name]
        simulated = nll(simulate(agent, GAME, games=50_000, forks=False))
        print(f"| {name} | {simulated:.3f} | {train:.3f}, {test:.3f} |")

    print(f"\n| Fitted to | {' | '.join(DESIGNS)} |\n|---|---|---|---|")
    row(
        "β covered, where identified",
        covers,
        [x.agent for x in published.values()] * options.repeats,
    )
    for name, blind in BLIND.items():
        row(f"Identified: {name}", passes, [blind] * options.blind)
    for name, orderless in (COUNTERS | ORDERLESS | MISLEADING).items():
        row(f"Primacy or recency: {name}", names_a_direction, [orderless] * options.orderless)
    for name in ("gpt-oss-20b", "Qwen 14B Instruct"):
        row(
            f"Primacy or recency, rightly: {name}",
            names_a_direction,
            [published[name].agent] * options.orderless,
        )


if __name__ == "__main__":
    main()
