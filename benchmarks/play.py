"""Time play beside its peers, on the same tokens and dtype.

python benchmarks/play.py
python benchmarks/play.py --model llama-8b --games 280    # random weights, for a GPU
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from peers import Games, Lens, Reads, Transformers, turns_of
from timing import hardware, interleave, seconds, show
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from transformers.pytorch_utils import Conv1D

from beliefprobe import hooks, study
from beliefprobe.hooks.devices import pick_device, pick_dtype
from beliefprobe.hooks.selfcheck import TOLERANCE

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL, help="a name, a folder, or llama-8b")
    parser.add_argument("--tokenizer", default=SMOL, help="a name or a folder, for llama-8b")
    parser.add_argument("--layers", type=int, default=32, help="for llama-8b")
    parser.add_argument("--games", type=int, default=56)
    parser.add_argument("--forks", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--lens", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(load(options), options, Path(scratch))


def load(options: argparse.Namespace) -> hooks.Engine:
    if options.model != "llama-8b":
        return hooks.load(options.model, device=options.device, dtype=options.dtype)
    config = LlamaConfig(**LLAMA_8B, num_hidden_layers=options.layers)
    with pick_device(options.device) as device:
        model = AutoModelForCausalLM.from_config(config, dtype=pick_dtype(options.dtype, device))
    return hooks.load(model.eval(), AutoTokenizer.from_pretrained(options.tokenizer))


def compare(engine: hooks.Engine, options: argparse.Namespace, scratch: Path) -> None:
    played: list[dict[str, Any]] = []
    folders = (scratch / str(i) for i in count())

    def ours() -> None:
        settings = {"games": options.games, "forks": options.forks, "seed": options.seed}
        played.append(
            study.play(engine.model, next(folders), tokenizer=engine.tokenizer, **settings)
        )

    ours()
    run = study.Run.open(played.pop()["run"])
    games, letters = turns_of(run), run.manifest.subject.answer_tokens
    plain = Transformers(engine.model, engine.network.blocks, letters)
    sizes = (4, 8, 16, 32) if engine.device.type == "cpu" else (32, 64, 128)
    ways: dict[str, Callable[[], object]] = {"beliefprobe": ours}
    for name, expert in {"HF expert": True, "HF": False}.items():
        play = partial(plain.play, games, expert=expert)
        attention = fastest(name, partial(play, size=sizes[1]), "attention", ("sdpa", "eager"))
        size = fastest(name, partial(play, attention=attention), "size", sizes)
        ways[name] = partial(play, attention=attention, size=size)
        verify(name, ways[name](), run)
    if options.lens:
        lens = Lens(engine.model, letters)
        few: Games = dict(sorted(games.items(), key=lambda item: len(item[1]))[: sizes[1]])
        verify("TL", lens.play(few, size=sizes[0]), run)
        size = fastest("TL", partial(lens.play, few), "size", (sizes[0] // 2, *sizes[:2]))
        ways["TL"] = partial(lens.play, games, size=size)
    tokens = sum(len(turns[-1].tokens) for turns in games.values())
    ways["matrix products alone"] = products = Products(engine)

    times = interleave(ways, options.repeats, once=("TL",))
    # `play` times itself from after the model's check to the last write.
    times["beliefprobe"], computed = [x["seconds"] for x in played], played[0]["tokens"]
    times["matrix products alone"] = [
        t * computed / products.tokens for t in times["matrix products alone"]
    ]
    ours_seconds = statistics.median(times["beliefprobe"])
    print(f"\n{options.model}, {engine.dtype}, {hardware(engine.device)}, forks: {options.forks}")
    print(f"{options.games} games of {tokens / options.games:.0f} tokens; {computed:,} computed")
    print(f"{options.games / ours_seconds:.2f} games/s, {computed / ours_seconds:,.0f} tokens/s\n")
    show(times)


def fastest(name: str, play: Callable[..., object], option: str, values: tuple[Any, ...]) -> Any:
    times = {value: seconds(partial(play, **{option: value})) for value in values}
    print(
        f"  tuning {name}, {option}:", {k: round(t, 2) for k, t in times.items()}, file=sys.stderr
    )
    return min(times, key=times.__getitem__)


def verify(name: str, reads: Reads, run: study.Run) -> None:
    """A peer that reads something else is no peer."""
    layer = run.manifest.subject.layers // 2
    for site in ("decision", "outcome", "answer"):
        stored = torch.from_numpy(run.activations(site, layer))
        keys = [
            (site, game, round) for game, round, _ in run.readouts(site).itertuples(index=False)
        ]
        played = {game for _, game, _ in reads}
        rows = [row for row, key in enumerate(keys) if key[1] in played]
        theirs = torch.stack([reads[keys[row]][layer] for row in rows])
        error = ((theirs - stored[rows]).norm(dim=1) / stored[rows].norm(dim=1)).max()
        if not error < TOLERANCE[theirs.dtype]:
            raise SystemExit(f"{name} differs from beliefprobe at {site} by {error:.2g}.")


class Products:
    """The blocks' weight products and nothing else, at the pack size that suits them best."""

    def __init__(self, engine: hooks.Engine) -> None:
        kinds = torch.nn.Linear | Conv1D
        self._layers = [m for m in engine.network.blocks.modules() if isinstance(m, kinds)]
        sizes = (256, 512, 1024, 2048) if engine.device.type == "cpu" else (4096, 8192, 16384)
        self._size = min(sizes, key=lambda n: min(self._seconds(n) for _ in range(3)) / n)
        self.tokens = 16 * self._size

    def __call__(self) -> None:
        self._multiply(self._size, times=16)

    def _seconds(self, size: int) -> float:
        return seconds(lambda: self._multiply(size, times=1))

    @torch.inference_mode()
    def _multiply(self, size: int, *, times: int) -> None:
        widths = [m.nx if isinstance(m, Conv1D) else m.in_features for m in self._layers]
        weight = self._layers[0].weight
        inputs = {n: weight.new_empty(size, n).normal_() for n in set(widths)}
        for _ in range(times):
            for layer, width in zip(self._layers, widths, strict=True):
                layer(inputs[width])


if __name__ == "__main__":
    main()
