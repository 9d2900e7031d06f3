"""Settings that are checked when made, and complain in one line."""

import tomllib
from pathlib import Path
from string import Template
from typing import Any, Self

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
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            message = f"no such key (choose from {', '.join(cls.model_fields)})"
        return ": ".join([*map(str, fault["loc"]), message])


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
