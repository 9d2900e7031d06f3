"""A case's ways take turns, so that a machine whose speed drifts treats them all alike."""

import ctypes
import gc
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

OURS = "beliefprobe"
HEADER = (
    "| Path | Model | Input | Ours, s | MB | Each other way: its time ÷ ours (MB) |\n" + "|---" * 6
) + "|"


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None


@dataclass
class Way:
    """Work that returns a `Cost` has timed itself. `check` is given what the first run returns."""

    work: Callable[[], Any]
    check: Callable[[Any], None] = lambda _: None
    share: float = 1  # of the input that a slow peer is given; its time is scaled up
    once: bool = False


@dataclass
class Case:
    path: str
    input: str
    ways: dict[str, Way]
    costs: dict[str, list[Cost]] = field(default_factory=dict)

    def run(self, repeats: int) -> None:
        for repeat in range(repeats):
            for name, way in self.ways.items():
                if (way.once or way.share < 1) and repeat != (repeats - 1) // 2:
                    continue
                (seconds, megabytes), result = measure(way.work)
                if name not in self.costs:
                    way.check(result)
                self.costs.setdefault(name, []).append(Cost(seconds / way.share, megabytes))
                say(f"{self.path}, {name}: {seconds / way.share:.3g} s")

    def row(self, model: str) -> str:
        times = {name: [x.seconds for x in costs] for name, costs in self.costs.items()}
        peaks = {name: max(x.megabytes for x in costs) for name, costs in self.costs.items()}
        ours = statistics.median(own := times.pop(OURS))
        spread = f" ({min(own):.3g}–{max(own):.3g})" if len(own) > 1 else ""
        others = "; ".join(
            f"{name} **{statistics.median(x) / ours:.3g}** ({peaks[name]:,.0f})"
            for name, x in times.items()
        )
        cells = self.path, model, self.input, f"{ours:.3g}{spread}", f"{peaks[OURS]:,.0f}", others
        return f"| {' | '.join(cells)} |"


def measure(work: Callable[[], Any]) -> tuple[Cost, Any]:
    """Memory is the peak above what was held before: on the GPU if that is in use. Needs Linux."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # Or the work would hide in memory freed earlier.
    Path("/proc/self/clear_refs").write_text("5")
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
    before, start = _peak(), time.perf_counter()
    result = work()
    above, seconds = _peak() - before, time.perf_counter() - start
    own = result if isinstance(result, Cost) else Cost(seconds)
    return Cost(own.seconds, own.megabytes or above), result


def _peak() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        return torch.cuda.max_memory_allocated() / 1e6
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def fastest(name: str, work: Callable[..., object], option: str, values: tuple[Any, ...]) -> Any:
    """The value of a peer's option at which it runs best."""
    times = {}
    for value in values:
        with suppress(torch.OutOfMemoryError):
            times[value] = measure(partial(work, **{option: value}))[0].seconds
    say(f"tuning {name}, {option}: { ({k: round(t, 2) for k, t in times.items()}) }")
    return min(times, key=times.__getitem__)


def say(text: str) -> None:
    print(f"  {text}", file=sys.stderr)
