"""Every command, name and link in the docs is checked, and the pages for newcomers are run."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from beliefprobe import fitting, hooks, probes, study, tasks
from beliefprobe.study.cli import app
from beliefprobe.study.studies import Study

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
CLI = get_command(app)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.search(r"(?:^beliefprobe|-m beliefprobe.study) (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_names_and_links_exist(page):
    for name, *words in commands(page):
        CLI.commands[name].make_context(name, words)
    text = PAGES[page].read_text(encoding="utf-8")
    for block in blocks(page, "python"):
        compile(block, page, "exec")
    for module in (fitting, hooks, probes, study, tasks):
        for name in re.findall(rf"(?<![\w./-]){module.__name__[12:]}\.(?!md|toml)(\w+)", text):
            assert hasattr(module, name), name
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_every_command_is_listed_and_has_its_function():
    listed = PAGES["commands.md"].read_text(encoding="utf-8")
    assert all(f"`{name}" in listed and callable(getattr(study, name)) for name in CLI.commands)


def test_the_study_of_the_docs_makes_its_grid(tmp_path):
    (path := tmp_path / "study.toml").write_text(blocks("scaling.md", "toml")[0])
    assert len(Study.read(path).jobs(tmp_path)) == 2 * (2 * 2 * 2 + 2)


@pytest.mark.usefixtures("quick_pages")
def test_getting_started_and_the_api_run_as_written_at_small_size(
    model_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "HuggingFaceTB").mkdir()
    (tmp_path / "HuggingFaceTB/SmolLM2-135M-Instruct").symlink_to(model_folder)
    smaller = {
        "organism": "--steps 2 --setting max_rounds=3",
        "run": "--games 20 --setting max_rounds=3 --no-controls --no-open",
        "report": "--no-open",
    }
    for name, *words in commands("getting-started.md"):
        done = CliRunner().invoke(app, [name, *words, *smaller.get(name, "").split()])
        assert done.exit_code == 0, done.stderr
    names = {}
    exec("".join(blocks("getting-started.md", "python") + blocks("api.md", "python")), names)
    assert len(names["picture"].data) and list(tmp_path.glob("figures/*.pdf"))
