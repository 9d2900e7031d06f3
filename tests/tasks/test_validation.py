"""Every reader of JSON or TOML names a file that it cannot read."""

import re
from functools import partial

import pytest

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import MAX_DEPTH, read_json, read_toml
from beliefprobe.tasks import Game, Prompt, load_agent, read_games
from beliefprobe.tasks.anchoring.designs import Wording
from beliefprobe.tasks.anchoring.lists import load_lists
from beliefprobe.tasks.items import load_items

JSON_READERS = [read_json, partial(read_games, game=Game()), partial(load_agent, game=Game())]
TOML_READERS = [read_toml, load_items, load_lists, Prompt.load, Wording.load_from]
DEPTHS = [MAX_DEPTH + 1, 400, 100_000]  # Python's parsers give up on the last only.


def assert_refused(readers, path, cause):
    for read in readers:
        with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{cause}") as raised:
            read(path)
        assert str(raised.value).count(path.name) == 1


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_json_is_refused(tmp_path, depth):
    for text in ("[" * depth + "]" * depth, '{"beta":' * depth + "1" + "}" * depth):
        (path := tmp_path / "deep.json").write_text(text)
        assert_refused(JSON_READERS, path, "nests over")


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_toml_is_refused(tmp_path, depth):
    key = "items." * depth + "x"
    arrays, tables = "[" * depth + "]" * depth, "{a=" * depth + "1" + "}" * depth
    for text in (f"items = {arrays}", f"items = {tables}", f"{key} = 1", f"[{key}]"):
        (path := tmp_path / "deep.toml").write_text(text)
        assert_refused(TOML_READERS, path, "nests over")


@pytest.mark.parametrize("content", [b"{", b"\xff\xfa\x00", b"9" * 5000])
def test_broken_content_is_refused(tmp_path, content):
    for name, readers in (("bad.json", JSON_READERS), ("bad.toml", TOML_READERS)):
        (tmp_path / name).write_bytes(content)
        assert_refused(readers, tmp_path / name, "is not")


def test_nesting_up_to_the_limit_is_read(tmp_path):
    (path := tmp_path / "a.json").write_text(text := "[" * MAX_DEPTH + "]" * MAX_DEPTH)
    assert str(read_json(path)) == text
