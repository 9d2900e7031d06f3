"""Each edit against the same edit made with TransformerLens's hooks, in float32."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from tiny import distance
from transformer_lens.model_bridge.sources import build_bridge_from_module

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import Ablate, Add, Apply, Block, ProjectOut, Query, Replace

RNG = np.random.default_rng(0)
TEXT, OTHER = RNG.integers(3, tiny.VOCABULARY, (2, 30))
CANDIDATES, AT = (5, 70, 300), [20, 7, 12]
NAMES = {
    "resid_post": "hook_resid_post",
    "attn_out": "hook_attn_out",
    "mlp_out": "hook_mlp_out",
    "z": "attn.hook_z",
}


def three_layers(family="llama"):
    types = tiny.ON_THE_TREE.get(family, {}).get("layer_types")
    layers = {"layer_types": [*types[:2], types[0]]} if types else {}
    if family == "gemma4_text":  # Its last layer must have full attention, and keys to share.
        layers = {"layer_types": [*types[:2], types[1]], "num_kv_shared_layers": 1}
    return tiny.model(family, num_hidden_layers=3, **layers)


@pytest.fixture(scope="module")
def engine():
    return hooks.load(three_layers(), tiny.tokenizer())


@pytest.fixture(scope="module")
def lens(engine):
    model = copy.deepcopy(engine.model)
    bridge = build_bridge_from_module(model, type(model).__name__, hf_config=model.config)

    @torch.no_grad()
    def run(names, hook):
        logits = bridge.run_with_hooks(
            torch.tensor(TEXT)[None], fwd_hooks=[(x, hook) for x in names]
        )
        return logits[0, -1].log_softmax(-1)[list(CANDIDATES)]

    return run


def answers(engine, *edits, text=TEXT, patching=True):
    queries = [Query(text, CANDIDATES, edits=own) for own in edits]
    return [x.logprobs for x in engine.reader(longest=200, patching=patching).read(queries)]


def changes(width):
    """Each edit's class and fields, with the same in plain torch."""
    torch.manual_seed(0)
    vector, rows, plane, other = (torch.randn(*n, width) for n in ([], [3], [2], [2]))
    basis = torch.linalg.qr(plane.T).Q
    drawn = (np.random.default_rng(4).random(3) * 2).astype(int)
    oblique = {"directions": plane, "readouts": other / width, "centre": vector}
    return [
        (Add, {"vector": vector}, lambda x: x + vector),
        (Add, {"vector": rows.numpy()}, lambda x: x + rows),
        (Replace, {"values": rows}, lambda x: rows),
        (Replace, {"values": rows, "subspace": plane}, lambda x: x + (rows - x) @ basis @ basis.T),
        (ProjectOut, {"directions": plane}, lambda x: x - x @ basis @ basis.T),
        (ProjectOut, oblique, lambda x: x - (x - vector) @ other.T @ plane / width),
        (Ablate, {}, lambda x: 0 * x),
        (Ablate, {"to": "mean", "reference": plane}, lambda x: 0 * x + plane.mean(0)),
        (Ablate, {"to": "resample", "reference": plane, "seed": 4}, lambda x: plane[drawn]),
        (Apply, {"function": torch.sin}, torch.sin),
    ]


@pytest.mark.parametrize("patching", [False, True])
@pytest.mark.parametrize("layers", [[1], [0, 1]])
@pytest.mark.parametrize(("point", "heads"), [*((x, None) for x in NAMES), ("z", [3, 1])])
def test_each_change_equals_transformer_lens(engine, lens, point, heads, layers, patching):
    cases, place = changes(16 if heads else 32), {"layer": layers, "at": AT, "heads": heads}
    edits = [[kind(hook=point, **place, **fields)] for kind, fields, _ in cases]
    clean, *ours = answers(engine, [], *edits, patching=patching)
    for (_, _, plain), edited in zip(cases, ours, strict=True):

        def hook(state, hook, plain=plain):
            at = (0, torch.tensor(AT)[:, None], torch.tensor(heads)) if heads else (0, AT)
            state[at] = plain(state[at].flatten(1)).reshape(state[at].shape)
            return state

        theirs = lens([f"blocks.{layer}.{NAMES[point]}" for layer in layers], hook)
        assert (edited - theirs).abs().max() < 2e-5 < 1e-3 < (edited - clean).abs().max()


@pytest.mark.parametrize("heads", [None, [2]])
def test_a_block_equals_transformer_lens(engine, lens, heads):
    def hook(scores, hook):
        scores[0, heads or slice(None), 15:, 4:9] = -torch.inf
        return scores

    edit = Block(layer=[1, 2], at=slice(15, None), keys=range(4, 9), heads=heads)
    clean, ours = answers(engine, [], [edit])
    theirs = lens([f"blocks.{layer}.attn.hook_attn_scores" for layer in (1, 2)], hook)
    assert (ours - theirs).abs().max() < 2e-5 < 1e-3 < (ours - clean).abs().max()


@pytest.mark.parametrize("family", [*tiny.ON_THE_TREE, "bloom", "falcon"])
def test_a_span_blocked_everywhere_has_no_say(family, device):
    engine = hooks.load(three_layers(family).to(device), tiny.tokenizer())
    changed = np.concatenate([TEXT[:24], OTHER[24:27], TEXT[27:]])
    block = Block(layer=range(3), at=slice(27, None), keys=[24, 25, 26])
    ours, theirs = (answers(engine, [], [block], text=text) for text in (TEXT, changed))
    assert (ours[1] - theirs[1]).abs().max() < 1e-5 < 1e-4 < (ours[0] - theirs[0]).abs().max()


@pytest.mark.parametrize("family", tiny.ON_THE_TREE)
def test_any_mix_of_edits_on_the_tree_equals_the_plain_path(family, device):
    engine = hooks.load(three_layers(family).to(device), tiny.tokenizer())
    assert engine._can_skip == (family != "gemma4_text")  # Its blocks hand each other keys.
    engine.limits.pack_tokens, rng = 200, np.random.default_rng(1)
    text, pool = rng.integers(3, tiny.VOCABULARY, 150), []
    for layer in (0, 1, 2):
        at = rng.choice(140, 3, replace=False)
        pool += [Add(layer=layer, at=at, vector=rng.normal(size=(3, 32)))]
        pool += [Block(layer=layer, at=at + 5, keys=at[:2], heads=int(rng.integers(4)))]
    queries = [
        Query(text[:n], CANDIDATES, np.arange(n) % 3, whole_path=True, edits=rng.choice(pool, size))
        for n, size in zip(rng.integers(146, 151, 12), [0, 1, 2, 3] * 3, strict=True)
    ]
    reader = engine.reader(longest=150, n_spans=3, patching=True)
    ours = reader.read(queries[:6]) + reader.read(queries[6:])
    for mine, plain in zip(
        ours, hooks.plain.Plain(engine.anatomy, n_spans=3).read(queries), strict=True
    ):
        assert distance(mine.resid, plain.resid) < 1e-4
        assert distance(mine.logprobs, plain.logprobs) < 1e-4
        assert distance(mine.path_attention.received, plain.path_attention.received) < 1e-4


def test_a_self_patch_and_a_zero_dose_change_nothing(engine):
    [clean], [inner] = engine.read([Query(TEXT, CANDIDATES)]), engine.read([Query(TEXT[:13])])
    edits = [
        [Replace(layer=1, at=12, values=inner.resid[1])],
        [Add(layer=0, at=AT, vector=[0] * 32)],
    ]
    for edited in answers(engine, *edits):
        assert (edited - clean.logprobs).abs().max() < 1e-5


def test_steering_adds_its_vector_once_and_only_where_it_is_put(engine):
    reader, vector = engine.reader(longest=30), torch.arange(32.0)
    [clean] = reader.read([Query(TEXT[:10])])
    [trunk] = reader.read([Query(TEXT[:10], edits=[Add(layer=2, at=-1, vector=vector)])])
    later = [Query(TEXT[10:], after=x.context) for x in (trunk, clean)]
    assert distance(trunk.resid[2] - clean.resid[2], vector) < 1e-5
    assert distance(trunk.resid[:2], clean.resid[:2]) < 1e-5
    assert distance(*(x.resid for x in reader.read(later))) < 1e-5


def test_a_branch_keeps_its_contexts_edits_and_may_edit_into_it(engine):
    first, second = Ablate(layer=0, at=3), Ablate(layer=1, at=5)
    reader = engine.reader(longest=30, patching=True)
    [trunk] = reader.read([Query(TEXT[:10], edits=[first])])
    [ours] = reader.read([Query(TEXT[10:], CANDIDATES, after=trunk.context, edits=[second])])
    assert distance(ours.logprobs, answers(engine, [first, second], patching=False)[0]) < 1e-5


def test_a_patch_recomputes_nothing_below_its_layer_or_before_its_position(engine):
    reader, seen = engine.reader(longest=30, patching=True), []
    watch = [
        block.mlp.register_forward_hook(lambda _m, x, _y, i=i: seen.append((i, x[0].shape[1])))
        for i, block in enumerate(engine.network.blocks)
    ]
    held = reader.read([Query(TEXT)])
    seen.clear()
    held += reader.read([Query(TEXT, edits=[Ablate(layer=1, at=25)])])
    held += reader.read([Query(TEXT, edits=[Ablate(layer=1, at=25)])])  # equal, though not the same
    for hook in watch:
        hook.remove()
    assert seen == [(2, 5)]


def test_edits_made_in_a_loop_are_never_mixed_up(engine):
    reader, heads, state = engine.reader(longest=30), [], {}

    def function(x):
        return 0 * x + state["scale"]

    ablations = []
    for state["scale"] in range(4):
        edit = Apply(layer=2, at=-1, function=function)
        assert reader.read([Query(TEXT, edits=edit)])[0].resid[2, 0] == state["scale"]
        heads.append(len(heads))
        ablations.append([Ablate(layer=1, at=-1, hook="z", heads=heads)])
    assert len({float(logprobs[0]) for logprobs in answers(engine, *ablations)}) == 4


def test_a_faint_direction_is_projected_out_beside_a_huge_one():
    edit = ProjectOut(layer=0, at=0, directions=[[1e3, 0, 0], [0, 1e-3, 0], [0, 0, 0]])
    assert edit(torch.ones(1, 3), np.zeros(1)).tolist() == [[0, 0, 1]]


GOOD = Add(layer=0, at=0, vector=np.ones(32))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (replace(GOOD, layer=3), "no layer 3; this model has layers 0 to 2"),
        (replace(GOOD, layer=-1), "no layer -1"),
        (replace(GOOD, layer=[1, 1]), "none twice"),
        (replace(GOOD, layer=9, at=[]), "no layer 9"),
        (Ablate(layer=0, at=0, reference=np.ones(32)), "takes no reference"),
        (replace(GOOD, at=30), "no position 30 among 30"),
        (replace(GOOD, at=slice(25, 40)), "no position 39"),
        (replace(GOOD, at=[29, -1]), "position twice"),
        (replace(GOOD, heads=0), "only z has"),
        (replace(GOOD, hook="z", heads=4), "no head 4; this model has heads 0 to 3"),
        (replace(GOOD, hook="z", heads=1), r"needs \(8,\)"),
        (replace(GOOD, hook="q"), "Unknown hook 'q'"),
        (replace(GOOD, vector=np.ones((2, 32))), "2 rows for 1 positions"),
        (Ablate(layer=0, at=0, to="mean"), "needs reference"),
        (Block(layer=0, at=9, keys=50), "no position 50"),
        (torch.sin, "not an edit"),
    ],
)
def test_what_does_not_exist_is_refused_before_any_work(engine, edit, message):
    engine.anatomy.width("z")
    reader, before = engine.reader(longest=30), engine.network.tokens_computed
    with pytest.raises(InputError, match=message):
        reader.read([Query(TEXT, edits=[GOOD]), Query(TEXT, edits=[edit])])
    assert engine.network.tokens_computed == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_after_an_error_in_an_edit_the_model_is_as_it_was(error):
    def fail(_):
        raise error

    def state():
        parts = list(engine.model.modules())
        return [(*x._forward_hooks, *x._forward_pre_hooks, vars(x).get("forward")) for x in parts]

    block = (model := three_layers()).model.layers[0]
    block.forward = block.forward  # as accelerate does
    engine = hooks.load(model, tiny.tokenizer())
    block.register_forward_hook(lambda *_: None)
    before, [clean] = state(), answers(engine, [])
    with pytest.raises(error):
        answers(engine, [Apply(layer=1, at=3, function=fail)])
    assert state() == before and torch.equal(answers(engine, [])[0], clean)
