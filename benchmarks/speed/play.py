"""Play with every layer kept, beside its peers on the same tokens; then opening and probing it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from peers import Lens, Nnsight, Reads, Transformers, turns_of
from timed_models import TimedModel
from timing import OURS, Case, Cost, Way, fastest, measure
from transformers import Conv1D

from beliefprobe import hooks, study
from beliefprobe.hooks.checks.tolerance import TOLERANCE


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    engine, count = timed.engine, ((12, 48) if timed.on_cpu else (140, 1400))[large]
    for forks in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            options = {"games": count, "forks": forks}
            first = timed.in_folder(study.play, folder, **options)
            ours = partial(_play, timed, **options)
            ways = {OURS: Way(ours), **_peers(timed, study.Run.open(folder))}
            ways["products alone"] = Way(partial(Products(engine).cost, first["tokens"]))
            yield Case("Play" if forks else "Play, no forks", f"{count:,} games", ways)
            if forks and large:
                opening = Way(lambda folder=folder: study.Run.open(folder).activations("answer", 0))
                yield Case("Open a run, read a layer", f"{count:,} games", {OURS: opening})
                study.fit(folder)
                probing = Way(partial(study.probe, folder), once=True)
                yield Case("Probe all layers and sites", f"{count:,} games", {OURS: probing})


def _play(timed: TimedModel, **options: object) -> Cost:
    """`play` times itself, from after the model's checks to its last write."""
    return Cost(timed.in_new_folder(study.play, **options)["seconds"])


def _peers(timed: TimedModel, run: study.Run) -> dict[str, Way]:
    games, letters = turns_of(run), run.manifest.subject.answer_tokens
    check, sizes = partial(verify, run), (8, 16, 48) if timed.on_cpu else (32, 64, 128)
    sizes = sizes if len(games) > sizes[1] else (len(games) // 2, len(games))
    ordered = sorted(games, key=lambda game: len(games[game]))
    few = {game: games[game] for game in ordered[: sizes[0] // 2]}

    plain = Transformers(timed.twin(), letters)
    kernel = fastest("HF", partial(plain.play, few, size=len(few)), "attention", ("sdpa", "eager"))
    size = fastest("HF", partial(plain.play, games, attention=kernel), "size", sizes)
    best = {"attention": kernel, "size": size}

    # TransformerLens shares nothing between games. It gets a batch of middling ones, and its time
    # is scaled by the tokens that it reads.
    lens, middle = Lens(timed.twin(), letters), (len(games) - len(few)) // 2
    some = {game: games[game] for game in ordered[middle : middle + len(few)]}
    tokens = [sum(len(x.tokens) for turns in g.values() for x in turns) for g in (some, games)]
    size = fastest("TL", partial(lens.play, few), "size", (len(few) // 2, len(few)))
    traced = Nnsight(timed.twin(), letters)
    traced.play(dict(list(few.items())[:1]), **best)  # Its first trace is slow.
    return {
        "HF expert": Way(partial(plain.play, games, **best), check),
        "nnsight": Way(partial(traced.play, games, **best), check, once=True),
        "TL": Way(partial(lens.play, some, size=size), check, share=tokens[0] / tokens[1]),
    }


def verify(run: study.Run, reads: Reads) -> None:
    """A peer that reads something else is no peer."""
    depth = run.manifest.subject.layers
    for site, layer in product(("decision", "outcome", "answer"), (depth // 2, depth - 1)):
        stored = torch.from_numpy(run.activations(site, layer))
        keys = [
            (site, game, round) for game, round, _ in run.readouts(site).itertuples(index=False)
        ]
        played = {game for _, game, _ in reads}
        rows = [row for row, key in enumerate(keys) if key[1] in played]
        theirs = torch.stack([reads[keys[row]][layer] for row in rows])
        error = ((theirs - stored[rows]).norm(dim=1) / stored[rows].norm(dim=1)).max()
        if not error < TOLERANCE[theirs.dtype]:
            raise SystemExit(f"A peer differs from beliefprobe at {site} by {error:.2g}.")


class Products:
    """The blocks' weight products and nothing else, at the pack size that suits them best."""

    def __init__(self, engine: hooks.Engine) -> None:
        kinds = torch.nn.Linear | Conv1D
        self._layers = [m for m in engine.network.blocks.modules() if isinstance(m, kinds)]
        sizes = (256, 512, 1024, 2048) if engine.device.type == "cpu" else (4096, 8192, 16384)
        self._size = min(sizes, key=lambda n: min(self._seconds(n, 1) for _ in range(2)) / n)

    def cost(self, tokens: int) -> Cost:
        packs = 16 if self._layers[0].weight.is_cuda else 4096 // self._size
        return Cost(self._seconds(self._size, packs) * tokens / (packs * self._size))

    @torch.inference_mode()
    def _seconds(self, size: int, packs: int) -> float:
        widths = [m.nx if isinstance(m, Conv1D) else m.in_features for m in self._layers]
        inputs = {n: self._layers[0].weight.new_empty(size, n).normal_() for n in set(widths)}

        def multiply() -> None:
            for layer, width in list(zip(self._layers, widths, strict=True)) * packs:
                layer(inputs[width])

        return measure(multiply)[0].seconds
