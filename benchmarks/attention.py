"""Attention sums of a long text, beside a plain forward pass and TransformerLens.

Each way's memory is measured in a process of its own: the peak of the whole process, and how far
that lies above the loaded model.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peers import Lens
from play import SMOL
from timing import hardware, interleave, show

from beliefprobe import hooks

WAYS = ("beliefprobe", "all forms", "forward pass", "TL")


def way(name: str, engine: hooks.Engine, length: int) -> Callable[[], object]:
    ids = np.random.default_rng(0).integers(100, 10_000, length)
    tokens = torch.as_tensor(ids, device=engine.device)[None]
    if name == "forward pass":
        return torch.inference_mode()(partial(engine.model, tokens, logits_to_keep=1))
    if name == "TL":
        return partial(lens_sums, Lens(engine.model, []).bridge.eval(), tokens)
    if name == "all forms":
        return partial(engine.attention_profile, ids)
    return partial(engine.attention_received, ids)


@torch.inference_mode()
def lens_sums(bridge, tokens: torch.Tensor) -> np.ndarray:
    sums = []

    def reduce(pattern: torch.Tensor, hook: object) -> None:
        sums.append(pattern[0].sum(1, dtype=torch.float32))

    names = [(f"blocks.{i}.attn.hook_pattern", reduce) for i in range(bridge.cfg.n_layers)]
    bridge.run_with_hooks(tokens, fwd_hooks=names, return_type=None, logits_to_keep=1)
    return torch.stack(sums).cpu().numpy()


def memory(work: Callable[[], object], device: torch.device) -> tuple[float, float]:
    """Megabytes before the work, and at its peak. On a CPU this needs Linux."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return before / 1e6, torch.cuda.max_memory_allocated() / 1e6

    def peak() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3

    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of loading.
    before = peak()
    work()
    return before, peak()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--lens", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--memory-of", choices=WAYS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    engine = hooks.load(options.model, device=options.device, dtype=options.dtype)
    if options.memory_of:
        before, peak = memory(way(options.memory_of, engine, options.length), engine.device)
        print(f"| {options.memory_of} | {options.length} | {peak:.0f} | {peak - before:.0f} |")
        return

    names = WAYS if options.lens else WAYS[:-1]
    if options.lens:
        ours, theirs = (way(name, engine, 300)() for name in ("beliefprobe", "TL"))
        apart = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        assert apart < (1e-4 if engine.dtype == "float32" else 0.05), apart
    ways = {name: way(name, engine, options.length) for name in names}
    times = interleave(ways, options.repeats, once=("TL",))
    print(f"\n{options.model}, {engine.dtype}, {hardware(engine.device)}\n")
    show(times)
    print("\n| Way | Tokens | Peak MB | Above the model |\n|---|---|---|---|", flush=True)
    scaled = [("beliefprobe", options.length // 2), ("beliefprobe", options.length * 2)]
    for name, length in [*((name, options.length) for name in WAYS[:-1]), *scaled]:
        if length <= (engine.network.context_length or length):
            again = [sys.executable, *sys.argv, "--memory-of", name, "--length", str(length)]
            subprocess.run(again, check=True)


if __name__ == "__main__":
    main()
