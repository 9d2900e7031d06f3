"""Write the fixtures of the current formats, in place of any that are here.

    PYTHONPATH=tests python tests/study/stored/make.py

Repeat it while a format is unreleased. Once it is released, its fixture must never change.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import tiny
import wired
from coin import Coin

from beliefprobe import study
from beliefprobe.study.store.manifest import ExperimentManifest, RunManifest


def make(home):
    run = home / f"format-{RunManifest.model_fields['format_version'].default}"
    experiments = home / f"experiments-{ExperimentManifest.model_fields['format_version'].default}"
    others = {run.with_name(f"{run.name}-{x}"): y for x, y in (("watch", "watch"), ("own", Coin))}
    for folder in (run, experiments, *others):
        shutil.rmtree(folder, ignore_errors=True)
    # A model in memory leaves no path in the manifest.
    model = tiny.model(hidden_size=8, num_attention_heads=2, head_dim=4)
    given = {"tokenizer": tiny.tokenizer()}
    game = {"min_rounds": 3, "max_rounds": 3}
    study.play(model, run, games=10, game=game, **given)
    study.controls(run, only=["flips", "untrained", "attention"], model=model, **given)
    study.fit(run)
    study.probe(run, sites="answer", targets="h")
    study.order(model, experiments / "order", games=1, rounds=2, **given)
    for folder, task in others.items():
        study.play(model, folder, task=task, games=10, game=game, attention=False, **given)
        study.fit(folder)
    for folder in (run, experiments, *others):
        for path in [*folder.rglob(".lock*"), *folder.rglob("report.html")]:
            path.unlink()


def make_taught(home):
    """An adapter with a checkpoint, and its series without the runs. Paths become relative."""
    shutil.rmtree(home := home.resolve() / "taught", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        course = {"beta": 0.3, "steps": 4, "rank": 1, "checkpoints": 1}
        game = {"min_rounds": 3, "max_rounds": 3}
        study.organism("adapter", base=tiny.saved(Path("base")), game=game, **course)
        study.series("adapter", out="series", games=40)
        skipped = shutil.ignore_patterns("base", "runs", ".*", "*.html", "token*", "*.jinja")
        shutil.copytree(".", home, ignore=skipped)
        for path in home.rglob("*.json"):
            path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


def make_circuits(home):
    """The results alone."""
    shutil.rmtree(home := home / "circuits", ignore_errors=True)
    model = {"model": wired.model(), "tokenizer": wired.tokenizer()}
    with tempfile.TemporaryDirectory() as run:
        study.play(out=run, task="watch", games=90, game=wired.GAME, **model)
        study.circuit(run, **model)
        study.patch(run, hook="z", pairs=10, sites="prediction", **model)
        for name in ("circuit", "patch-z"):
            shutil.copytree(Path(run, name), home / name)


if __name__ == "__main__":
    make(Path("tests/study/stored"))
    make_taught(Path("tests/study/stored"))
    make_circuits(Path("tests/study/stored"))
