import shutil

import numpy as np
import pandas as pd
import pytest
import switchers
from command_line import command, json_of, text_of
from drawing import drawing

from beliefprobe import probes, study
from beliefprobe.tasks import Game
from beliefprobe.tasks.motion import read_estimates

TABLE = switchers.estimates("persistent", seed=0, runs=3, trials=60).round(3)
SHORTEST = Game(max_rounds=2)
NAME = "=<script>$x_$</script>"


@drawing()
def test_a_table_gives_json_sentences_a_page_and_its_posteriors(tmp_path):
    table, page, states = (tmp_path / name for name in ("m.csv", "page.html", "states.csv"))
    pd.concat([TABLE.assign(subject_id=NAME), TABLE[:5].assign(subject_id="few")]).to_csv(table)
    words = ["switching", table, "--report", page, "--out", states, "--no-open"]
    assert "It switches" in text_of(*words)
    result = json_of(*words)
    assert result["subjects"][NAME]["hmm"] > result["subjects"][NAME]["pm"]
    assert "subject few has 5" in result["not_fitted"]["few"]
    assert NAME not in page.read_text() and page.read_text().count("<img") == 2
    written = pd.read_csv(states)
    assert set(written.subject) == {f"'{NAME}"}
    assert np.corrcoef(written.evidence, TABLE.state)[0, 1] > 0.6
    with pytest.raises(FileExistsError, match="not a table of states"):
        study.switching(table, out=table)


def test_estimates_as_people_save_them_read_the_same(tmp_path):
    path, messy = tmp_path / "m.csv", TABLE.sample(frac=1, random_state=0)
    messy["estimate_deg"] -= 360 * (messy.estimate_deg > 180)
    messy = messy.rename(columns=lambda name: name.replace("_", " ").title())
    path.write_text("Dots, 2018\n\n" + messy.to_csv(sep=";", decimal=",", index=False) + ";;\n")
    pd.testing.assert_frame_equal(*(read_estimates(x)["persistent"] for x in (path, TABLE)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="prior_mean"), "no column 'prior_mean'"),
        (lambda x: x.assign(estimate_deg=np.radians(x.estimate_deg)), "degrees, not radians"),
        (lambda x: x.assign(estimate_deg=x.estimate_deg.mask(x.index == 3, 999)), "row 5: est"),
        (lambda x: x.assign(motion_coherence=x.motion_coherence.shift()), "row 2: motion_coh"),
        (lambda x: x.assign(run_id=1).drop(columns="session_id"), "session_id missing"),
        (lambda x: x.assign(subject_id=["Ann", "ann"] * 90), "also spelt 'Ann'"),
        (lambda x: x.assign(estimate_deg=x.estimate_deg.mask(x.index < 9, -99)), "only negative"),
        (lambda x: x.assign(estimate_deg=np.nan), "needs 20 estimates"),
        (lambda x: x.assign(motion_direction=225), "both states look alike"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, change, message):
    change(TABLE).to_csv(tmp_path / "m.csv", index=False)
    done = command("switching", tmp_path / "m.csv")
    assert done.exit_code == 2 and message in done.stderr


def test_sources_and_options_that_do_not_go_together_are_refused(tmp_path):
    TABLE.to_csv(motion := tmp_path / "m.csv")
    study.simulate("random", games := tmp_path / "g.csv", games=20)
    for sources, options, message in [
        ([motion, games], {}, "not both"),
        ([motion, TABLE], {}, "another table too"),
        ([motion], {"habit": True}, "are for games"),
        ([games], {"probe": True}, "needs a run"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.switching(sources, **options)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_limit_on_motion_tables_does_not_hold_for_games(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("beliefprobe.tasks.motion.MAX_BYTES", 100)
    study.simulate("random", games := tmp_path / f"g{suffix}", games=10, game=SHORTEST)
    assert list(study.switching(games, game=SHORTEST)["subjects"]) == ["random"]
    getattr(TABLE, f"to_{suffix[1:]}")(motion := tmp_path / f"m{suffix}", index=False)
    with pytest.raises(ValueError, match="split it by subject"):
        study.switching(motion)


@drawing("switching", rendered=False)
def test_a_network_that_blends_has_no_states_and_is_probed_only_on_request(climbed, tmp_path):
    [subject] = climbed["switching"]["subjects"].values()
    assert subject["uses_evidence"] and not subject["switches"] and subject["probes"] is None

    folder = shutil.copytree(climbed["run"], tmp_path / "run")
    [forced] = study.switching(folder, probe=True)["subjects"].values()
    assert forced["hmm"] == subject["hmm"] and list(forced["probes"]) == ["decision", "answer"]
    assert "states that may not be real" in (folder / "report.html").read_text()
    assert study.switching(folder, probe=False)["subjects"].popitem()[1] == forced
    run = study.Run.open(folder)
    for site in forced["probes"]:
        pd.testing.assert_frame_equal(run.states(site).iloc[:, :2], run.targets(site).iloc[:, :2])
    states = run.states("answer")
    assert len(probes.sweep(run.layers("answer"), states.evidence, states.game)) == 3


def test_a_run_at_chance_is_not_fitted_unasked(finished):
    assert finished["switching"] is None
    with pytest.raises(ValueError, match="Run `switching`"):
        study.Run.open(finished["run"]).states("answer")
