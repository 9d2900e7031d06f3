import base64
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from command_line import json_of, text_of
from drawing import drawing
from numpy.testing import assert_allclose
from reading import STORED, page_of

from beliefprobe import study
from beliefprobe.study.space import cognitive_space
from beliefprobe.tasks import Game


def figures_in(page):
    found = re.findall(r"xml;base64,([^\"]+)", Path(page).read_text(encoding="utf-8"))
    return [base64.b64decode(image).decode() for image in found]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "games.csv"
    study.simulate("Qwen 14B Instruct", path, games=60, forks=True)
    return path


@pytest.fixture(scope="module")
def fitted(table):
    return study.fit(table)


def test_optimal_and_agents_print_their_figures():
    assert round(json_of("optimal")["success"], 6) == 0.689277
    assert "all  0.677660" in text_of("optimal", "--setting", "occlusion=pilot")
    assert len(json_of("agents")["published"]) == 41
    assert re.search(r"gpt-oss-20b +-0.401", text_of("agents"))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_simulate_reports_the_success_of_the_table_it_writes(tmp_path, name):
    words = ["simulate", "--agent", "optimal", "--games", 300, "--out", tmp_path / name]
    assert "named the biased button" in text_of(*words, "--seed", 1, "--probabilities")
    result = json_of(*words)
    rows = (pd.read_csv if name == "t.csv" else pd.read_parquet)(tmp_path / name)
    final = rows[rows.phase == "final"]
    assert (len(final), (final.choice == final.biased).mean()) == (300, result["success"])
    assert "prob_A" not in rows


def test_simulate_never_replaces_real_games(table, tmp_path):
    pd.read_csv(table).drop(columns="simulation_seed").to_csv(real := tmp_path / "real.csv")
    before = real.read_bytes()
    with pytest.raises(FileExistsError, match="not a simulated table"):
        study.simulate("random", real)
    assert real.read_bytes() == before


def test_a_fit_can_be_simulated_and_its_name_stays_text(fitted, tmp_path):
    (path := tmp_path / "=1+1.json").write_text(json.dumps(fitted))
    study.simulate(path, tmp_path / "t.csv", games=40, forks=True, probabilities=True)
    [original], twin = fitted["agents"].values(), study.fit(tmp_path / "t.csv")["agents"]["1+1"]
    assert twin["beta"] == pytest.approx(original["beta"], abs=1e-3)


def test_a_spreadsheets_copy_gives_the_same_fit(table, fitted, tmp_path):
    rows = pd.read_csv(table).sample(frac=1, random_state=0).rename(columns=str.upper)
    text = rows.assign(PHASE=rows.PHASE.str.title()).to_csv(index=False, sep=";", decimal=",")
    (path := tmp_path / "t.csv").write_text(
        "\ufeffMy games\n" + text.replace("\n", " \n;;\n"), "utf-8"
    )
    assert study.fit(path) == fitted


@drawing()
def test_runs_and_tables_share_one_page(table, fitted, finished, tmp_path):
    run, page = shutil.copytree(finished["run"], tmp_path / "run"), tmp_path / "fits.html"
    name = "<b>$x^$"
    pd.read_csv(table).assign(agent=name).drop(columns="biased").to_csv(tmp_path / "t.csv")
    agents = json_of("fit", table, tmp_path / "t.csv", run, "--report", page)["agents"]
    assert agents == fitted["agents"] | finished["fit"]["agents"] | {name: agents[name]}
    assert "<b>$" not in page.read_text(encoding="utf-8")
    # A space for each game. Memories need the gate to be passed, and success needs `biased`.
    assert len(figures_in(page)) == 2 + 6 + 5 + 5


@drawing(rendered=False)
def test_a_folder_may_hold_runs_and_an_agent_that_never_answers(table, finished, tmp_path):
    shutil.copytree(finished["run"], tmp_path / "run")
    rows = pd.read_csv(table).assign(agent="mute")
    rows.loc[rows.phase != "sample", "choice"] = "OTHER"
    rows.to_csv(tmp_path / "mute.csv")
    result = study.fit(tmp_path, report=tmp_path / "page.html")
    assert result["agents"] == finished["fit"]["agents"]
    assert result["not_fitted"]["mute"]["invalid_answer_other"] == 1
    assert "mute has 0" in page_of(result)
    with pytest.raises(ValueError, match="10 games with an answer; mute has 0"):
        study.fit(tmp_path / "mute.csv")


def test_the_example_game_can_be_chosen(table):
    with pytest.raises(ValueError, match="no game '60'"):
        study.fit(table, example=60)
    assert [x["example"]["game"] for x in study.fit(table, example=3)["agents"].values()] == ["3"]


def test_the_space_places_only_identified_agents(fitted, finished):
    fits = fitted["agents"] | finished["fit"]["agents"]
    lines = {x.get_label(): x.get_xydata() for x in cognitive_space(fits).axes[0].lines}
    own = fits["Qwen 14B Instruct"]
    assert_allclose(lines["Qwen 14B Instruct"], [[own["beta"], own["kappa_f"]]])
    assert not lines.keys() & finished["fit"]["agents"].keys()
    assert sum(len(x) for label, x in lines.items() if label.startswith("published")) == 41
    assert len(cognitive_space(fits, Game(biased_rate=0.7)).axes[0].lines) == 1


@drawing()
def test_recover_gets_beta_back_only_where_there_is_one(tmp_path):
    agents = ["--agent", "Qwen 14B Instruct", "--agent", "Gemma 2B", "--setting", "max_rounds=6"]
    options = ["--games", 300, "--repeats", 1, "--report", tmp_path / "r.html"]
    result = json_of("recover", *agents, *options)
    assert [trial["identified"] for trial in result["trials"]] == [True, False]
    assert result["parameters"]["beta"]["median_error"] < 0.15
    assert result["models"]["own choices"]["own choices"] == 1
    assert len(figures_in(result["report"])) == 1


def test_a_run_of_format_1_opens_whole_and_keeps_its_probes_through_a_refit(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "run")
    run = study.Run.open(folder)
    stored = run.fit
    assert len(run.targets("answer")) == len(run.activations("answer", 1)) == 36
    with drawing():
        page = page_of(study.report(folder))
    assert "Ridge probes" in page and "No rivals" in page

    [again] = study.fit(folder)["agents"].values()
    assert again.keys() > stored.keys()
    for name in ("kappa_s", "kappa_f", "omega_s", "omega_f", "log_theta", "success"):
        assert_allclose(again[name], stored[name], atol=1e-3, err_msg=name)
    page = page_of(study.report(folder))
    assert "Ridge probes" in page and "Rival accounts" in page
