"""Time and peak memory at the usual games and at ten times as many, under a cap on memory.

python benchmarks/scale.py [--games 200 2000] [--cap-gb 1.5]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from transformers import LlamaForCausalLM

from beliefprobe.experiments.organism import PROMPT, Organism
from beliefprobe.tasks import Agent, Game


def save_model(folder: Path, layers: int, d_model: int) -> None:
    """Random weights, and a tokenizer with few tokens to a round: much to store, little to run."""
    small = Organism(Agent(0, 1, 1), Game(), seed=0)
    config = small.model.config
    config.update({"num_hidden_layers": layers, "hidden_size": d_model})
    LlamaForCausalLM(config).save_pretrained(folder)
    small.tokenizer.save_pretrained(folder)


def measured(words: list[object], cap: int) -> tuple[float, float]:
    """Seconds, and peak resident GB. The process cannot allocate more than the cap."""
    command, start = [sys.executable, "-m", "beliefprobe.study", *map(str, words)], time.monotonic()
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words[0]} failed.")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--d-model", type=int, default=512)
    parser.add_argument("--cap-gb", type=float, default=1.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        save_model(model := Path(scratch, "model"), options.layers, options.d_model)
        for games in options.games:
            run = Path(scratch, str(games))
            steps = [
                [
                    "play",
                    model,
                    "--out",
                    run,
                    "--games",
                    games,
                    "--prompt",
                    PROMPT,
                    "--dtype",
                    "float32",
                ],
                ["fit", run],
                ["probe", run],
                ["privilege", run],
                ["report", run, "--no-open"],
            ]
            for words in steps:
                seconds, peak = measured(words, int(options.cap_gb * 1e9))
                print(f"{games} games, {words[0]}: {seconds:.1f} s, {peak:.2f} GB", flush=True)
            size = sum(path.stat().st_size for path in run.glob("shards/*/*"))
            print(f"{games} games take {size / 1e9:.2f} GB of disk.")


if __name__ == "__main__":
    main()
