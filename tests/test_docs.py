"""Every command, name and link in the docs is checked, and every code block is run, small.

A page's blocks run in order, in one folder and one namespace. A block that cannot run must be
listed in NOT_RUN; any other that this file cannot run fails its page.
"""

import ast
import re
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path
from string import Template
from typing import NamedTuple

import pytest
import tiny
from command_line import command_names, parse, text_of

from beliefprobe import fitting, hooks, probes, study, tasks

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
TESTED_APART = {"extending.md": "norms"}  # with the command that the page adds

# By a pattern of its line, why a command is not run.
NOT_RUN = {
    r"^make (demo|test)": "It installs with pip; `make test` would also run this test again.",
    r"^make bench": "It installs the peers with pip, and times them for up to two hours.",
    r" --slurm": "It needs Slurm. test_sweep.py submits to stand-ins for its programs.",
    r"^accelerate launch": "It needs 8 GPUs. test_runs.py launches two processes on the CPU.",
}

# Each of these names is a link to one tiny model, which has a template that thinks.
MODELS = (
    "MODEL",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "Qwen/Qwen3-8B",
)

# Substitutions that make a block small, applied in this order.
GAMES, ROUNDS = 12, 3
SHORT = f"--setting min_rounds={ROUNDS} --setting max_rounds={ROUNDS}"
SMALLER = {
    r" --(games|repeats|budget) \d+| --setting m(ax|in)_rounds=\d+": "",
    r"^beliefprobe (run|play)(?!.*--replay)": rf"\g<0> --games {GAMES}",
    r"^beliefprobe (run|play|organism|ppo|check|recover|simulate)": rf"\g<0> {SHORT}",
    r"--reasoning \w+": r"\g<0> --budget 2 --stages 1",
    r"^beliefprobe (organism|ppo)": r"\g<0> --steps 2",
    r"^beliefprobe (simulate|recover|steer|erase|knockout)": rf"\g<0> --games {GAMES}",
    r"--checkpoints \d+": "--checkpoints 1",
    r"^beliefprobe series": r"\g<0> --games 40",
    r"^beliefprobe recover": r"\g<0> --repeats 1 --no-models",
    r"^beliefprobe steer": r"\g<0> --dose 1",
    r"^beliefprobe patch": r"\g<0> --pairs 10 --layers 1 --site answer",
    r"^beliefprobe circuit": r"\g<0> --pairs 5 --flips 1",
    r"epochs=20": "epochs=1",
    r"^beliefprobe contest": r"\g<0> --pairs 20",
    r"^beliefprobe order(?!.*--lists)": r"\g<0> --games 2 --rounds 2",
    r"^beliefprobe anchor(?!.*--items)": r"\g<0> --items item.csv",
    r"^beliefprobe anchor": r"\g<0> --design positions --sentences 4 --candidates 32 --samples 1",
    r"games=[25]00": "games=30",
    r"Coin\(max_rounds=20": f"Coin(min_rounds={ROUNDS}, max_rounds={ROUNDS}",
    r"free=True": "free=True, games=10",
    r"(?<=[ =\[])12(?=[\]),])|(?<=layer=)3": "1",  # The tiny model has two layers
    r"heads=\[0, 4\]": "heads=[0, 3]",  # and four heads.
    r'stage\("answer", 2\)': 'stage("answer", 1)',
    r"^(models|prompts|seeds) = \[([^,]+),.*": r"\1 = [\2]",
    r"^max_rounds = .*": f"min_rounds = {ROUNDS}\nmax_rounds = [{ROUNDS}]",
    r"^games = 1400": "games = 10",
    r"^localise = false": r'\g<0>\nitems = "item.csv"\ndesigns = ["positions"]\ncandidates = 32',
}

# A page's block of data: the file that it is, and its reader if the page's commands have none.
DATA = {
    ("agents.md", "json"): ("agent.json", "beliefprobe simulate --agent agent.json"),
    ("anchoring.md", "csv"): ("mine.csv", ""),
    ("game.md", "toml"): ("mine.toml", "beliefprobe play MODEL --prompt mine.toml"),
    ("order.md", "toml"): ("lists.toml", ""),
    ("scaling.md", "toml"): ("study.toml", ""),
    ("tasks.md", "toml"): ("mine.toml", "beliefprobe play MODEL --task watch --prompt mine.toml"),
}

# What a page takes its reader to have already: by a name in the fixture `given`, its places.
GIVEN = {
    "README.md": {
        "run": ["runs/base", "runs/a", "runs/b"],
        "organism": ["RUN"],
        "text": ["notes.txt"],
    },
    "behaviour.md": {"run": ["runs/mine"], "table": ["games.csv"], "people": ["people.csv"]}
    | {"logs": ["logs"]},
    "circuits.md": {"organism": ["runs/organism"]},
    "contest.md": {"organism": ["runs/organism"]},
    "interventions.md": {"organism": ["runs/organism"]},
    "kernels.md": {"organism": ["runs/organism"], "run": ["runs/SmolLM2-135M-Instruct"]},
    "models.md": {"run": ["runs/SmolLM2-135M-Instruct"]},
    "privilege.md": {"run": ["runs/mine"], "text": ["a.txt"], "other_text": ["b.txt"]},
    "probes.md": {"organism": ["runs/organism"], "run": ["runs/mine"]},
    "reading.md": {"organism": ["runs/organism"]},
    "run-folder.md": {"run": ["runs/SmolLM2-135M-Instruct"]},
    "views.md": {"organism": ["runs/organism"]},
    "switching.md": {"run": ["runs/mine"], "table": ["games.csv"], "motion": ["estimates.csv"]},
}


class Block(NamedTuple):
    language: str
    text: str


def blocks(page):
    text = PAGES[page].read_text(encoding="utf-8")
    found = re.findall(r"^ *(```+|~~~+)(.*?)\n(.*?)^ *\1", text, re.S | re.M)
    return [Block(language, text.replace("\\\n", " ")) for _, language, text in found]


def shell_lines(page):
    return [line for x in blocks(page) if x.language == "sh" for line in x.text.splitlines()]


def smaller(text):
    for pattern, replacement in SMALLER.items():
        text = re.sub(pattern, replacement, text, flags=re.M)
    return text


def run_shell(text, monkeypatch):
    variables = {}
    for line in filter(None, text.splitlines()):
        if any(re.search(pattern, line) for pattern in NOT_RUN):
            continue
        match shlex.split(Template(smaller(line)).substitute(variables), comments=True):
            case ["beliefprobe", *words]:
                assert text_of(*words), line
            case ["python", "benchmarks/precision.py", *words]:
                script = import_module("precision")
                monkeypatch.setattr(script, "SIZES", {"MODEL": (2 * GAMES, ROUNDS)})
                monkeypatch.setattr(sys, "argv", [script.__file__, *words])
                script.main()
            case [word] if "=" in word:
                variables.update([word.split("=", 1)])
            case _:
                pytest.fail(f"This line is neither run nor listed in NOT_RUN: {line}")


def run_python(text, names, page):
    """An expression whose comment starts with a number or None must have that value."""
    exec(compile(smaller(text), page, "exec"), names)
    for expression, value in re.findall(r"^(\w+\(.*\))  # (None|[\d.]+)(?::|$)", text, re.M):
        assert eval(expression, names) == ast.literal_eval(value), expression


def make_given(folder):
    tokenizer = tiny.tokenizer(template=tiny.THINKING)
    tokenizer.add_tokens([" W", " X", " Y", " Z"])  # the labels of game.md
    tiny.numerate(tiny.model(vocab_size=len(tokenizer)), tokenizer).save_pretrained(
        folder / "model"
    )
    tokenizer.save_pretrained(folder / "model")
    game = tasks.Game(min_rounds=ROUNDS, max_rounds=ROUNDS)
    study.run(folder / "model", folder / "run", games=GAMES, game=game)
    study.simulate("gpt-oss-20b", folder / "table.csv", games=GAMES, game=game)
    study.simulate("Humans", folder / "people.csv", games=GAMES, game=game)
    study.simulate("greedy", folder / "logs/greedy.csv", games=GAMES, game=game)
    motion = import_module("switchers").estimates("persistent", seed=0, runs=2, trials=30)
    motion.to_csv(folder / "motion.csv", index=False)
    (folder / "text.txt").write_text("The lamp by the bridge was red. " * 5)
    (folder / "other_text.txt").write_text("The mill was green. " * 9)
    (folder / "item.csv").write_text("question,low_anchor,high_anchor\nThe lamps,2,8\n")


@pytest.fixture
def given(once, request, tmp_path, monkeypatch):
    """A function that fills the working folder with what a page needs."""
    made = {path.stem: path for path in once("docs", make_given)[0].iterdir()}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    monkeypatch.setattr("beliefprobe.study.tools.ppo._TEST_GAMES", 1000)

    def fill(page):
        for name in map(Path, MODELS):
            name.parent.mkdir(exist_ok=True)
            name.symlink_to(made["model"])
        for name, places in (GIVEN.get(page, {}) | {"item": ["item.csv"]}).items():
            source = made.get(name) or Path(request.getfixturevalue("climbed")["run"])
            for place in places:
                (shutil.copytree if source.is_dir() else shutil.copy)(source, place)

    return fill


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x) and x not in TESTED_APART])
def test_every_block_runs_at_small_size(page, given, monkeypatch):
    given(page)
    code = [block for block in blocks(page) if block.language in ("sh", "python")]
    data = [block for block in blocks(page) if block not in code]
    assert sorted(x.language for x in data) == sorted(x for name, x in DATA if name == page)
    for language, text in data:
        file, reader = DATA[page, language]
        assert any(file in line for line in [reader, *shell_lines(page)])
        Path(file).write_text(smaller(text), encoding="utf-8")
        run_shell(reader, monkeypatch)
    names = {}
    for language, text in code:
        if language == "sh":
            run_shell(text, monkeypatch)
        else:
            run_python(text, names, page)


def test_every_exception_and_substitution_is_still_needed():
    text = "".join(block.text for page in PAGES for block in blocks(page))
    assert [x for x in [*NOT_RUN, *SMALLER, *MODELS] if not re.search(x, text, re.M)] == []


def test_the_study_of_the_docs_makes_its_grid_at_full_size(given):
    given("scaling.md")
    Path("study.toml").write_text(blocks("scaling.md")[0].text)
    assert len(study.sweep("study.toml", dry_run=True)["jobs"]) == 2 * (2 * 2 * 2 + 2)


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_as_written_and_names_and_links_exist(page):
    for line in [] if page in TESTED_APART else shell_lines(page):
        if found := re.search(r"(?:^beliefprobe|-m beliefprobe.study) (.*)", line):
            parse(*shlex.split(found[1], comments=True))
        elif found := re.match(r"make (\w+)", line):
            assert f"\n{found[1]}:" in (ROOT / "Makefile").read_text()
    text = PAGES[page].read_text(encoding="utf-8")
    for module in (fitting, hooks, probes, study, tasks):
        for name in re.findall(rf"(?<![\w./-]){module.__name__[12:]}\.(?!md|toml)(\w+)", text):
            assert hasattr(module, name) or name == TESTED_APART.get(page), name
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_every_command_is_listed_and_has_its_function():
    listed = PAGES["commands.md"].read_text(encoding="utf-8")
    assert all(f"`{name}" in listed and callable(getattr(study, name)) for name in command_names())
