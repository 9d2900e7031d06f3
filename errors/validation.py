"""Settings that are checked when made, and complain in one line."""

import json
import re
import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from string import Template
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from beliefprobe.errors import InputError

MAX_DEPTH = 50  # lists and tables, one inside another
_SHOWN = 5  # faults
_DEEP_KEY = re.compile(rf"(?m)^[ \t\[]*+(?:[\w\"' -]++\.){{{MAX_DEPTH}}}.*[=\]]")


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: Any, source: object = None) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [cls._fault(fault) for fault in error.errors()[:_SHOWN]]
            raise InputError(f"{f'{source}: ' if source else ''}{'; '.join(faults)}.") from error

    @classmethod
    def _fault(cls, fault: Any) -> str:
        message = fault["msg"].removeprefix("Value error, ").removesuffix(".")
        if fault["type"] == "extra_forbidden":
            *tables, key = fault["loc"]
            known = list(reduce(_inner, tables, cls).model_fields)
            [nearest] = get_close_matches(key.lower(), known, n=1, cutoff=0)
            message = f"no such key; the nearest is {nearest}, among {', '.join(known)}"
        return ": ".join([*map(str, fault["loc"]), message])


def _inner(outer: Any, key: str | int) -> Any:
    """The class of one of its tables. A number is a place in a list of them."""
    if isinstance(key, int):
        return outer
    kind = outer.model_fields[key].annotation
    return next(x for x in (*get_args(kind), kind) if hasattr(x, "model_fields"))


def read_json(path: Path, *, named: bool = True) -> Any:
    """Content that cannot be read is an InputError, which names the file if `named`."""
    fault = f"{path if named else 'it'} is not JSON"
    return _parsed(lambda: json.loads(path.read_bytes()), fault)


def read_toml(path: Path, *, named: bool = True) -> dict[str, Any]:
    """As `read_json`."""

    def parse() -> dict[str, Any]:
        text = path.read_text(encoding="utf-8-sig")
        if _DEEP_KEY.search(text):  # The parser's memory grows with the square of a key's depth.
            raise RecursionError
        return tomllib.loads(text)

    return _parsed(parse, f"{path if named else 'it'} is not a UTF-8 TOML file")


def _parsed(parse: Callable[[], Any], fault: str) -> Any:
    try:
        return _shallow(parse())
    except RecursionError:
        raise InputError(f"{fault} that can be read: it nests over {MAX_DEPTH} deep.") from None
    except ValueError as error:  # Its syntax, its encoding, or an integer too long to convert.
        raise InputError(f"{fault}: {error}.") from error


def _shallow(content: Any) -> Any:
    """What the parser's stack could just hold would overflow when it is checked or printed."""
    level: list[Any] = [[content]]
    for _ in range(MAX_DEPTH + 1):
        inner = (x for one in level for x in (one.values() if isinstance(one, dict) else one))
        level = [x for x in inner if isinstance(x, dict | list)]
    if level:
        raise RecursionError
    return content


def check_placeholders(name: str, text: str, needed: set[str], optional: set[str]) -> None:
    used, known = set(Template(text).get_identifiers()), needed | optional
    if not text:
        raise InputError(f"{name} is empty")
    if not Template(text).is_valid():
        raise InputError(f"{name} has a stray $; write $$ for a dollar sign")
    if unknown := used - known:
        raise InputError(f"{name} has ${min(unknown)}, which is none of {sorted(known)}")
    if missing := needed - used:
        raise InputError(f"{name} must contain ${min(missing)}")
