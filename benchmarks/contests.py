"""How often does `contest` name the planted latent, in layers whose code is known?

python benchmarks/contests.py [--seeds 40] [--games 200]
"""

import argparse
from collections import Counter
from functools import partial
from itertools import product

import numpy as np

from beliefprobe.experiments.contest import Rivals
from beliefprobe.experiments.latents import Latents
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.study.common.cores import run_all
from beliefprobe.tasks.catalogue import load_task

PAIRS = [("leak=0", "hazard=0.1"), ("leak=0.1", "leak=0.3"), ("logp", "p")]
# What the layer holds: the first latent, the second, both, or only the last observation.
CODES = {"first": (0,), "second": (1,), "both": (0, 1), "neither": ()}


def winner(pair: tuple[str, str], code: str, seed: int, *, games: int, noise: float) -> str:
    """The layer is a bent function of its code, and always has the last observation too."""
    task, rng = load_task("watch", {"hazard": 0.1}), np.random.default_rng([seed, 4])
    history = task.with_forks(task.deal(range(games), seed=seed), forks=True)
    latents = Latents(belief_model(task).ideal(), history, "prediction")
    held = [latents.baselines["last_observation"], *(latents.target(pair[i]) for i in CODES[code])]
    signals = [x @ rng.normal(size=(x.shape[1], 64)) for x in held]
    layer = np.tanh(sum((x - x.mean(0)) / (x - x.mean(0)).std() for x in signals) / 3) * 3
    with one_thread():
        parts = Rivals(latents, pair, seed=seed).parts(layer + rng.normal(0, noise, layer.shape))
    return {0: "first", 1: "second", None: "none"}[parts.winner()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--games", type=int, default=200)
    options = parser.parse_args()
    for pair, code, noise in product(PAIRS, CODES, (1, 4)):
        trial = partial(winner, pair, code, games=options.games, noise=noise)
        named = Counter(run_all(code, [partial(trial, seed) for seed in range(options.seeds)]))
        print(f"| {' or '.join(pair)} | {code} | {noise} | {dict(named)} |", flush=True)


if __name__ == "__main__":
    main()
