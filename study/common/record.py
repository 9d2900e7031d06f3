"""Typed results, which are read from their JSON and written back with the same keys."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ConfigDict, model_serializer, model_validator

from beliefprobe.errors.validation import Checked
from beliefprobe.stats import Estimate, flatten
from beliefprobe.study.common.text import estimate

AnyRecord = TypeVar("AnyRecord", bound="Record")
T = TypeVar("T")


class Record(Checked):
    """A field of type `Estimate` is one object here, and a value with an interval in JSON.

    A new one is written as NAME and NAME_interval. A table's row has NAME_low and NAME_high, or
    low and high. Keys that no field names are kept as they are.
    """

    model_config = ConfigDict(
        extra="allow", frozen=False, defer_build=True, ser_json_inf_nan="constants"
    )

    def dump(self) -> dict[str, Any]:
        return json.loads(self.model_dump_json(exclude_unset=True))

    @classmethod
    @cache
    def _estimates(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if _is_estimate(field.annotation)]

    @model_validator(mode="before")
    @classmethod
    def _with_intervals(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = dict(given)
        for name in filter(given.__contains__, cls._estimates()):
            if isinstance(given[name], Estimate):
                values[f"{name}_interval"] = flatten({name: given[name]})[f"{name}_interval"]
            elif f"{name}_low" in given:
                values[name] = joined_ends(given[name], [given[f"{name}_{x}"] for x in _ENDS])
            elif "low" in given and f"{name}_interval" not in given:
                values[name] = joined_ends(given[name], [given[x] for x in _ENDS])
            else:
                values[name] = joined_ends(given[name], values.setdefault(f"{name}_interval", None))
        return values

    @model_serializer(mode="wrap")
    def _with_values(self, serialise: Any) -> Any:
        values = serialise(self)
        for name in filter(values.get, self._estimates()):
            found = getattr(self, name)
            values[name] = found.value if isinstance(found, Estimate) else [x.value for x in found]
        return values


_ENDS = ("low", "high")


def joined_ends(value: Any, ends: Any) -> Any:
    """An `Estimate`, with NaN for an end that it lacks. A list of values gives a list."""
    if isinstance(value, list | tuple):
        return [joined_ends(*pair) for pair in zip(value, ends, strict=True)]
    if value is None:
        return None
    return Estimate(value, *(math.nan if x is None else x for x in ends or (None, None)))


def exact(value: float) -> Estimate:
    """A number that has no interval."""
    return Estimate(value, math.nan, math.nan)


def only(by_name: Mapping[str, T]) -> T:
    """A run has one agent."""
    return next(iter(by_name.values()))


def has_interval(estimate: Estimate) -> bool:
    return not math.isnan(estimate.low)


def _is_estimate(kind: Any) -> bool:
    return kind is Estimate or (get_origin(kind) is not dict and Estimate in get_args(kind))


class Mean(Record):
    """A table's row. Any labels are among its other keys."""

    value: Estimate
    items: int = 0


def value_of(row: Mean | None, digits: int = 2) -> str:
    return estimate(row.value if row else None, digits)


def matching(rows: Iterable[AnyRecord], **labels: Any) -> list[AnyRecord]:
    return [row for row in rows if all(getattr(row, key) == x for key, x in labels.items())]


def find(rows: Iterable[AnyRecord], **labels: Any) -> AnyRecord | None:
    return next(iter(matching(rows, **labels)), None)
