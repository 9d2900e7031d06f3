"""What the benchmarks share: interleaved timing, and the name of the hardware."""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping

import torch


def seconds(work: Callable[[], object]) -> float:
    _wait_for_device()
    start = time.perf_counter()
    work()
    _wait_for_device()
    return time.perf_counter() - start


def interleave(
    ways: Mapping[str, Callable[[], object]], repeats: int, *, once: tuple[str, ...] = ()
) -> dict[str, list[float]]:
    """Take turns, so that a machine whose speed drifts treats every way alike."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for repeat in range(repeats):
        for name, work in ways.items():
            if name not in once or repeat == repeats // 2:
                times[name].append(seconds(work))
                print(f"  {name}: {times[name][-1]:.2f} s", file=sys.stderr)
    return times


def show(times: Mapping[str, list[float]]) -> None:
    ours = statistics.median(times["beliefprobe"])
    print("| Way | Median seconds | Range | Time ÷ ours |\n|---|---|---|---|")
    for name, values in times.items():
        median, spread = statistics.median(values), f"{min(values):.3g}–{max(values):.3g}"
        print(f"| {name} | {median:.3g} | {spread} | {median / ours:.2f} |")


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type}, {os.cpu_count()} {platform.machine()} cores"


def _wait_for_device() -> None:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
