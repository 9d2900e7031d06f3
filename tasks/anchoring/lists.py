"""Lists whose order should not matter, as users give them."""

from collections.abc import Iterable, Mapping
from itertools import permutations
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, read_toml
from beliefprobe.tasks.reading.sheets import reading

MAX_LISTS, MAX_LENGTH, MAX_BYTES = 2000, 100, 10_000_000
Lists = str | Path | Iterable["Listed | Mapping[str, Any]"]


class Listed(Checked):
    """Items, one to a line, between an opening and a question."""

    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    opening: str = ""
    items: tuple[str, ...] = Field(min_length=2, max_length=MAX_LENGTH)
    question: str = Field(min_length=1)
    reply: str = Field(default="Answer:", min_length=1)
    answers: tuple[str, ...] | None = Field(default=None, max_length=MAX_LENGTH)  # or the items
    supports: tuple[str, ...] | None = None  # for each item, the answer that it speaks for, or ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "" in (*self.items, *self.choices):
            raise InputError("an item or an answer is empty")
        if len(set(self.choices)) < max(len(self.choices), 2):
            raise InputError("it needs two or more answers, all different; by default, the items")
        for short, long in permutations(self.choices, 2):
            if long.startswith(short) and not long[len(short)].isalnum():
                raise InputError(f"the answer '{short}' cannot be told from the start of '{long}'")
        if self.supports and len(self.supports) != len(self.items):
            raise InputError("supports needs one entry for each item")
        if unknown := set(self.supports or ()) - {"", *self.choices}:
            raise InputError(f"supports names '{min(unknown)}', which is not an answer")
        return self

    @property
    def choices(self) -> tuple[str, ...]:
        return self.items if self.answers is None else self.answers

    @property
    def support(self) -> np.ndarray:
        """(item, answer): 1 where the item speaks for the answer, or is it."""
        return (np.array(self.supports or self.items)[:, None] == self.choices).astype(float)

    def turn(self, order: Iterable[int]) -> str:
        lines = [self.opening, *(f"- {self.items[i]}" for i in order), self.question]
        return "\n".join(filter(None, lines))


def load_lists(source: Lists) -> list[Listed]:
    """From a TOML file of one list or of [[lists]], or from lists or their fields."""
    if isinstance(source, Mapping | Listed):
        source = [source]
    if not isinstance(source, str | Path):
        return _checked(list(source))
    if not (path := Path(source)).is_file():
        raise FileNotFoundError(f"There is no file of lists at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it"):
        content = _plain_spaces(read_toml(path, named=False))
        several = content.pop("lists", [{}])
        if not isinstance(several, list) or not all(isinstance(x, dict) for x in several):
            raise InputError("write each list under a line [[lists]].")
        return _checked([content | one for one in several])  # What stands above them is shared.


def _plain_spaces(content: Any) -> Any:
    """A no-break space looks like any other, but gives the model other tokens."""
    if isinstance(content, dict):
        return {key: _plain_spaces(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(_plain_spaces, content))
    return content.replace("\xa0", " ") if isinstance(content, str) else content


def _checked(lists: list[Any]) -> list[Listed]:
    if not 1 <= len(lists) <= MAX_LISTS:
        raise InputError(f"there are {len(lists):,} lists, where 1 to {MAX_LISTS:,} are needed.")
    return [Listed.parse(one, f"list {i}") for i, one in enumerate(lists, 1)]
