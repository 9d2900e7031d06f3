"""An option is declared once. To write docs/options.md again, run this file."""

import inspect
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from command_line import command

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.study import registry

ROOT = Path(__file__).parents[2]
OPENING = """# Options

This page is made from the commands' own declarations, as is each `--help`.
In Python and in a study file, an option goes by its name in the second column.
A flag that is marked … can be repeated.
Every command also takes `--json`, and one that writes a page takes `--no-open`.
"""
HEADER = "| Flag | Name | Default | Meaning |\n|---|---|---|---|"


def row(name, field, flag):
    words = flag.name or f"--{name.replace('_', '-')}"
    if field.default is True or "bool | None" in str(field.annotation):
        words += f"`, `--no-{words[2:]}"
    repeats = "…" if "list" in str(flag.reads or field.annotation) and words[0] == "-" else ""
    meaning, _, shown = field.description.removesuffix("]").partition("  [default: ")
    default = "required" if field.is_required() else field.default
    if isinstance(default, list):
        default = ", ".join(map(str, default))
    default = {"True": "on", "False": "off", "None": ""}.get(str(default), default)
    return f"| `{words}`{repeats} | `{name}` | {shown or default} | {meaning} |"


def page():
    users = defaultdict(list)
    for name, options in registry.commands().items():
        for key, flag in options.flags().items():
            if options.__doc__ and (field := options.model_fields[key]).description:
                users[row(key, field, flag)].append(name)
    shared = {line: names for line, names in users.items() if len(names) > 2}
    parts = [OPENING]
    for name in filter(lambda x: registry.commands()[x].__doc__, registry.commands()):
        own = [line for line, names in users.items() if name in names and line not in shared]
        more = [re.findall("`(.*?)`", line)[0] for line, names in shared.items() if name in names]
        parts += [f"## {name}\n", *(["\n".join([HEADER, *own, ""])] if own else [])]
        if more:
            parts.append(f"[Shared](#shared-options): {', '.join(f'`{x}`' for x in more)}.\n")
    lines = [f"{line} {', '.join(names)} |" for line, names in shared.items()]
    header = HEADER.replace("\n", " Commands |\n") + "---|"
    return "\n".join([*parts, "## Shared options\n", header, *lines, ""])


def test_the_docs_list_the_options_as_they_are_declared():
    assert (ROOT / "docs/options.md").read_text(encoding="utf-8") == page()


def test_a_function_shows_its_options_and_names_the_nearest_to_a_wrong_one():
    signature = inspect.signature(study.patch)
    assert next(iter(signature.parameters)) == "run" and signature.parameters["lag"].default == 3
    assert "lag: Ask from 0" in study.patch.__doc__
    with pytest.raises(InputError, match="the nearest is layers"):
        study.patch("run", layer=3)
    with pytest.raises(TypeError):
        study.patch("run", 3)


@pytest.mark.parametrize("layers", [1, np.int64(1), [1], (1,), range(1, 2), np.array([1])])
def test_python_gives_numbers_in_any_form(layers):
    assert registry.commands()["patch"].parse({"run": "run", "layers": layers}).layers == [1]


def test_no_help_imports_numpy():
    script = """
import sys
from beliefprobe.study import cli, registry
for words in [[], *([name] for name, x in registry.commands().items() if x.__doc__)]:
    cli.app([*words, "--help"], standalone_mode=False)
sys.exit("numpy" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "--control-round" in done.stdout


def test_only_bad_input_loses_its_traceback(monkeypatch):
    assert command("optimal", "--setting", "buttons=1").exit_code == 2
    monkeypatch.setattr("beliefprobe.study.tools.optimal.Optimal", lambda _: np.ones(2) + [1] * 3)
    with pytest.raises(ValueError, match="broadcast"):
        command("optimal")


def test_every_subpackage_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = [
        x.parent for top in listed["package-dir"].values() for x in (ROOT / top).rglob("*.py")
    ]
    found = {".".join(["beliefprobe", *x.relative_to(ROOT).parts]) for x in folders}
    assert found == set(listed["packages"])


if __name__ == "__main__":
    (ROOT / "docs/options.md").write_text(page(), encoding="utf-8")
