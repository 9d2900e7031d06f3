import gc
import json
import os
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from drawing import blank_figures, drawing
from filelock import FileLock

from beliefprobe import study
from beliefprobe.study import calling
from beliefprobe.study.sweeps.worker import JobFolder

REWRITE_REPORTS = calling.rewrite_report


def pytest_collection_finish():
    """The libraries' objects live to the end, and each search of them for garbage is slow."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _quick_reports():
    """Figures are blank, and a command does not write again a report that it outdates."""
    with blank_figures(), pytest.MonkeyPatch.context() as patched:
        patched.setattr(calling, "rewrite_report", lambda folder: None)
        yield


@pytest.fixture
def rewritten_reports(monkeypatch):
    monkeypatch.setattr(calling, "rewrite_report", REWRITE_REPORTS)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def in_this_process(monkeypatch):
    """A sweep's jobs, as each new process would import torch again. Gives the names of those
    that were started."""
    started = []

    def work(record):
        started.append(record.path.name)
        record.work()

    monkeypatch.setattr(JobFolder, "work_apart", work)
    return started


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
    """The result of a call like that of `study.run`, with a copy of its folder for this worker."""

    def ran(name, run, model, **options):
        folder, text = once(f"{name}-run", lambda out: run(model, out, **options))
        copy = shutil.copytree(folder, tmp_path_factory.mktemp("runs") / name)
        result = calling.Printed(json.loads(text.replace(str(folder), str(copy))))
        result.command = "run"
        return result

    return ran


@pytest.fixture(scope="session")
def model_folder(once):
    return once("tiny", lambda folder: str(tiny.saved(folder)))[0]


@pytest.fixture(scope="session")
def finished(model_folder, own_run):
    """The result of a whole run. Copy its folder before changing it."""
    return own_run("tiny", drawing()(study.run), model_folder, **tiny.FINISHED)


@pytest.fixture
def copy(finished, tmp_path):
    """A copy of that run's folder."""
    return shutil.copytree(finished["run"], tmp_path / "copy")


@pytest.fixture(scope="session")
def organism(once):
    return json.loads(once("organism", lambda folder: study.organism(folder, **tiny.RECIPE))[1])


@pytest.fixture(scope="session")
def climbed(organism, own_run):
    """The result of that organism's run. Copy its folder before changing it."""
    options = {"games": 150, "hooks": ["z"], "dtype": "float32"}
    return own_run("climbed", drawing()(study.run), organism["model"], **options)


@pytest.fixture
def outside_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the paper's pilot data is not beside this checkout")
    return folder
