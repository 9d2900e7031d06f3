"""Does `run` get a planted leak back, and nothing from networks that were never trained?

python benchmarks/organisms.py [--betas -0.3 0.7] [--untrained 8]
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from beliefprobe import study
from beliefprobe.experiments.kernels import predicted_effects
from beliefprobe.study.probing import headline
from beliefprobe.tasks import Agent, Game

GATING = ("shuffled", "last_observation", "own_choices", "last_and_own", "untrained")


def planted(beta: float, seed: int, scratch: Path) -> dict[str, object]:
    start = time.perf_counter()
    organism = study.organism(scratch / "model", beta=beta, seed=seed)
    seconds = time.perf_counter() - start
    result = study.run(organism["model"], scratch / "run")
    best, kernel = headline(study.Run.open(result["run"])), result["kernel"]
    lags = pd.DataFrame(kernel["behavioural"]["lags"])
    truth = predicted_effects(Agent(**organism["agent"]), Game(), lags.lag)
    return {
        "β": beta,
        "seconds": seconds,
        "fidelity": organism["fidelity"],
        "fitted": result["ladder"]["beta_identified"]["value"],
        "kernel's leak": kernel["behavioural"]["leak"],
        "kernel's worst miss": (lags.value - truth).abs().max() / truth.max(),
        "R²": best["r2"],
        "least gain's low": min(best[f"gain_{name}_low"] for name in GATING),
        "code": kernel["encoded"]["code"],
        "encoded leak": kernel["encoded"]["leak"],
        "calibration": result["patch"]["calibration"]["slope"],
        **{key: result["patch"]["mediation"][key] for key in ("site", "layer", "lead")},
        "not passed": [name for name, verdict in result["claims"].items() if verdict != "pass"],
    }


def untrained(seed: int, scratch: Path) -> dict[str, object]:
    """Of an organism's size, with a real tokenizer and the standard prompt."""
    tokenizer, sizes = (
        AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
        {"hidden_size": 64, "intermediate_size": 128},
    )
    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=3, num_attention_heads=4, **sizes
    )
    result = study.run(LlamaForCausalLM(config), scratch, tokenizer=tokenizer, seed=seed, flips=1)
    best = headline(study.Run.open(scratch))
    passed = [name for name, verdict in result["claims"].items() if verdict == "pass"]
    return {
        "seed": seed,
        "R²": best["r2"],
        "over untrained": best["gain_untrained"],
        "passed": passed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--betas", type=float, nargs="*", default=[-0.3, -0.15, 0, 0.1, 0.45, 0.7])
    parser.add_argument("--untrained", type=int, default=8)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [planted(x, i + 1, Path(scratch, f"o{i}")) for i, x in enumerate(options.betas)]
        print(pd.DataFrame(rows).round(4).to_string(index=False), flush=True)
        rows = [untrained(seed, Path(scratch, f"u{seed}")) for seed in range(options.untrained)]
        print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
