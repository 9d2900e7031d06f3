"""Damage is refused and mended, and nothing that was stored or is the user's gets lost."""

import errno
import json
import os
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import tiny
from reading import STORED, snapshot
from tiny import FINISHED

from beliefprobe import study
from beliefprobe.study import Run
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.reports import report
from beliefprobe.study.store.naming import short_names
from beliefprobe.study.store.stored import Stored
from beliefprobe.tasks import Game


def zero(path, *, silently=False):
    """The index stays, so that the file still opens. Silently is as a disk would do it."""
    content, status = path.read_bytes(), path.stat()
    start = 8 + int.from_bytes(content[:8], "little") if path.suffix == ".safetensors" else 4
    end = len(content) if path.suffix == ".safetensors" else 200
    path.write_bytes(content[:start] + bytes(end - start) + content[end:])
    if silently:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut(path):
    os.truncate(path, path.stat().st_size - 100)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("shards/*/tensors.safetensors", zero),
        ("shards/*/tensors.safetensors", cut),
        ("shards/*/games.parquet", cut),
        ("shards/*/checksums.json", Path.unlink),
        ("controls/untrained/shards/*/tensors.safetensors", zero),
        ("controls/flips/shards/*/flips.parquet", zero),
    ],
)
def test_a_damaged_shard_is_refused_kept_and_recorded_again(
    model_folder, finished, copy, pattern, damage
):
    damage(path := max(copy.glob(pattern)))
    damaged = snapshot(path.parent)
    for analyse in (study.fit, study.probe, study.report, lambda x: Run.open(x).verify()):
        with pytest.raises(ValueError, match=f"{path} is damaged"):
            analyse(copy)
    played = study.play(model_folder, copy, **FINISHED)["new_games"]
    assert (played > 0) == pattern.startswith("shards")
    assert snapshot(copy / "earlier/1" / path.parent.relative_to(copy)) == damaged
    assert not (copy / "probe").exists() and not (copy / "report.html").exists()
    study.controls(copy, only=["untrained", "flips"])
    ours, theirs = Run.open(copy), Run.open(finished["run"])
    pd.testing.assert_frame_equal(ours.flips(), theirs.flips(), atol=1e-4)
    for one, other in ((ours, theirs), (ours.control("untrained"), theirs.control("untrained"))):
        assert tiny.distance(one.activations("answer", 1), other.activations("answer", 1)) < 1e-4


def test_damage_that_leaves_no_date_shows_when_it_is_read(model_folder, copy):
    zero(max(copy.glob("shards/*/tensors.safetensors")), silently=True)
    shutil.rmtree(copy / "probe")
    run = Run.open(copy)
    for read in (run.verify, lambda: run.attention("path", 0), lambda: study.probe(copy)):
        with pytest.raises(ValueError, match="is damaged"):
            read()
    assert study.play(model_folder, copy, **FINISHED)["new_games"]


def test_zeros_show_in_a_run_without_checksums(tmp_path):
    run = Run.open(shutil.copytree(STORED / "format-4", tmp_path / "run"))
    run.verify()
    zero(run.path / "shards/0000000/tensors.safetensors")
    for read in (run.verify, lambda: run.activations("answer", 1)):
        with pytest.raises(ValueError, match="is damaged"):
            read()


@pytest.mark.parametrize("part", ["", "controls/untrained", "controls/flips"])
def test_games_that_occur_twice_are_refused_by_their_shards(copy, part):
    shard = min((copy / part / "shards").iterdir())
    twin = shutil.copytree(shard, shard.with_name("99999999999"))
    with pytest.raises(ValueError, match=f"occurs twice: in {shard} and in {twin}"):
        study.controls(copy)


def test_an_experiment_mends_a_damaged_part_and_keeps_other_results(model_folder, tmp_path):
    options = {"games": 2, "rounds": 2, "dtype": "float32"}
    first = study.order(model_folder, tmp_path, **options)
    assert study.order(model_folder, tmp_path, **options)["tokens"] == 0
    assert not (tmp_path / "earlier").exists()
    zero(tmp_path / "lists/0000001/orders.parquet")
    with pytest.raises(ValueError, match="0000001 is damaged"):
        study.report(tmp_path)
    moved = shutil.copytree(model_folder, tmp_path.with_name(f"{tmp_path.name}-model"))
    again = study.order(moved, tmp_path, **options)
    assert again["tokens"] and again["effects"] == first["effects"]
    assert (tmp_path / "earlier/1/lists/0000001").is_dir()
    before = snapshot(tmp_path / "results")
    Stored({"other": 1}, {}).write(tmp_path / "results")
    assert snapshot(tmp_path / "earlier/2/results") == before


def test_whatever_is_replaced_or_outdated_moves_to_earlier(copy):
    before, run = snapshot(copy), Run.open(copy)
    run.store("probe", run.analysis("probe"))
    assert not (copy / "earlier").exists()
    on_the_fit = run.analysis("probe").provenance
    for name in ("first", "second"):
        run.store("interventions", Stored({"results": [name]}, {}, on_the_fit))
    [(name, fit)] = run.analysis("fit").summary["agents"].items()
    run.store("fit", Stored({"agents": {name: fit | {"beta": 0.4}}}, {}))
    assert sorted(x.parent.name for x in copy.glob("*/summary.json")) == ["fit", "privilege"]
    kept = sorted(copy.glob("earlier/*/interventions/summary.json"))
    assert [json.loads(x.read_text())["results"] for x in kept] == [["first"], ["second"]]
    assert set(before.values()) <= set(snapshot(copy).values())


def test_a_command_rewrites_the_report_that_it_outdates_once(copy, monkeypatch, rewritten_reports):
    monkeypatch.setattr(report, "write_page", written := Mock(wraps=report.write_page))
    study.probe(copy, sites="outcome", targets="entropy")
    assert "entropy has R²" in (copy / "report.html").read_text() and written.call_count == 1
    study.privilege(copy)  # It changes nothing.
    study.switching(copy)  # It outdates the report, and also asks for one.
    assert written.call_count == 2


@pytest.mark.parametrize(
    ("option", "name"),
    [("out", "mine.html"), ("figure", "mine.pdf"), ("figures", "fit-behaviour.csv")],
)
def test_a_report_replaces_only_its_own_files(copy, tmp_path, option, name):
    other = shutil.copytree(STORED / "format-2", tmp_path / "other")
    (path := tmp_path / "out" / name).parent.mkdir()
    where = {option: path.parent if option == "figures" else path}
    path.write_text("the user's")
    with pytest.raises(FileExistsError, match="not written by this command"):
        study.report(copy, **where)
    assert snapshot(path.parent) == {Path(name): b"the user's"}
    path.unlink()
    study.report(copy, **where)
    study.report(copy.rename(tmp_path / "moved"), seed=1, **where)
    if option == "out":  # The stand-ins for figures are the same in every run.
        with pytest.raises(FileExistsError, match="shows other runs"):
            study.report(other, **where)
    path.write_bytes(path.read_bytes() + b"a label of the user's")
    with pytest.raises(FileExistsError, match="changed since"):
        study.report(tmp_path / "moved", **where)


def test_a_figure_may_change_and_gain_runs_but_lose_none(copy, tmp_path):
    one, other, path = Run.open(copy), Run.open(STORED / "format-2"), tmp_path / "figure.svg"
    for number, runs in enumerate([[one], [one], [one, other]]):
        Outputs("report", runs).write({path: bytes([number])})
    with pytest.raises(FileExistsError, match="shows other runs"):
        Outputs("report", [other]).write({tmp_path / "new.svg": b"", path: b"other"})
    assert path.read_bytes() == bytes([2]) and not (tmp_path / "new.svg").exists()


def test_a_released_page_is_moved_aside_unless_it_is_another_runs_own(copy, tmp_path):
    released = re.sub('<meta name="generator".*\n', "", (copy / "report.html").read_text())
    for path in (tmp_path / "old.html", copy / "report.html"):
        path.write_text(released)
    with pytest.raises(FileExistsError, match="report of its own folder"):
        study.report(STORED / "format-2", out=copy / "report.html")
    for path in (tmp_path / "old.html", copy / "report.html"):
        study.report(copy, out=path)
        assert "generator" in path.read_text()
    assert (tmp_path / "old.earlier.html").read_text() == released


@pytest.mark.parametrize("name", ["fit", "switching", "recover"])
def test_no_page_replaces_a_users_file(copy, tmp_path, name):
    (path := tmp_path / "mine.html").write_text("<title>Mine</title>")
    with pytest.raises(FileExistsError, match="not written by this command"):
        getattr(study, name)(*([] if name == "recover" else [copy]), report=path)


def test_no_local_path_reaches_a_page_or_its_figures(copy, model_folder, tmp_path, monkeypatch):
    labels, start = [], Picture.__init__

    def noting(picture, draw, *results, **name):
        labels.extend(name for x in results if isinstance(x, dict) for name in x)
        start(picture, draw, *results, **name)

    monkeypatch.setattr(Picture, "__init__", noting)
    urns = str(tmp_path / "other/copy")
    study.play(model_folder, urns, replay=copy, prompt="urns", dtype="float32")
    study.transfer(copy, urns, across=["wordings"], layer=1)
    shift = Run.open(STORED / "format-3").analysis("compare")
    fits = dict(zip([str(copy), urns], shift.summary["fits"].values(), strict=True))
    Run.open(copy).store(
        "compare", Stored(shift.summary | {"fits": fits, "beta": None}, shift.tables)
    )
    study.report(copy, urns, out=tmp_path / "both.html")
    text = (tmp_path / "both.html").read_text()
    assert "1 is copy (1); 2 is copy (2)" in text and "copy (2)" in labels
    assert tmp_path.parent.name not in " ".join([text, *labels])


def test_names_keep_a_hubs_owner_and_lose_a_users_folders():
    assert short_names(["a/m", "b/m"]) == ["a/m", "b/m"]
    assert short_names(["/home/ann/m", r"C:\Users\bo\m", "../../cy/m"]) == [
        "m (1)",
        "m (2)",
        "m (3)",
    ]


def test_a_read_only_run_is_analysed_and_left_as_it_is(copy, tmp_path, monkeypatch):
    for path in [*copy.glob(".lock*"), copy / "report.html"]:
        path.unlink()
    for name in ("probe", "kernel"):
        shutil.rmtree(copy / name)
    before, access = snapshot(copy), os.access
    monkeypatch.setattr(os, "access", lambda path, *a, **k: path != copy and access(path, *a, **k))
    assert study.fit(copy, seed=1, report=tmp_path / "fit.html")["seed"] == 1
    study.switching(copy, report=tmp_path / "switching.html")
    study.kernel(copy, figure=tmp_path / "kernels.svg")  # It must first probe for its layer.
    study.report(copy, out=tmp_path / "all.html")
    assert snapshot(copy) == before and len(pages := list(tmp_path.glob("*.html"))) == 3
    assert not any(tmp_path.parent.name in path.read_text() for path in pages)


def test_a_full_disk_does_not_block_an_organisms_retry(tmp_path, monkeypatch):
    recipe, fsync = {"beta": 0.3, "steps": 1, "game": Game(max_rounds=2)}, os.fsync

    def filling(file):
        if len(list(tmp_path.iterdir())) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space left"):
        patched.setattr(os, "fsync", filling)
        study.organism(tmp_path, **recipe)
    assert not (tmp_path / "config.json").exists()
    assert study.organism(tmp_path, **recipe)["seconds"] > 0
    assert study.organism(tmp_path, **recipe)["seconds"] == 0


@pytest.mark.parametrize("name", ["manifest.json", "fit/summary.json", "shards/*/checksums.json"])
def test_deeply_nested_json_in_a_run_is_named(copy, name):
    (path := min(copy.glob(name))).write_text("[" * 100_000)
    with pytest.raises(ValueError, match=str(path.parent)):
        study.report(copy)


def test_an_intervention_has_a_limit_on_its_games(copy):
    with pytest.raises(ValueError, match="at most 100,000"):
        study.knockout(copy, games=10**9)
