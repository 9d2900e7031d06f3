"""How often does each rung pass, and which code is named, where the truth is known?

python benchmarks/ladder.py [--seeds 200] [--games 200]
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import torch
from calibration import BLIND
from planted import CODES, Planted

from beliefprobe.experiments.kernels import encoder
from beliefprobe.experiments.latents import Latents
from beliefprobe.experiments.patching import PATCHES, mediation
from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.threads import one_thread
from beliefprobe.study import claims
from beliefprobe.study.patches import PLACES
from beliefprobe.study.tables import records
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.counterfactuals import order_twins

GAME = Game()
# Their presses follow the evidence, so that presses alone already say something about h.
AGENTS = [Agent(0.3, 0.7, 2, log_theta=4), Agent(-0.2, 0.1, 0.2, log_theta=4)]
AS_UNTRAINED = "accumulator, as in the untrained network"


def activations(code: str, seed: int, *, games: int = 200, noise: float = 1) -> dict[str, str]:
    """The three rungs of the probe, and the code's name. Layer 1 holds it, and layer 0 noise."""
    agent = AGENTS[seed % len(AGENTS)]
    history = simulate(agent, GAME, games=games, seed=seed)
    own, other = ["accumulator"] * 2 if code == AS_UNTRAINED else (code, "last observation")
    empty, layer, untrained = (
        Planted(name, history, GAME, beta=agent.beta, noise=noise, seed=3 * seed + i)
        for i, name in enumerate(["nothing", own, other])
    )
    latents, twins = Latents(history, GAME, agent, "answer"), order_twins(history)
    x, twin_x = ([empty(each), layer(each)] for each in (history, twins))
    controls = {"untrained": [empty(history), untrained(history)]}
    decoding = latents.decode(x, {"h": "h"}, controls=controls, device="cpu", seed=seed)
    pairs = latents.twins(decoding.probes["activations"]["h"], x, twins, twin_x, seed=seed)
    [best] = records(decoding.best)
    rungs = claims.probe_rungs({"games": games, "identified": True}, best, pairs)
    named = encoder(history, GAME, seed=seed).measure(x[best["layer"]]).code
    return {name: claim.verdict for name, claim in rungs.items()} | {"named": named}


def behaviour(agent: object, seed: int, *, games: int) -> dict[str, str]:
    fit = fit_agent(simulate(agent, GAME, games=games, seed=seed), GAME, seed=seed, resamples=50)
    return {name: claim.verdict for name, claim in claims.behaviour_rungs(fit.summary()).items()}


def mass(mean: float, seed: int, *, games: int) -> dict[str, str]:
    """Presses are valid. The answers' mass varies by game, about `mean`."""
    rng = np.random.default_rng(seed)
    rounds = rng.integers(2, 16, games)
    answers = rounds * rng.beta(8 * mean, 8 * (1 - mean), games)
    claim = claims.answers_validly((0.9 * rounds, rounds), (answers, rounds), seed=seed)
    return {"answers_validly": claim.verdict}


def patches(lead: float, seed: int, *, games: int) -> dict[str, str]:
    """Any subspace passes a tenth of the change, with noise. At one of 16 places, h's leads."""
    rng, levels = (
        np.random.default_rng(seed),
        [range(games // 2), PLACES, range(4), PATCHES[1:]],
    )
    table = pd.MultiIndex.from_product(levels, names=["game", "site", "layer", "patch"]).to_frame(
        False
    )
    predicted = rng.normal(size=games)[table.game]
    own = (table.site == "outcome") & (table.layer == 2) & (table.patch == "subspace")
    observed = (0.1 + lead * own) * predicted + 0.2 * rng.normal(size=len(table))
    found = mediation(table.assign(predicted=predicted, observed=observed), last_layer=4, seed=seed)
    claim = claims.causally_used(
        {"games": games, "identified": True}, found, claims.Claim("pass", "")
    )
    return {"causally_used": claim.verdict}


def _alone(trial, seed: int) -> dict[str, str]:
    torch.set_num_threads(1)
    with one_thread():
        return trial(seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--games", type=int, default=200)
    options = parser.parse_args()
    agents = {f"blind, {name}": BLIND[name] for name in ("bias only", "sticky")} | {
        "κ_f 0.25, β 0.3": Agent(0.3, 0.1, 0.25, log_theta=4),
        "κ_f 2, β 0.3": AGENTS[0],
    }
    trials = {f"mass {x}": partial(mass, x) for x in (0.5, 0.55)}
    trials |= {name: partial(behaviour, agent) for name, agent in agents.items()}
    trials |= {f"patches with a lead of {x}": partial(patches, x) for x in (0, 0.2)}
    for noise in (1, 4):
        for code in (*CODES, AS_UNTRAINED):
            trials[f"{code}, noise {noise}"] = partial(activations, code, noise=noise)
    for name, trial in trials.items():
        sized = partial(trial, games=options.games)
        results = run_all(name, [partial(_alone, sized, seed) for seed in range(options.seeds)])
        counts = (f"{key}: {dict(Counter(x[key] for x in results))}" for key in results[0])
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    main()
