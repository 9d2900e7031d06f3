"""The table of families and features in docs/models.md. Run this file to print it afresh."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import Add, Block, Query

FAMILIES = [*tiny.ON_THE_TREE, *tiny.ON_THE_PLAIN_PATH]
TEXT = np.random.default_rng(0).integers(3, tiny.VOCABULARY, 40)
TEXTS = [TEXT, np.append(TEXT[:15], TEXT[:9]), TEXT[:3]]


def activations_and_logits(engine, model):
    everything = range(tiny.VOCABULARY)
    for text, ours in zip(TEXTS, engine.read([Query(x, everything) for x in TEXTS]), strict=True):
        resid, logprobs, _ = plain_pass(model, text)
        yield from (distance(ours.resid, resid[:, -1]), distance(ours.logprobs, logprobs[-1]))


def attention_sums(engine, model):
    ours = engine.attention_received(TEXT)
    yield distance(ours, torch.stack(plain_pass(model, TEXT)[2]).sum(2))


def hook_points(engine, model):
    [ours] = engine.read([Query(TEXT)], hooks=["attn_out", "mlp_out", "z"])
    resid = plain_pass(model, TEXT)[0][:, -1]
    yield distance(resid[0] + ours.points["attn_out"][1] + ours.points["mlp_out"][1], resid[1])


def edits(engine, model):
    def add(_block, _inputs, output):
        (output[0] if isinstance(output, tuple) else output)[0, -2] += vector

    vector = torch.linspace(-3, 3, 32)
    [ours] = engine.read([Query(TEXT)], edits=[Add(layer=0, at=-2, vector=vector)])
    with hooks.load(model, engine.tokenizer).network.blocks[0].register_forward_hook(add):
        yield distance(ours.resid, plain_pass(model, TEXT)[0][:, -1])


def knockouts(engine, model):
    """Hiding a key in the first layer of attention renormalises that row, and nothing else."""
    block = Block(layer=engine.attention_layers[:1] or 0, at=-1, keys=[38])
    [ours] = engine.read([Query(TEXT, spans=np.arange(40), edits=[block])], n_spans=40)
    row = plain_pass(model, TEXT)[2][0][:, -1]
    yield distance(ours.attention.received[0], row * (torch.arange(40) != 38) / (1 - row[:, 38:39]))


def generation(engine, model):
    limits = [12, 20, 5]
    written = engine.generate(TEXTS, max_tokens=limits, capture=True)
    for text, limit, ours in zip(TEXTS, limits, written, strict=True):
        ids = torch.as_tensor(text)[None]
        options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "use_cache": True}
        theirs = model.generate(ids, max_new_tokens=limit, **options)[0]
        assert ours.tokens == theirs[len(text) :].tolist()
        resid = plain_pass(model, theirs[:-1])[0][:, len(text) - 1 :]
        yield distance(ours.points["resid_post"], resid.transpose(0, 1))


FEATURES = [activations_and_logits, attention_sums, hook_points, edits, knockouts, generation]


def row(family, folder):
    engine, model = hooks.load(tiny.saved(folder, family), dtype="float32"), tiny.model(family)
    cells = []
    for feature in FEATURES:
        try:
            assert max(feature(engine, model)) < 1e-4, feature.__name__
            cells.append("✓")
        except ValueError:
            cells.append("refused")
    if 0 < len(engine.attention_layers) < 2:
        cells[1] += " in its layers"
    return (
        f"| `{family}` | {'plain' if engine.plain_reason(60) else 'tree'} | {' | '.join(cells)} |"
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_the_docs_say_what_each_family_can_do(family, tmp_path):
    page = Path(__file__).parents[2] / "docs" / "models.md"
    assert row(family, tmp_path) in page.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    titles = ["Family", "Path", *(x.__name__.replace("_", " ").capitalize() for x in FEATURES)]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for name in FAMILIES:
        with TemporaryDirectory() as scratch:
            print(row(name, scratch))
