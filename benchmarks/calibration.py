"""Can a fit be trusted? Coverage of β, false identification, and the paper's NLL, by simulation.

python benchmarks/calibration.py
"""

import argparse
from functools import partial
from itertools import count

import numpy as np

from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.choices import Choices
from beliefprobe.fitting.gate import FLOOR, weigh_evidence
from beliefprobe.fitting.models import Strategy, Term, own_choices
from beliefprobe.fitting.performance import nll
from beliefprobe.fitting.threads import one_thread
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import Agent, Game, History, published_agents, simulate
from beliefprobe.tasks.cognition import Seen
from beliefprobe.tasks.history import GREEN, RED
from beliefprobe.tasks.simulation import Policy

GAME = Game()
DESIGNS = {  # forks, probabilities
    "choices": (False, False),
    "choices, forks": (True, False),
    "probabilities, forks": (True, True),
}


def when_valid(seen: Seen) -> list[Term]:
    return [Term("repeat", seen.showed(RED) + seen.showed(GREEN), "repeat_decay")]


def first_and_last(seen: Seen) -> list[Term]:
    return [Term("repeat", 1.5 * (seen.showed(RED) + seen.showed(GREEN))[:, :1] + seen.pressed)]


STICKY = {"log_theta": 1, "repeat_s": 2, "repeat_f": 2, "repeat_decay": 0.3}
BLIND: dict[str, Policy] = {
    "bias only": published_agents()["Gemma 2B"].agent,
    "sticky": Strategy(own_choices, STICKY),
    "sticky when valid": Strategy(when_valid, STICKY),
    "first and last press": Strategy(first_and_last, STICKY),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=1400)
    parser.add_argument("--repeats", type=int, default=10, help="for each published agent")
    parser.add_argument("--blind", type=int, default=200, help="simulations of each blind agent")
    options, seeds = parser.parse_args(), count()
    published = published_agents()

    print("| Agent | Simulated NLL, 50,000 games | Table 2, train and test |\n|---|---|---|")
    for name in ("PPO MAP", "Humans", "Humans:extended"):
        agent, train, test = published[name]
        simulated = nll(simulate(agent, GAME, games=50_000, forks=False))
        print(f"| {name} | {simulated:.3f} | {train:.3f}, {test:.3f} |")

    print("\n| Fitted to | Experiments | β identified | Covered |\n|---|---|---|---|")
    for design in DESIGNS:
        agents = [x.agent for x in published.values()] * options.repeats
        jobs = [partial(covers, x, design, options.games, next(seeds)) for x in agents]
        found = [x for x in run_all(design, jobs) if x is not None]
        print(f"| {design} | {len(jobs)} | {len(found)} | {np.mean(found):.1%} |", flush=True)

    print(f"\n| Identified, of {options.blind} | {' | '.join(DESIGNS)} |\n|---|---|---|---|")
    for name, blind in BLIND.items():
        hits = []
        for design in DESIGNS:
            trial = partial(passes, blind, design, options.games)
            hits.append(
                sum(run_all(name, [partial(trial, next(seeds)) for _ in range(options.blind)]))
            )
        print(f"| {name} | {' | '.join(map(str, hits))} |", flush=True)


if __name__ == "__main__":
    main()
