import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from command_line import command, json_of, text_of
from drawing import drawing
from reading import page_of, printed

from beliefprobe import study
from beliefprobe.tasks import Agent, Game, simulate, to_table


def test_run_prints_one_json_object_with_the_claims(model_folder, tmp_path):
    options = ["--games", 30, "--setting", "max_rounds=4", "--json"]
    result = command("run", model_folder, "--out", tmp_path, *options)
    found = json.loads(result.stdout)
    assert found["claims"]["uses_evidence"] == found["claims"]["beta_identified"] != "pass"
    assert found["claims"]["answers_validly"] == "fail"  # A random network ignores the letters.
    assert found["claims"]["causally_used"] == found["claims"]["beta_identified"]
    assert "Playing" in result.stderr
    assert "β is not identified" in page_of(found)


@drawing()
def test_the_steps_one_by_one_give_the_run(model_folder, finished, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr("webbrowser.open", opened.append)
    options = ["--games", 60, "--setting", "max_rounds=5", "--dtype", "float32"]
    assert "holds 60 games" in command("play", model_folder, "--out", tmp_path, *options).stdout
    assert "holds its controls" in command("controls", tmp_path).stdout
    for step in ("fit", "probe", "privilege", "kernel"):
        assert json_of(step, tmp_path) == finished[step]
        assert text_of(step, tmp_path).endswith(".\n")
    command("report", tmp_path)
    assert opened == [(tmp_path / "report.html").as_uri()]
    assert (tmp_path / "report.html").read_bytes() == Path(finished["report"]).read_bytes()


def test_fit_reads_a_table_of_several_agents(tmp_path):
    agents = {"forgetful": Agent(0.4, 0.5, 1.5), "blind": Agent(0, 0, 0)}
    tables = [to_table(simulate(a, Game(), games=60), Game(), agent=n) for n, a in agents.items()]
    (tmp_path / "t.csv").write_text(
        tables[0].to_csv(index=False) + tables[1].to_csv(index=False, header=False)
    )
    fits = (result := study.fit(tmp_path / "t.csv"))["agents"]
    assert fits["forgetful"]["beta"] == pytest.approx(0.4, abs=0.01)
    assert "recency" in printed(result).partition("\nblind (")[0]
    assert fits["blind"]["beta"] is None


def test_a_table_of_another_game_is_refused():
    three, flat = Game(buttons=3), (1 / 3,) * 3
    table = to_table(simulate(Agent(0, 0, 0, flat, flat), three, games=20), three, agent="x")
    with pytest.raises(ValueError, match="buttons=N"):
        study.fit(table)
    assert len(study.fit(table, game=three)["agents"]["x"]["omega_f"]) == 3


@drawing("probe", rendered=False)
def test_probing_more_keeps_the_stored_probes(finished, copy):
    *kept, new = study.probe(copy, sites="outcome", targets="entropy")["best"]
    assert kept == finished["probe"]["best"]
    assert (new["site"], new["target"]) == ("outcome", "entropy")
    assert "entropy has R²" in page_of(study.report(copy))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["play", "./no/such/model"], "neither a folder nor a model"),
        (["play", "m", "--games", 0], "games: Input should be greater"),
        (["run", "m", "--games", 5], "at least 10 games"),
        (["play", "m", "--prompt", "nope"], "neither a file nor one of"),
        (["play", "m", "--setting", "rounds=3"], "rounds: no such key"),
        (["play", "m", "--setting", "fair_rate=0.95"], "must exceed fair_rate"),
        (["fit", "absent.csv"], "no run or games table"),
        (["fit", "."], "holds no games table or log"),
        (["fit", "absent.csv", "--report", "games.csv"], "ends in .html"),
        (["optimal", "--setting", "max_rounds=60"], "for up to 33 rounds"),
        (["simulate", "--agent", "human", "--out", "t.csv"], "Did you mean 'Humans'"),
        (["simulate", "--agent", "Humans", "--setting", "buttons=3"], "4 buttons, not 3"),
        (["simulate", "--agent", "random", "--games", 0], "from 1 to 500,000 games"),
        (["simulate", "--agent", "random", "--out", "t.xlsx"], ".csv or .parquet"),
        (["recover", "--agent", "optimal"], "no parameters to recover"),
        (["ppo", "--out", "policy.zip"], "ends in .safetensors"),
        (["play", "m", "--hook", "q"], "Unknown hook 'q'"),
        (["play", "m", "--replay", "absent.csv"], "no run or games table"),
        (["organism", "--out", "o"], "Give --beta"),
        (["organism", "--out", "o", "--beta", 2], "beta: Input should be less"),
        (["organism", "--out", "o", "--agent", "optimal", "--task", "watch"], "needs a β"),
        (["organism", "--out", "o", "--beta", 0, "--setting", "buttons=9"], "up to 6 buttons"),
        (["recover", "--repeats", 10**9], "at most 1,000,"),
        (["recover", "--games", 10**9], "at most 100,000,"),
        (["play", "m", "--games", 10**9], "at most 1,000,000,"),
        (["organism", "--out", "o", "--beta", 0, "--steps", 10**9], "at most 1,000,000,"),
        (["ppo", "--out", "p.safetensors", "--steps", 10**12], "at most 1,000,000,000,"),
        (["anchor", "m", "--windows", 10**9], "at most 1,000"),
        (["probe", "."], "not a run folder"),
    ],
)
def test_bad_input_exits_2_with_one_message(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    result = command(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_analysis_needs_no_transformers_and_help_needs_no_numpy(copy):
    (copy / "report.html").unlink()  # Otherwise each step that outdates it would write it again.
    for name in ("fit", "probe", "privilege", "kernel"):
        shutil.rmtree(copy / name)
    program = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
from command_line import json_of, text_of
text_of("--help")
assert "numpy" not in sys.modules
from drawing import drawing
with drawing(rendered=False):
    for step in ("fit", "probe", "privilege", "kernel", "transfer", "report"):
        json_of(step, {str(copy)!r})
assert "transformers" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=copy.parent).returncode == 0


@pytest.mark.parametrize(
    ("family", "options", "missing"),
    [
        ("mamba", {"game": Game(min_rounds=3, max_rounds=3)}, "gave no attention weights"),
        ("llama", {"game": Game(max_rounds=2, occlusion="none"), "forks": False}, "No probes"),
        ("mistral", {"game": Game(buttons=3, max_rounds=4)}, "Too few answers see"),
    ],
)
@drawing()
def test_a_report_says_what_could_not_be_measured(tmp_path, family, options, missing):
    result = study.run(
        tiny.model(family), tmp_path, tokenizer=tiny.tokenizer(), games=10, **options
    )
    assert missing in page_of(result)
    json.dumps(result, allow_nan=False)


def test_users_text_stays_text_in_a_report_of_several_runs(finished, tmp_path):
    model = tiny.model()
    model.name_or_path = "<script>alert(1)</script>"
    study.play(model, tmp_path / "run", tokenizer=tiny.tokenizer(), games=10, game=tiny.SHORT)
    study.report(finished["run"], tmp_path / "run", out=tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text(encoding="utf-8")
    assert (page.count("<article>"), page.count("<script"), page.count('src="http')) == (4, 1, 0)
    assert "&lt;script&gt;alert(1)" in page
