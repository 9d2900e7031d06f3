"""The analysis of docs/extending.md, installed from outside; and when `ensure` computes."""

import json
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from command_line import command, json_of, text_of
from drawing import drawing
from reading import STORED, snapshot

from beliefprobe import study
from beliefprobe.study import Run, calling, registry
from beliefprobe.study.store.stored import Made

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
MODULE, PROJECT, SHELL, STUDY = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.S | re.M)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A function that leaves a package's files as pip would, or with no code removes them."""
    (info := tmp_path / "site/lab-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(code="", project=PROJECT):
        [(group, names)] = tomllib.loads(project)["project"]["entry-points"].items()
        lines = [f"{name} = {value}" for name, value in names.items() if code]
        (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
        (info.parent / "lab_norms.py").write_text(code)
        monkeypatch.syspath_prepend(info.parent)
        for module in ("lab_norms", "beliefprobe.study.cli"):
            sys.modules.pop(module, None)
        registry._installed.cache_clear()
        calling.function.cache_clear()

    yield write
    write()


@pytest.fixture
def computing(install, monkeypatch):
    """The example's class. Its `compute` counts its calls."""
    install(MODULE)
    analysis = type(registry.command("norms"))
    compute = Mock(wraps=analysis().compute)
    monkeypatch.setattr(analysis, "compute", compute)
    return analysis


@drawing("lab-norms")
def test_an_installed_analysis_gets_all_that_ours_have(
    install, copy, model_folder, tmp_path, monkeypatch, in_this_process
):
    install(MODULE)
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    run = Run.open(copy.rename("runs/mine"))
    small = "--games 10 --setting max_rounds=3 --no-controls --also transfer --out runs/new"
    lines = SHELL.replace("MODEL", f"{model_folder} {small}").splitlines()
    stored, _, _ = (text_of(*shlex.split(line, comments=True)[1:]) for line in lines)

    expected = np.linalg.norm(run.activations("outcome", 1), axis=1).mean()
    assert json.loads(stored)["last"] == pytest.approx(expected)
    assert json.loads(stored) == study.norms(run, site="outcome") == run.analysis("norms").summary
    assert "decision, outcome or answer" in text_of("norms", "--help")
    for folder, site in {"mine": "outcome", "new": "answer"}.items():
        assert (
            f"At the {site} token, the last layer"
            in Path("runs", folder, "report.html").read_text()
        )
    assert study.pictures(run)["norms"].data.y.iloc[-1] == pytest.approx(expected)

    grid = (
        f'models = "{model_folder}"\n[game]\nmax_rounds = 3\n[run]\ngames = 10\ncontrols = false\n'
    )
    Path("study.toml").write_text(grid + STUDY)
    swept = json_of("sweep", "study.toml")
    [row] = [x for x in swept["results"] if x["measure"] == "norm.last"]
    norms = Run.open(swept["jobs"][0]["run"]).analysis("norms").summary
    assert (norms["site"], row["value"]) == ("outcome", pytest.approx(norms["last"]))
    Path("study.toml").write_text(grid + STUDY.replace("outcome", "answer"))
    assert study.sweep("study.toml", dry_run=True)["jobs"][0]["status"] == "waiting"
    Path("study.toml").write_text(grid + STUDY.replace("site", "sight"))
    assert "the nearest is site" in command("sweep", "study.toml").stderr

    install()
    assert list(run.analysis("norms").tables["layers"].layer) == [0, 1]
    assert "Norms" not in Path(study.report(run)["report"]).read_text()


def test_it_is_computed_only_when_its_options_version_or_inputs_differ(
    computing, copy, monkeypatch
):
    first, before = study.norms(copy), snapshot(copy)
    assert study.norms(copy, site="answer", seed=0) == first and snapshot(copy) == before
    assert computing.compute.call_count == 1
    assert study.norms(copy, seed=1)["last_interval"] != first["last_interval"]
    assert [json.loads(x.read_text()) for x in copy.glob("earlier/*/norms/summary.json")] == [first]
    assert study.ensure(Run.open(copy), "norms", keep=True).dump() != first
    assert computing.compute.call_count == 2
    for count, (name, value) in enumerate([("version", 2), ("inputs", lambda *_: {"x": 1})], 3):
        monkeypatch.setattr(computing, name, value)
        kept = study.ensure(Run.open(copy), "norms", keep=True).dump()
        assert study.norms(copy, seed=1) == kept and computing.compute.call_count == count


def test_it_gets_what_it_needs_and_goes_when_that_changes(computing, copy, monkeypatch):
    monkeypatch.setattr(computing, "needs", ("transfer",))
    study.norms(copy)
    assert Run.open(copy).analysis("transfer") and Run.open(copy).analysis("norms")
    study.transfer(copy, across="layers", target="p")
    assert not (copy / "norms").exists() and list(copy.glob("earlier/*/norms"))


def test_an_unfinished_run_is_refused(copy):
    shutil.rmtree(min((copy / "shards").iterdir()))
    with pytest.raises(ValueError, match="of its 60 games"):
        study.ensure(Run.open(copy), "privilege")


def test_a_control_that_is_recorded_again_outdates_the_probes(copy):
    before = Run.open(copy).control_checksums()
    shutil.rmtree(copy / "controls/untrained")
    shutil.copytree(copy / "controls/irrelevant", copy / "controls/untrained")
    assert Run.open(copy).control_checksums().keys() == before.keys()
    best = study.probe(copy, sites="outcome", targets="p")["best"][-1]
    assert best["untrained"] == best["irrelevant"]


def test_a_damaged_result_keeps_no_other_from_being_stored(computing, copy):
    (copy / "kernel/provenance.json").write_text("{")
    assert study.norms(copy) == Run.open(copy).analysis("norms").summary
    with pytest.raises(ValueError, match="kernel is damaged"):
        Run.open(copy).analysis("kernel")


def test_options_are_kept_beside_one_that_cannot_be_hashed():
    made = Made.of(1, {"floor": 0.05, "example": np.int64(3), "edits": print}, {})
    assert (made.options, made.hash) == ({"floor": 0.05, "example": 3}, None)


def test_a_function_among_the_options_is_never_taken_for_the_stored_one(copy):
    def r2(column):
        own = {"mine": lambda table: table[column]}
        best = study.probe(copy, sites="outcome", targets=[], own_targets=own)["best"]
        return next(x["r2"] for x in best if x["target"] == "mine")

    assert r2("h_A") != r2("entropy")


def test_a_result_that_rests_on_another_fit_is_not_shown(copy):
    """As when a user moves one back from earlier/."""
    made = json.loads((path := copy / "probe/provenance.json").read_text())
    path.write_text(json.dumps(made | {"rests_on": {"fit": 0.3}}))
    assert Run.open(copy).analysis("probe") is None


def test_a_released_result_is_shown_and_made_again_with_its_own_options(tmp_path):
    run = Run.open(shutil.copytree(STORED / "format-4", tmp_path / "run"))
    path = run.path / "fit/summary.json"
    path.write_text(path.read_text().replace('"floor": 0.005', '"floor": 0.007'))
    assert run.fitted.untested
    study.ensure(run, "fit", keep=True)
    assert not run.fitted.untested and run.fit["floor"] == 0.007


@pytest.mark.parametrize(
    ("code", "project", "cause"),
    [
        ("import missing_library", PROJECT, "missing_library"),
        (MODULE.replace('"norms"', '"probe"'), PROJECT.replace("norms =", "probe ="), "is taken"),
        (MODULE, PROJECT.replace("norms =", "lengths ="), "its command"),
    ],
    ids=["broken", "taken", "misnamed"],
)
def test_a_faulty_package_is_named_and_stops_no_other_command(install, code, project, cause):
    install(code, project)
    with pytest.warns(UserWarning, match=cause):
        assert "Probe every layer" in text_of("--help")
