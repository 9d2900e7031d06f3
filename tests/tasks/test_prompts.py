from importlib.resources import files

import pytest

from beliefprobe.errors import InputError
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.prompts import Script

STANDARD = (files("beliefprobe.tasks.buttons") / "wordings/standard.toml").read_text()


@pytest.mark.parametrize("name", sorted({*Prompt.names()} - {"bare"}))  # which tells no rules
def test_the_rules_state_the_games_settings(name):
    rules = Script(Prompt.load(name), Game(buttons=3, biased_rate=0.8, fair_rate=0.35)).rules
    assert all(fact in rules for fact in ("3", "A, B, C", "80%", "35%"))


def test_a_users_file_can_relabel_buttons_and_swap_colours(tmp_path):
    extra = 'labels = ["W", "X", "Y", "Z"]\nred = "GREEN"\ngreen = "RED"\n'
    (tmp_path / "mine.toml").write_text(STANDARD + extra, encoding="utf-8-sig", newline="\r\n")
    prompt = Prompt.load(tmp_path / "mine.toml")
    script = Script(prompt, Game())
    assert script.feedback(1, RED) == "X shows GREEN."
    assert "shows GREEN 90%" in script.rules
    assert "\r" not in script.rules
    assert prompt.digest != Prompt.load("standard").digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("$colour", "$color", r"feedback has \$color"),
        ("$colour", "a light", r"must contain \$colour"),
        ("press button $button", "press $button now", r"must end with \$button"),
        ("100 points", "$100", "stray"),
        ("question =", "final =", "final: no such key"),
        ("version = 1", "version 1", "not a UTF-8 TOML file"),
        ("Available: $available.", "", r"must contain \$available"),
        ("version = 1", 'labels = ["X", "X", "Y", "Z"]', "4 distinct labels"),
    ],
)
def test_a_faulty_prompt_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(STANDARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        Script(Prompt.load(tmp_path / "mine.toml"), Game())
