"""`circuit` and `patch --hook`, on a network whose circuit is set by hand and on others."""

import gc
import json
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import wired
from command_line import json_of
from drawing import drawing
from numpy.testing import assert_allclose

from beliefprobe import probes, study
from beliefprobe.errors import InputError
from beliefprobe.experiments.circuits import kernels, removal, screening
from beliefprobe.experiments.circuits.flips import Flips
from beliefprobe.experiments.circuits.roles import ROLES, Roles
from beliefprobe.experiments.kernels import behavioural
from beliefprobe.hooks.circuits.attribution import Attribution
from beliefprobe.hooks.circuits.parts import TOKENS, Part, Port
from beliefprobe.study.analyses.circuit import figures, text
from beliefprobe.study.analyses.circuit.result import Circuit
from beliefprobe.study.analyses.patch import figures as patch_figures
from beliefprobe.study.analyses.patch.result import Patches
from beliefprobe.study.options import Reloading
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.stored import Stored
from beliefprobe.tasks import Log
from beliefprobe.tasks.buttons.counterfactuals import recoloured


def parts(rows):
    return [(x["layer"], x["head"]) for x in rows]


@pytest.fixture(scope="module")
def planted(once):
    def make(folder):
        model, options = wired.saved(folder / "model"), {"game": wired.GAME, "dtype": "float32"}
        study.play(model, folder / "run", task="watch", games=90, hooks=["z"], **options)
        return study.circuit(folder / "run")

    folder, found = once("wired", make)
    return folder / "run", json.loads(found)


@pytest.fixture
def run(planted, tmp_path):
    return study.Run.open(shutil.copytree(planted[0], tmp_path / "run"))


def flips_of(run, count=20):
    player = seat(run, reload(run, Reloading()))
    pairs = run.task.pairs(run.halves[1], count, lag=3, swap=False, seed=0)
    return Flips(player, run.belief, pairs)


def test_all_true_parts_are_found_and_the_decoy_is_not(planted, run):
    result, circuit = planted[1], planted[1]["circuit"]
    assert set(parts(circuit["parts"])) == wired.TRUE
    assert circuit["carried_interval"][0] > 0.999 and circuit["lead_interval"][0] > 0.3
    heads = dict(zip(parts(result["heads"]), result["heads"], strict=True))
    assert abs(heads[wired.DECOY]["attributed"]) < 1e-4 > abs(heads[wired.DECOY]["patched"])
    assert result["correlation"] > 0.999
    assert (heads[0, 1]["role"], heads[1, 0]["role"]) == ("colour", "answer")
    sizes = [abs(x["attributed"]) for x in result["heads"]]
    assert sizes == sorted(sizes, reverse=True)

    rows, z = run.targets("prediction"), run.activations("prediction", 1, hook="z")
    held = probes.sweep(list(z.swapaxes(0, 1)), rows[["h"]], groups=rows.game, rounds=rows["round"])
    assert held.r2.idxmax() == wired.DECOY[1] and held.r2.max() > 0.7

    strong = [x for x in result["edges"] if abs(x["patched"]) > 0.01]
    found = {(x["source_layer"], x["source_head"], x["port"], *parts([x])[0]) for x in strong}
    values = {
        (-1, None, "v", 0, 1),
        (-1, None, "v", 0, 2),
        (0, None, "v", 1, 0),
        (0, None, "v", 1, 2),
    }
    assert found == {*values, (0, 2, "k", 1, 1)}
    assert all(abs(x["attributed"] - x["patched"]) < 0.01 for x in result["edges"])


def test_a_plain_gradient_misses_the_head_behind_saturated_attention(run):
    flips = flips_of(run)
    flag = flips.parts.index(Part(0, 2))
    exact = screening.patch_each(flips, [flag])[:, 0]
    ours, plain = (screening.screen(flips, secant=x).attributed[:, flag] for x in (True, False))
    assert exact.max() > 1 and abs(plain).max() < 1e-3
    assert_allclose(ours, exact, atol=0.02)


def test_a_batch_is_freed_before_the_next_is_read(run):
    alive, flips = weakref.WeakSet(), replace(flips_of(run), batch_size=4)

    def measure(batch):
        assert not alive
        Attribution(batch.interchange, batch.weights).edges([Port(1, "k", 1)])
        alive.add(batch.interchange)
        return batch.whole

    gc.disable()
    try:
        assert len(flips.each("", measure)) == 20
    finally:
        gc.enable()


def test_the_heads_kernels_are_the_planted_ones_and_add_up_to_the_behavioural_one(planted, run):
    found, tables = planted[1]["kernels"], run.analysis("circuit").tables
    assert (parts(found["late"]), parts(found["early"])) == ([wired.RECENCY], [wired.PRIMACY])
    assert found["late"][0]["attention_late"] > 0.05 < found["early"][0]["attention_early"]
    by_lag = tables["kernels"].query("layer == 1").pivot_table("value", "lag", "head")
    assert_allclose(by_lag[1], [wired.LAST, 0, 0, 0, 0], atol=1e-3)
    assert_allclose(by_lag[0], wired.FLAT, rtol=0.1)
    assert by_lag[2][4] == pytest.approx(wired.FIRST, abs=1e-3) and by_lag[3].abs().max() < 1e-4

    study.controls(run, only=["flips"])
    measured = behavioural(study.Run.open(run.path).flips(), seed=0).by_lag().value
    assert_allclose(tables["kernels"].groupby("lag").value.sum(), measured, rtol=1e-3)


def test_removing_a_head_moves_beta_as_its_kernel_predicts(planted):
    removals = {x["removed"]: x for x in planted[1]["refits"]["removals"]}
    assert abs(removals["outside"]["change"]) < 1e-3 and parts(removals["control"]["heads"]) == [
        (1, 0)
    ]
    assert (
        removals["late"]["change_interval"][1] < -0.3 < 0 < removals["early"]["change_interval"][0]
    )
    assert all(abs(x["surprise"]) < 0.01 for x in removals.values() if x["beta"])


def test_a_head_that_acts_through_another_is_not_explained_by_its_direct_kernel(run):
    flips, real = flips_of(run), run.history.take(np.arange(20))
    direct, other = (
        kernels.Direct.of(flips.player, run.history, 1, seed=0),
        recoloured(real, seed=0),
    )
    masks = [np.array([x == part for x in flips.parts]) for part in (wired.RECENCY, (0, 2))]
    misses = [
        abs(
            seen.answer_probs - removal.predicted_without(real, other, direct, x).answer_probs
        ).max()
        for seen, x in zip(
            removal.answers_without(flips.player, real, other, masks), masks, strict=True
        )
    ]
    assert misses[0] < 1e-3 and misses[1] > 0.1


@pytest.mark.parametrize(("early", "late"), [(0, 0), (0, 0.5), (0.5, 0.5)])
def test_among_many_noisy_heads_only_one_that_favours_an_end_is_named(early, late):
    """Each game has one flip, whose noise is the same in all of its later answers."""
    wrong = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        flips = pd.DataFrame({"game": range(120), "flipped": rng.integers(1, 9, 120)})
        rows = flips.merge(pd.Series(range(1, 9), name="round"), how="cross").query(
            "round >= flipped"
        )
        effects = 0.01 + rng.normal(0, 0.1, (120, 101))[rows.game]
        place = (rows.flipped - 1) / (rows["round"] - 1)
        effects[:, 1] += early * (place < 0.33) + late * (place > 0.67)
        every = [TOKENS, *(Part(0, head) for head in range(100))]
        tilts = kernels.Direct(every, rows.assign(effect=effects.sum(1)), effects, seed).tilts()
        assert (tilts.favours_early[1], tilts.favours_late[1]) == (early > 0, late > 0)
        assert_allclose([tilts.early[1], tilts.late[1]], [early, late], atol=0.1)
        wrong += tilts.filter(like="favours").drop(1).any(axis=None)
    assert wrong <= 2


@drawing("circuit")
def test_the_report_has_every_figure_and_the_stored_result_is_not_computed_again(planted, run):
    again = study.circuit(run, model="nowhere")
    assert again["heads"] == planted[1]["heads"] and "5 of the 8 heads" in again.text
    page = Path(study.report(run)["report"]).read_text()
    assert "Which heads carry it" in page and page.count('download="circuit-') == 2 * 6
    shown = study.pictures(run)
    edges = shown["circuit_graph"].data
    assert {*zip(edges.source, edges.series, edges.target, strict=True)} >= {
        ("0.2", "key", "1.1"),
        ("1.1", "direct", "answer"),
    }
    paid = run.analysis("circuit").tables["attention"].groupby(["layer", "head"])
    assert_allclose(paid.attention.sum(), 1, atol=1e-5)
    copying = paid.get_group((0, 1)).set_index("position")
    assert copying.attention[copying["query"].iloc[0]] > 0.999


@drawing("causal-patch-z", "causal-patch-mlp")
def test_patches_of_heads_and_sublayers_find_the_same_parts_by_site_and_lag(run):
    heads = study.patch(run, hook="attn.hook_z", pairs=20)
    assert heads["mediation"] is None and "head 1.1 gives" in heads.text
    tables = run.analysis("patch", hook="z").tables
    moved = tables["lags"][tables["lags"].slope.abs() > 0.01].groupby(["site", "layer", "head"]).lag
    lags = moved.agg(sorted).to_dict()
    assert lags["outcome", 0, 2] == lags["prediction", 1, 1] == [0]
    assert lags["outcome", 0, 1] == lags["prediction", 1, 0] == [0, 1, 2, 3]
    assert not {("outcome", 1, 0), ("prediction", 0, 1), ("span", *wired.DECOY)} & set(lags)

    flips, span = (
        flips_of(run),
        tables["pairs"].query("site == 'span' and layer == 0 and head == 1"),
    )
    exact = screening.patch_each(flips, [flips.parts.index(Part(0, 1))])[:, 0]
    assert_allclose(span.observed * np.sign(span.predicted), exact, atol=1e-3)
    mlps = study.patch(run, hook="mlp_out", pairs=20, sites="span").tables["slopes"]
    own = tables["layers"].query("site == 'span' and layer == 0 and head == 1").slope.item()
    assert_allclose(mlps.slope, [own, 0], atol=1e-3)
    assert run.analysis("patch") is None and run.claims().verdict["causally_used"] != "pass"
    page = Path(study.report(run)["report"]).read_text()
    assert "Patches of z" in page and "Patches of mlp_out" in page


@drawing("circuit", rendered=False)
@pytest.mark.parametrize("task", ["buttons", "watch", "hmm"])
def test_an_untrained_network_yields_no_circuit(task, model_folder, tmp_path):
    game, prompt = {"min_rounds": 4, "max_rounds": 4}, Log(red="RED", green="GREEN")
    study.play(
        model_folder,
        tmp_path / "run",
        task=task,
        games=40,
        game=game,
        layers=[0],
        attention=task != "hmm",
        prompt=prompt if task == "watch" else None,
    )
    result = study.circuit(tmp_path / "run", flips=1)
    assert result["circuit"] is result["refits"] is None and result["faithfulness"] == []
    assert "not shown to use the evidence" in result.text and result["kernels"]["miss"] < 0.02
    assert all(x["share"] is None and x["patched"] is not None for x in result["heads"])
    assert result["kernels"]["late"] == result["kernels"]["early"] == []
    assert all(
        len(x.data) for name, x in study.pictures(tmp_path / "run").items() if "circuit" in name
    )


def test_an_organism_has_a_circuit_that_keeps_its_beta(climbed, tmp_path):
    run = study.Run.open(shutil.copytree(climbed["run"], tmp_path / "run"))
    result = json_of("circuit", run.path, "--pairs", "30", "--flips", "1", "--games", "20")
    assert result["correlation"] > 0.95 and result["circuit"]["carried"] > 0.8
    assert result["faithfulness"][-1]["carried"] == 1 and result["kernels"]["miss"] < 0.02
    assert result["refits"]["beta"] == pytest.approx(tiny.RECIPE["beta"], abs=0.05)
    assert result["refits"]["removals"][0]["beta"] == pytest.approx(tiny.RECIPE["beta"], abs=0.1)


def test_tokens_have_their_roles_in_the_instructed_game(copy):
    flips = flips_of(study.Run.open(copy))
    game, decode = flips.forks[0][0][0], flips.player.dialogue.decode
    roles = np.take(ROLES, Roles(flips.player.transcripts).of(game))
    assert {x.strip() for x in map(decode, game.tokens[roles == "button", None])} <= set("ABCD")
    colours = decode(game.tokens[roles == "colour"]).split()
    assert set(colours) <= {"RED", "GREEN"} and len(colours) > 0
    assert "biased" in decode(game.tokens[roles == "question"]) and roles[-1] == "answer"
    assert set(roles[game.spans == 0]) == {"other"}


def test_pairs_reach_transformer_lens_with_their_answers(run):
    from transformer_lens.tools import analysis

    pairs, flips = study.pairs_to_lens(run, pairs=20), flips_of(run)
    assert ((pairs.base != pairs.source).sum(1) == 1).all()
    before, after = (-pairs.logits(x).detach().diff().flatten() for x in (pairs.base, pairs.source))
    assert ((after - before > 0.3) == (pairs.targets == 0)).all() and len(pairs.targets) > 3
    texts = {tuple(fork.tokens) for real, _ in flips.forks for fork in real}
    assert {
        tuple(x[: end + 1].tolist()) for x, end in zip(pairs.base, pairs.positions, strict=True)
    } <= texts
    states = analysis.collect_activations(
        pairs.bridge, "blocks.1.hook_out", pairs.base, pairs.logits, positions=pairs.positions
    )
    assert states.shape == (len(pairs.base), 64)


def test_what_cannot_be_done_is_refused_before_the_model_is_loaded(run, tmp_path):
    for command, options, cause in (
        (study.circuit, {"pairs": 2}, "pairs must be at least"),
        (study.circuit, {"games": 3}, "games must be at least"),
        (study.circuit, {"exact": 3}, "exact"),
        (study.circuit, {"lag": -1}, "lag must be at least"),
        (study.patch, {"hook": "q"}, "Unknown hook"),
        (study.patch, {"hook": "z", "layers": "7"}, "layer"),
    ):
        with pytest.raises(InputError, match=cause):
            command(run, model="nowhere", **options)
    study.play(
        tiny.model("gptj"),
        tmp_path / "plain",
        games=15,
        game=tiny.SHORT,
        tokenizer=tiny.tokenizer(),
    )
    with pytest.raises(InputError, match="token tree"):
        study.circuit(tmp_path / "plain")


def test_colours_of_unequal_length_are_refused(model_folder, tmp_path):
    wording = Log(green="greenish yellow")
    study.play(
        model_folder, tmp_path / "run", task="watch", prompt=wording, games=15, game=tiny.SHORT
    )
    with pytest.raises(InputError, match="unequal numbers of tokens"):
        study.circuit(tmp_path / "run")


@drawing("circuit", "causal", rendered=False)
def test_stored_results_keep_opening():
    home = Path(__file__).with_name("stored") / "circuits"
    circuit = Circuit.read(Stored.read(home / "circuit"), home)
    assert "5 of the 8 heads" in " ".join(text.describe_circuit(circuit))
    heads = patch_figures.inner_picture(Patches.read(Stored.read(home / "patch-z"), home))
    assert all(len(x.data) for x in [heads, *figures.pictures(circuit).values()])
