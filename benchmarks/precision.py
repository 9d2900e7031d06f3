"""How far are a real model's results from float32's, in the default precision and in others?

python benchmarks/precision.py OUT [--models NAME ...] [--dtypes auto bfloat16]

Each model plays in float32, and then replays those games in each other precision. The runs stay in
OUT, so the same command goes on where it stopped.
"""

import argparse
import gc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from beliefprobe import hooks, study
from beliefprobe.experiments.play import Player
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.prompts import DEFAULT_PROMPT
from beliefprobe.tasks.buttons.task import Buttons

SIZES = {  # games, and their most rounds
    "distilbert/distilgpt2": (100, 8),
    "openai-community/gpt2": (100, 8),
    "EleutherAI/pythia-160m": (100, 8),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (200, 15),
    "HuggingFaceTB/SmolLM2-360M-Instruct": (80, 6),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": (40, 4),
    "HuggingFaceTB/SmolLM3-3B": (30, 4),
}
HEADER = (
    "| Model | Games, most rounds | Precision | In the trial | Error of a probability "
    "| R² in float32 | Change of R² | Largest change at any site |\n" + "|---" * 8 + "|"
)


def default(model: str, game: Game) -> tuple[str, str]:
    """What `play` chooses, and the errors of probabilities and activations that it finds."""
    task = Buttons(game, Prompt.load(DEFAULT_PROMPT))
    engine = hooks.load(model, trial=lambda x: Player(x, task, chat=None, forks=True).contrasts())
    return engine.precision, errors(engine.rounding)


def errors(tried: Mapping[str, tuple[float, float]]) -> str:
    return "; ".join(f"`{name}` {p:.1g}, {x:.2f}" for name, (p, x) in tried.items())


def played(model: str, out: Path, dtype: str, replay: study.Run | None = None) -> study.Run:
    (games, rounds), folder = SIZES.get(model, (100, 8)), out / dtype
    if not (folder.is_dir() and len(study.Run.open(folder).finished) == games):
        gc.collect()  # The model of the run before.
        options = {"games": games, "game": Game(max_rounds=rounds), "attention": False}
        study.play(model, folder, dtype=dtype, replay=replay, batch_size=16, **options)
    return study.Run.open(folder)


def probability_error(run: study.Run, exact: study.Run) -> float:
    """The largest among a choice's buttons, in the median press or answer."""
    ours, theirs = (
        np.concatenate([x.history.sample_probs, x.history.answer_probs]) for x in (run, exact)
    )
    return float(np.nanmedian(np.abs(ours - theirs).max(-1)))


def r2_by_site(run: study.Run, exact: study.Run) -> dict[str, float]:
    """At the layer that each run picks, for the h that was fitted in float32."""
    found = {}
    for site in run.sites():
        h = exact.targets(site).filter(regex="^h_").to_numpy()
        summary = study.probe(
            run, sites=[site], targets=[], own_targets={"same_h": lambda _, h=h: h}
        )
        [found[site]] = (x["r2"] for x in summary["best"] if x["site"] == site)
    return found


def rows(model: str, out: Path, dtypes: list[str], reference: str) -> Iterator[str]:
    """If the default is the reference, its row is that run again."""
    exact = played(model, out, reference)
    study.fit(exact)
    before, size = r2_by_site(exact, exact), exact.settings
    for asked in dtypes:
        gc.collect()
        dtype, tried = default(model, size.game) if asked == "auto" else (asked, "")
        run = played(model, out, dtype, exact)
        if asked != "auto":
            found = run.manifest.execution.rounding
            tried = errors({name: (x.probability, x.activations) for name, x in found.items()})
        after = before if dtype == reference else r2_by_site(run, exact)
        changes = {site: after[site] - before[site] for site in before}
        label = f"default: `{dtype}`" if asked == "auto" else f"`{dtype}`"
        yield (
            f"| {Path(model).name} | {size.games}, {size.game.max_rounds} | {label} | {tried} "
            f"| {probability_error(run, exact):.2g} | {before['answer']:z.2f} "
            f"| {changes['answer']:+z.2f} | {max(changes.values(), key=abs):+z.2f} |"
        )


def emulate_float16() -> None:
    """For a CPU without float16 kernels: as on a GPU, products sum in float32 and round once."""

    def widened(product: Callable[..., Tensor], x: Tensor, *rest: Tensor | None) -> Tensor:
        if x.dtype != torch.float16:
            return product(x, *rest)
        return product(x.float(), *(y if y is None else y.float() for y in rest)).half()

    torch.nn.functional.linear = partial(widened, torch.nn.functional.linear)
    torch.addmm = partial(widened, torch.addmm)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--models", nargs="+", default=list(SIZES))
    parser.add_argument("--dtypes", nargs="+", default=["auto", "bfloat16"])
    parser.add_argument("--reference", choices=["float32", "mixed-float32"], default="float32")
    parser.add_argument("--emulate-float16", action="store_true", help=emulate_float16.__doc__)
    options = parser.parse_args()
    if options.emulate_float16:
        emulate_float16()
    print(HEADER)
    for model in options.models:
        for row in rows(model, options.out / Path(model).name, options.dtypes, options.reference):
            print(row, flush=True)


if __name__ == "__main__":
    main()
