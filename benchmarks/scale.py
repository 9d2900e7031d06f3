"""Time and peak memory at the usual games and at ten times as many, under a cap on memory.

python benchmarks/scale.py [--games 200 2000] [--cap-gb 1]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from math import inf
from pathlib import Path

import psutil


def save_model(folder: Path, layers: int, d_model: int) -> None:
    """Random weights, and a tokenizer with few tokens to a round: much to store, little to run."""
    from transformers import LlamaForCausalLM

    from beliefprobe.experiments.organism import newborn
    from beliefprobe.tasks.catalogue import load_task

    small = newborn(load_task("buttons", prompt="terse"), seed=0)
    config = small.model.config
    config.update({"num_hidden_layers": layers, "hidden_size": d_model})
    LlamaForCausalLM(config).save_pretrained(folder)
    small.tokenizer.save_pretrained(folder)


def measured(words: list[object], cap: float) -> tuple[float, float]:
    """Seconds, and peak resident GB. As under a scheduler, going over the cap kills the process."""
    command, start = [sys.executable, "-m", "beliefprobe.study", *map(str, words)], time.monotonic()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if process.memory_info().rss > cap:
            process.kill()
        time.sleep(0.02)
    _, status, usage = ended
    if status or usage.ru_maxrss * 1024 > cap:
        raise SystemExit(f"{words[0]} failed, at {usage.ru_maxrss * 1024 / 1e9:.2f} GB.")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--d-model", type=int, default=512)
    parser.add_argument("--cap-gb", type=float, default=1, help="For the analyses.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1) as apart:  # A child's peak starts at its parent's size.
            model = Path(scratch, "model")
            apart.submit(save_model, model, options.layers, options.d_model).result()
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
                    "terse",
                    "--dtype",
                    "float32",
                ],
                ["fit", run],
                ["probe", run],
                ["privilege", run],
                ["report", run, "--no-open"],
            ]
            for words in steps:
                seconds, peak = measured(words, inf if words[0] == "play" else options.cap_gb * 1e9)
                print(f"{games} games, {words[0]}: {seconds:.1f} s, {peak:.2f} GB", flush=True)
            size = sum(path.stat().st_size for path in run.glob("shards/*/*"))
            print(f"{games} games take {size / 1e9:.2f} GB of disk.")


if __name__ == "__main__":
    main()
