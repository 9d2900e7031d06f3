"""Time every path beside its peers, and every command through both interfaces.

python benchmarks/speed                          # everything
python benchmarks/speed play patch --sizes small --models HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import os
import platform
from importlib import import_module
from itertools import product

import torch
from timed_models import SHAPES, SMOL, TimedModel
from timing import HEADER

from beliefprobe.hooks.devices import pick_device
from beliefprobe.hooks.precision import name_of, usual_dtype

WITH_MODEL = (
    "play",
    "watch",
    "generate",
    "patch",
    "circuit",
    "logprobs",
    "positions",
    "attention",
    "teach",
)
WITHOUT = ("sweep", "fit", "switching")
MODELS = f"hub names, folders, or of {', '.join(SHAPES)}"
SIZES = ("small", "large")


def main() -> None:
    every = (*WITH_MODEL, *WITHOUT, "commands")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", default=every, help=f"of {', '.join(every)}")
    parser.add_argument("--models", nargs="+", default=["neox", "olmo2"], help=MODELS)
    parser.add_argument("--tokenizer", default=SMOL, help="a name or a folder, for random weights")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", help="of ours and the peers; by default bfloat16, if it is fast")
    options = parser.parse_args()
    if unknown := set(options.paths) - set(every):
        parser.error(f"there is no path {min(unknown)}")
    device = pick_device(options.device)
    dtype = options.dtype or name_of(usual_dtype(device))
    print(f"{hardware(device)}; torch {torch.__version__}; models in {dtype}\n\n{HEADER}")

    def show(paths: tuple[str, ...], label: str, given: object, repeats: int) -> None:
        for path, size in product((x for x in paths if x in options.paths), options.sizes):
            for case in import_module(path).cases(given, large=size == "large"):
                case.run(repeats)
                print(case.row(label), flush=True)

    for name in options.models:
        timed = TimedModel(name, options.device, dtype, options.tokenizer)
        show(WITH_MODEL, name, timed, options.repeats)
        show(("commands",), f"{name}, cut down", timed, 1)
    show(WITHOUT, "", device, options.repeats)
    show(("commands",), "", None, 1)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{os.cpu_count()} {platform.machine()} cores"


if __name__ == "__main__":
    main()
