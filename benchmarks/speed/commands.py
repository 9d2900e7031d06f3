"""Every command, as its Python function and from the shell. They have no peers as wholes.

A model is cut down to four narrow layers, so that the times are ours and not its products'.
Each command picks its own device and dtype, as it would for a user.
"""

import copy
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from timed_models import TimedModel
from timing import OURS, Case, Cost, Way
from transformers import AutoTokenizer

from beliefprobe import study
from beliefprobe.tasks.items import load_items

Call = tuple[str, list[str], dict[str, Any]]  # the command, its arguments and its options
# A child's peak starts at its parent's size, so a small process stands in between.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3])
"""


def with_model(scale: int) -> Iterator[Call]:
    model, games, few = "../model", {"games": 15 * scale}, {"games": 10 * scale}
    yield "check", [model], {}
    yield "run", [model], {"out": "whole", **games}
    yield "play", [model], {"out": "base", **games}
    for name in ("controls", "probe", "kernel", "privilege"):
        yield name, ["base"], {}
    for name in ("lens", "geometry"):
        yield name, ["base"], {}
    yield "transfer", ["base"], {"across": "layers"}
    yield "patch", ["base"], {"pairs": 5 * scale}
    yield "circuit", ["base"], {"pairs": 5 * scale, **few}
    yield "contest", ["base"], {"latents": ["h", "leak=0.5"]}
    for name in ("steer", "erase", "knockout"):
        yield name, ["base"], few | ({"round": 1} if name == "knockout" else {})
    yield "report", ["base"], {}
    yield "play", [model], {"out": "steps", **games, "reasoning": "steps", "budget": 4}
    yield "trace", ["steps"], {}
    yield "compare", ["base", "steps"], {}
    course = {"beta": 0.3, "steps": 5 * scale, "checkpoints": 1}
    yield "organism", [], {"out": "taught", "base": model, **course}
    yield "series", ["taught"], {"games": 40 * scale}
    yield "anchor", [model], {"out": "anchor", "items": "../items.csv"}
    yield "order", [model], {"out": "order", **few}
    yield "sweep", ["../study.toml"], {"out": "sweep"}


def without_model(scale: int) -> Iterator[Call]:
    yield "agents", [], {}
    yield "optimal", [], {}
    yield "simulate", [], {"agent": "Humans", "out": "games.csv", "games": 350 * scale}
    yield "fit", ["games.csv"], {}
    yield "switching", ["games.csv"], {}
    yield "recover", [], {"games": 50 * scale, "repeats": 1}
    yield "organism", [], {"out": "organism", "beta": 0.3, "steps": 25 * scale}
    yield "ppo", [], {"out": "policy.safetensors", "steps": 5000 * scale}


def cases(timed: TimedModel | None, *, large: bool) -> Iterator[Case]:
    scale = 4 if large else 1
    with tempfile.TemporaryDirectory() as scratch:
        python, shell = (Path(scratch, name) for name in ("python", "shell"))
        python.mkdir()
        shell.mkdir()
        if timed:
            _prepare(timed, Path(scratch), scale)
        elif not large:
            yield Case("`--help`", "", {OURS: Way(partial(_shell, shell, ["--help"]))})
        for call in (with_model if timed else without_model)(scale):
            name, _, options = call
            ways = {
                OURS: Way(partial(_python, python, call)),
                "as a command": Way(partial(_shell, shell, words(call))),
            }
            label = f"`{name} --reasoning`" if "reasoning" in options else f"`{name}`"
            yield Case(label, "large" if large else "small", ways)


def words(call: Call) -> list[str]:
    name, arguments, options = call
    flags = [
        f"--{key.replace('base', 'from')}={value}"
        for key, value in options.items()
        if key != "latents"
    ]
    latents = [f"--latent={latent}" for latent in options.get("latents", ())]
    return [name, *arguments, *flags, *latents, "--json"]


def _prepare(timed: TimedModel, folder: Path, scale: int) -> None:
    config = copy.deepcopy(timed.engine.model.config)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "head_dim": 16}
    config.update(sizes | {"num_attention_heads": 4, "num_key_value_heads": 4, "layer_types": None})
    torch.manual_seed(0)
    type(timed.engine.model)(type(config)(**config.to_dict())).save_pretrained(folder / "model")
    # Reasoning needs this tokenizer's chat template.
    AutoTokenizer.from_pretrained(timed.tokenizer).save_pretrained(folder / "model")
    items = pd.DataFrame(item.model_dump() for item in load_items()[:scale])
    items.to_csv(folder / "items.csv", index=False)
    grid = f'models = ["{folder}/model"]\nexperiments = ["play"]\nseeds = [0, 1]\n'
    (folder / "study.toml").write_text(f"{grid}[play]\ngames = {5 * scale}\n")


def _python(folder: Path, call: Call) -> None:
    name, arguments, options = call
    if "budget" in (options := dict(options)):
        options["reasoning"] = {"mode": options["reasoning"], "budget": options.pop("budget")}
    with chdir(folder):
        getattr(study, name)(*arguments, **options)


def _shell(folder: Path, words: list[str]) -> Cost:
    command = [sys.executable, "-c", _LAUNCH, Path(sys.executable).with_name("beliefprobe"), *words]
    return Cost(*json.loads(subprocess.check_output(command, cwd=folder)))
