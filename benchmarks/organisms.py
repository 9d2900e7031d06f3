"""Does `run` get a planted leak back, and nothing from networks that lack the property?

python benchmarks/organisms.py [planted] [hostile] [permuted] [untrained] [--keep FOLDER]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from hostile import BLIND, COUNTERS, MISSHAPEN, ORDERLESS
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from beliefprobe import study
from beliefprobe.experiments.organism import newborn
from beliefprobe.probes.design import other_games
from beliefprobe.probes.directions import Subspace
from beliefprobe.study.analyses.probe.result import headline
from beliefprobe.tasks import Agent, Game
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.buttons.memories import evidence
from beliefprobe.tasks.buttons.prompts import ORGANISM_PROMPT
from beliefprobe.tasks.catalogue import load_task

Rows = Iterator[dict[str, object]]
GATING = ("shuffled", "last_observation", "own_choices", "last_and_own", "untrained")
TWO_BUTTONS = Game(
    buttons=2, biased_rate=0.85, fair_rate=0.15, min_rounds=8, max_rounds=8, occlusion="none"
)
PLANTED = {
    f"b{beta}": {"beta": beta, "seed": seed}
    for seed, beta in enumerate([-0.3, -0.15, 0, 0.1, 0.45, 0.7], 1)
} | {"two": {"beta": 0, "game": TWO_BUTTONS}}
TAUGHT = [  # an agent and a seed
    *(("first round only", seed) for seed in range(3)),
    *((name, 0) for name in ("RED count", "first and last rounds", "RED proportion")),
    *((name, 0) for name in ("first three rounds", "last round but one", "high at both ends")),
    *((name, 0) for name in ("every other round", "GREEN count", "sticky")),
]
# From h, its rounds, its games and a seed to an h that the activations cannot know.
SCRAMBLES: dict[str, Callable[..., np.ndarray]] = {
    "rows": lambda h, rounds, games, seed: np.random.default_rng(seed).permutation(h),
    "games": lambda h, rounds, games, seed: h[other_games(games, rounds, seed=seed)],
}


def _run(name: str, home: Path) -> dict:
    organism = study.organism(home / "models" / name, **PLANTED[name])
    return study.run(organism["model"], home / "runs" / name) | {"organism": organism}


def _not_passed(result: dict) -> dict[str, str]:
    return {name: verdict for name, verdict in result["claims"].items() if verdict != "pass"}


def planted(home: Path) -> Rows:
    for name, recipe in PLANTED.items():
        result = _run(name, home)
        best, kernel = headline(study.Run.open(result["run"])).dump(), result["kernel"]
        lags, mediation = pd.DataFrame(kernel["behavioural"]["lags"]), result["patch"]["mediation"]
        agent = Agent(**result["organism"]["agent"])
        red, green = evidence(recipe.get("game", Game()), np.array([RED, GREEN]))
        truth = agent.kappa_f * (red - green) * (1 - agent.beta) ** lags.lag
        yield {
            "organism": name,
            "fidelity": result["organism"]["fidelity"],
            "fitted": result["ladder"]["beta_identified"]["value"],
            "kernel's worst miss": (lags.value - truth).abs().max() / truth.max(),
            "R²": best["r2"],
            "least gain's low": min(best[f"gain_{name}_low"] for name in GATING),
            "code": kernel["encoded"]["code"],
            "encoded leak": kernel["encoded"]["leak"],
            "calibration": result["patch"]["calibration"]["slope"],
            **{key: mediation[key] for key in ("site", "layer", "subspace", "permuted")},
            "not passed": _not_passed(result),
        }


def hostile(home: Path) -> Rows:
    """Networks that were taught to play as agents without a leaky memory do, and as counters."""
    for name, seed in TAUGHT:
        folder, agent = home / "models" / f"{name} {seed}", BLIND | COUNTERS | ORDERLESS | MISSHAPEN
        study.organism(folder, agent=agent[name], steps=400, seed=seed)
        result = study.run(folder, home / "runs" / folder.name, seed=seed)
        [fit] = result["fit"]["agents"].values()
        yield {
            "agent": name,
            "seed": seed,
            **{key: fit[key] for key in ("shortfall", "shortfall_rival")},
            "not passed": _not_passed(result),
        }


def scrambled(scramble: str, seed: int) -> mock._patch:
    """While this is entered, the subspace of h is fitted to a permuted h."""
    encoding = Subspace.encoding

    def fit(x: np.ndarray, h: np.ndarray, *labels: np.ndarray, **options: int) -> Subspace:
        return encoding(x, SCRAMBLES[scramble](h, *labels, seed), *labels, **options)

    return mock.patch.object(Subspace, "encoding", fit)


def permuted(home: Path) -> Rows:
    for number, name in enumerate(PLANTED):
        run = _run(name, home)["run"]
        for scramble, repeat in np.ndindex(len(SCRAMBLES), 3):
            with tempfile.TemporaryDirectory() as scratch:
                copy = shutil.copytree(run, Path(scratch, "run"))
                shutil.rmtree(copy / "patch")
                with scrambled(list(SCRAMBLES)[scramble], 10 * number + repeat):
                    found = study.patch(copy, sites=["outcome", "answer"], seed=repeat)["mediation"]
                yield {
                    "organism": name,
                    "permuted": list(SCRAMBLES)[scramble],
                    **{key: found[key] for key in ("subspace", "random", "margin", "p")},
                    "verdict": study.Run.open(copy).claims().verdict["causally_used"],
                }


def untrained(home: Path) -> Rows:
    """Of an organism's size. The first have a real tokenizer and the standard prompt. In the
    game of two buttons, any network holds most of h."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 3}
    for seed in range(24):
        if seed < 4:
            torch.manual_seed(seed)
            config = LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=4, **sizes)
            model, options = LlamaForCausalLM(config), {"tokenizer": tokenizer}
        else:
            small = newborn(load_task("buttons", TWO_BUTTONS, ORGANISM_PROMPT), seed=seed + 2**63)
            model = small.model
            options = {"tokenizer": small.tokenizer, "prompt": ORGANISM_PROMPT, "game": TWO_BUTTONS}
        folder = home / "runs" / f"untrained {seed}"
        study.play(model, folder, seed=seed, sites=["answer"], attention=False, **options)
        study.controls(folder, only=["untrained"], model=model, tokenizer=options["tokenizer"])
        [best] = study.probe(folder, targets=["h"])["best"]
        verdicts = study.Run.open(folder).claims().verdict
        yield {
            "buttons": 4 if seed < 4 else 2,
            **{key: best[key] for key in ("r2", "untrained")},
            "passed": list(verdicts.index[verdicts == "pass"]),
        }


def main() -> None:
    parts = {part.__name__: part for part in (planted, hostile, permuted, untrained)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--keep", type=Path, help="a folder for the models and runs, to go on from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            table = pd.DataFrame(parts[name](options.keep or Path(scratch)))
            print(table.round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
