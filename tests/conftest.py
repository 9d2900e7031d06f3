import json
import os
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from filelock import FileLock

from beliefprobe import study
from beliefprobe.study import display
from beliefprobe.study.gallery import Picture

REWRITE_REPORTS = display.rewrite_reports


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _no_rewritten_reports():
    """Drawing a report again after every command would add minutes to the suite."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(display, "rewrite_reports", lambda folders: None)
        yield


@pytest.fixture
def rewritten_reports(monkeypatch):
    monkeypatch.setattr(display, "rewrite_reports", REWRITE_REPORTS)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def quick_pages(monkeypatch):
    """Figures are built but not rendered as SVG, which is most of a report's time."""
    monkeypatch.setattr(Picture, "svg", b"<svg/>")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """From a name, and a function that fills a folder, to that folder and the function's JSON.
    The first worker to ask does the work for all."""
    home = tmp_path_factory.getbasetemp()
    home = home.parent if "PYTEST_XDIST_WORKER" in os.environ else home

    def made(name, make):
        with FileLock(home / f"{name}.lock"):
            if not (record := home / f"{name}.json").exists():
                record.write_text(json.dumps(make(home / "once" / name)))
        return home / "once" / name, record.read_text()

    return made


@pytest.fixture(scope="session")
def own_run(once, tmp_path_factory):
    """The result of `run`, with a copy of its folder for this worker."""

    def ran(name, model, **options):
        folder, text = once(f"{name}-run", lambda out: study.run(model, out, **options))
        copy = shutil.copytree(folder, tmp_path_factory.mktemp("runs") / name)
        result = display.Result(json.loads(text.replace(str(folder), str(copy))))
        result.command = "run"
        return result

    return ran


@pytest.fixture(scope="session")
def model_folder(once):
    return once("tiny", lambda folder: str(tiny.saved(folder)))[0]


@pytest.fixture(scope="session")
def finished(model_folder, own_run):
    """The result of a whole run. Copy its folder before changing it."""
    return own_run("tiny", model_folder, games=60, game=tiny.SHORT, dtype="float32")


@pytest.fixture(scope="session")
def organism(once):
    return json.loads(once("organism", lambda folder: study.organism(folder, **tiny.RECIPE))[1])


@pytest.fixture(scope="session")
def climbed(organism, own_run):
    """The result of that organism's run. Copy its folder before changing it."""
    return own_run("climbed", organism["model"], games=150, hooks=["z"], dtype="float32")


@pytest.fixture
def outside_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the paper's pilot data is not beside this checkout")
    return folder
