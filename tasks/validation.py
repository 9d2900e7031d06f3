"""Settings that are checked when made, and complain in one line."""

import tomllib
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from string import Template
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

_SHOWN = 5  # faults


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: Any, source: object = None) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [cls._fault(fault) for fault in error.errors()[:_SHOWN]]
            raise ValueError(f"{f'{source}: ' if source else ''}{'; '.join(faults)}.") from error

    @classmethod
    def _fault(cls, fault: Any) -> str:
        message = fault["msg"].removeprefix("Value error, ")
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


def read_toml(path: Path, *, named: bool = False) -> dict[str, Any]:
    """With `named`, a message names the file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path if named else 'it'} is not a UTF-8 TOML file: {error}.") from error


def check_placeholders(name: str, text: str, needed: set[str], optional: set[str]) -> None:
    used, known = set(Template(text).get_identifiers()), needed | optional
    if not text:
        raise ValueError(f"{name} is empty")
    if not Template(text).is_valid():
        raise ValueError(f"{name} has a stray $; write $$ for a dollar sign")
    if unknown := used - known:
        raise ValueError(f"{name} has ${min(unknown)}, which is none of {sorted(known)}")
    if missing := needed - used:
        raise ValueError(f"{name} must contain ${min(missing)}")
