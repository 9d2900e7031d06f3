from pathlib import Path

import pytest
import tiny
import torch

from beliefprobe import study
from beliefprobe.study import display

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


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return tiny.saved(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def finished(model_folder, tmp_path_factory):
    """The result of a whole run. Copy its folder before changing it."""
    out = tmp_path_factory.mktemp("runs") / "tiny"
    return study.run(model_folder, out, games=60, game=tiny.SHORT, dtype="float32")


@pytest.fixture(scope="session")
def organism(tmp_path_factory):
    return study.organism(tmp_path_factory.mktemp("models") / "organism", **tiny.RECIPE)


@pytest.fixture(scope="session")
def climbed(organism, tmp_path_factory):
    """The result of that organism's run. Copy its folder before changing it."""
    out = tmp_path_factory.mktemp("runs")
    return study.run(organism["model"], out, games=150, hooks=["z"], dtype="float32")


@pytest.fixture
def outside_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the paper's pilot data is not beside this checkout")
    return folder
