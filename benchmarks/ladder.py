"""How often does each rung pass, and which code is named, where the truth is known?

python benchmarks/ladder.py [behaviour] [activations] [patches] [--seeds 200] [--games 200]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from calibration import DESIGNS, played
from hostile import BLIND, COUNTERS, MISLEADING, MISSHAPEN, ORDERLESS, Split, leaky
from planted import CODES, Planted

from beliefprobe.experiments.kernels import encoder
from beliefprobe.experiments.latents import Latents
from beliefprobe.experiments.mediation import Mediation
from beliefprobe.experiments.patching import PATCHES, Cell
from beliefprobe.fitting import Fit, fit_agent
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.study.analyses.patch.result import Mediated
from beliefprobe.study.analyses.probe.result import Decoded, Twins
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.tables import records
from beliefprobe.study.ladder import claims
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.counterfactuals import order_twins
from beliefprobe.tasks.buttons.samplers import Greedy, Random
from beliefprobe.tasks.buttons.task import Buttons

GAME = Game()
# Their presses follow the evidence, so that presses alone already say something about h.
AGENTS = [Agent(0.3, 0.7, 2, log_theta=4), Agent(-0.2, 0.1, 0.2, log_theta=4)]
AS_UNTRAINED = "accumulator, as in the untrained network"
LEAKY = {f"β = {x}": leaky(x, 0.3 if x < 0 else 1.5) for x in (-0.3, -0.15, 0, 0.1, 0.45, 0.7)}
LEAKY |= {"ideal observer": Split(Random(), leaky(0, 1)), "ideal observer, MAP answers": Greedy()}
Trials = dict[str, Callable[..., dict[str, str]]]


@cache
def real_leak() -> Fit:
    return fit_agent(simulate(AGENTS[0], GAME, games=50), GAME, resamples=5)


def identified(games: int) -> Fitted:
    """A fit that passes the rungs of behaviour, for trials of the rungs above them."""
    return Fitted(**real_leak().summary() | {"games": games})


def activations(code: str, seed: int, *, games: int = 200, noise: float = 1) -> dict[str, str]:
    """The three rungs of the probe, and the code's name. Layer 1 holds it, and layer 0 noise."""
    agent = AGENTS[seed % len(AGENTS)]
    history = simulate(agent, GAME, games=games, seed=seed)
    own, other = ["accumulator"] * 2 if code == AS_UNTRAINED else (code, "last observation")
    empty, layer, untrained = (
        Planted(name, history, GAME, beta=agent.beta, noise=noise, seed=3 * seed + i)
        for i, name in enumerate(["nothing", own, other])
    )
    latents, twins = (
        Latents(Remembered(Buttons(GAME), agent), history, "answer"),
        order_twins(history),
    )
    x, twin_x = ([empty(each), layer(each)] for each in (history, twins))
    controls = {"untrained": [empty(history), untrained(history)]}
    decoding = latents.decode(x, {"h": "h"}, controls=controls, device="cpu", seed=seed)
    pairs = latents.twins(decoding.probes["activations"]["h"], x, twins, twin_x, seed=seed)
    [best] = records(decoding.best)
    rungs = claims.probe_rungs(identified(games), Decoded(**best), pairs and Twins(**pairs))
    named = encoder(Buttons(GAME), history, seed=seed).measure(x[best["layer"]]).code
    return {name: claim.verdict for name, claim in rungs.items()} | {"named": named}


def behaviour(
    agent: object, seed: int, *, games: int, design: str = "probabilities, forks"
) -> dict[str, str]:
    fit = fit_agent(played(agent, design, games, seed), GAME, seed=seed, resamples=50)
    return {
        name: claim.verdict
        for name, claim in claims.behaviour_rungs(Fitted(**fit.summary())).items()
    }


def mass(mean: float, seed: int, *, games: int) -> dict[str, str]:
    """Presses are valid. The answers' mass varies by game, about `mean`."""
    rng = np.random.default_rng(seed)
    rounds = rng.integers(2, 16, games)
    answers = rounds * rng.beta(8 * mean, 8 * (1 - mean), games)
    claim = claims.answers_validly((0.9 * rounds, rounds), (answers, rounds), seed=seed)
    return {"answers_validly": claim.verdict}


def patches(lead: float, seed: int, *, games: int) -> dict[str, str]:
    """A random subspace passes nothing. Each fitted one passes its own share of the change at each
    of 8 places, from 0.1 to 0.4. At one place, h's passes more by the `lead`."""
    rng, places = np.random.default_rng(seed), list(product(["outcome", "span"], range(4)))
    predicted, shares = rng.normal(size=games), {}

    def patch(numbers: np.ndarray, cells: Sequence[Cell]) -> pd.DataFrame:
        for cell in cells:
            share = 0 if cell.patch == "random" else rng.uniform(0.1, 0.4)
            shares.setdefault(cell, share + lead * (cell == ("outcome", 2, "subspace")))
        rows = [
            (n, n % 4, *cell, predicted[n], shares[cell]) for n, cell in product(numbers, cells)
        ]
        table = pd.DataFrame(rows, columns=["game", "lag", *Cell._fields, "predicted", "share"])
        return table.assign(observed=table.share * table.predicted + rng.normal(0, 0.1, len(rows)))

    swept = patch(np.arange(games // 2), [Cell(*x, name) for x, name in product(places, PATCHES)])
    found = Mediation(swept, patch, last_layer=4, seed=seed).test(dict.fromkeys(places, 0))
    claim = claims.causally_used(identified(games), Mediated(**found), claims.Claim("pass", ""))
    return {"causally_used": claim.verdict}


def _alone(trial, seed: int) -> dict[str, str]:
    torch.set_num_threads(1)
    with one_thread():
        return trial(seed)


def _of_behaviour() -> Trials:
    trials = {f"mass {x}": partial(mass, x) for x in (0.5, 0.55)}
    agents = BLIND | COUNTERS | ORDERLESS | MISSHAPEN | MISLEADING | LEAKY
    for (name, agent), design in product(agents.items(), list(DESIGNS)[1:]):
        trials[f"{name}; {design}"] = partial(behaviour, agent, design=design)
    return trials


def _of_activations() -> Trials:
    return {
        f"{code}, noise {noise}": partial(activations, code, noise=noise)
        for noise, code in product((1, 4), (*CODES, AS_UNTRAINED))
    }


def main() -> None:
    parts = {
        "behaviour": _of_behaviour(),
        "activations": _of_activations(),
        "patches": {f"patches with a lead of {x}": partial(patches, x) for x in (0, 0.4)},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--games", type=int, default=200)
    options = parser.parse_args()
    for name, trial in (x for part in options.parts or parts for x in parts[part].items()):
        sized = partial(trial, games=options.games)
        results = run_all(name, [partial(_alone, sized, seed) for seed in range(options.seeds)])
        counts = (f"{key}: {dict(Counter(x[key] for x in results))}" for key in results[0])
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    main()
