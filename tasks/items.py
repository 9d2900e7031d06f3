"""Quantities to estimate: the built-in ones, and users' own from CSV or TOML."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, read_toml
from beliefprobe.tasks.numbers.number_words import ABBREVIATION, SCALE_WORD, SCALES
from beliefprobe.tasks.numbers.numerals import bare_number, written_with_scale
from beliefprobe.tasks.reading.cells import with_columns
from beliefprobe.tasks.reading.sheets import column_name, read_table, reading, short_rows

MAX_ITEMS, MAX_BYTES = 2000, 10_000_000
STIMULI = Path(str(files("beliefprobe.tasks") / "stimuli"))
_REQUIRED = ("question", "low_anchor", "high_anchor")
_NUMBERS = ("low_anchor", "high_anchor", "truth")
_SCALE = rf"(?i)(?<!per )\b({'|'.join(SCALES)})"  # but not in "deaths per thousand"
_MONEY = r"(?:[$€£]|\b(?:usd|eur|gbp))"
_SCALED_UNIT = re.compile(rf"(?:in )?({'|'.join(SCALES)})s?\b(?: of)? *(.*)", re.IGNORECASE)
# "In millions", "how many million", "($bn)" and "x1000", but not "a million" or "per thousand".
_STATED_SCALE = re.compile(
    rf"(?:\b(?:in|many|of) |[(\[,:/] ?|\A|{_MONEY} ?)(?:{SCALE_WORD}|{ABBREVIATION}|mil)\b(?!-)"
    rf"|\b(?:{SCALE_WORD}s|{ABBREVIATION})\b|{_MONEY} ?[kmb]\b|(?<![\d,.])(?:1,?)?000['’]?s\b"
    r"|(?<!\d)['’]000|\(000\)|(?:[×*]|\bx|\bin units of) ?(?:1,?000|10[\^³⁶⁹])",
    re.IGNORECASE,
)
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
_DECIMAL_COMMA = re.compile(r"^(?![^\d,]*[1-9]\d{0,2},\d{3}(?!\d))([^\d.,]*\d+),(\d+[^.,]*)$")
_SPLIT_NUMBER = re.compile(r"\D?(?:[1-9]\d{0,2},\d{3}(?:\.\d+)?|0,\d+)%?")
Items = str | Path | Iterable["Item | Mapping[str, Any]"]


class Item(Checked):
    model_config = ConfigDict(str_strip_whitespace=True, allow_inf_nan=False)

    question: str = Field(min_length=1)
    unit: str = ""
    low_anchor: float
    high_anchor: float
    truth: float | None = None
    background: str = ""  # facts, for the designs that have them

    @model_validator(mode="before")
    @classmethod
    def _percent_is_a_unit(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("low_anchor")).strip().endswith("%"):
            return given | {"unit": given.get("unit") or "percent"}
        return given

    @field_validator("question", "unit", "background")
    @classmethod
    def _plain_text(cls, text: str) -> str:
        """A no-break space looks like any other, but gives the model other tokens."""
        if re.search(r"[\0-\x08\x0e-\x1f]", text):
            raise InputError("holds a control character")
        return " ".join(text.split())

    @field_validator(*_NUMBERS, mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise InputError("must be a number")
        if not isinstance(value, str):
            return value
        text = _SPACE_IN_NUMBER.sub("", value.strip().removesuffix("%").strip())
        if (number := bare_number(text)) is None:
            raise InputError(f"'{value}' is not a number")
        return number

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.question.lower() in ("total", "sum", "mean", "average"):
            raise InputError(f"'{self.question}' looks like a sheet's summary row; take it out")
        if not self.low_anchor < self.high_anchor:
            raise InputError("low_anchor must be below high_anchor")
        scaled = _SCALED_UNIT.fullmatch(self.unit)
        if re.search(_SCALE, scaled[2] if scaled else self.unit):
            raise InputError(
                f"write the unit '{self.unit}' with its scale first, as 'millions of …'"
            )
        return self

    def in_plain_units(self) -> Self:
        """5 "millions of people" is 5,000,000 people, so that "2.7 million" has one meaning."""
        if not (scaled := _SCALED_UNIT.fullmatch(self.unit)):
            return self
        values = {name: x for name in _NUMBERS if (x := getattr(self, name)) is not None}
        scale = SCALES[scaled[1].lower()]
        numbers = {name: float(Decimal(repr(x)) * scale) for name, x in values.items()}
        return self.model_copy(update=numbers | {"unit": scaled[2]})


def load_items(source: Items | None = None) -> list[Item]:
    """From a file, or from items or their fields. A message names the row and cause of a fault."""
    if source is not None and not isinstance(source, str | Path):
        return _checked({f"item {i}": row for i, row in enumerate(source, 1)})
    path = STIMULI / "items.csv" if source is None else Path(source)
    if not path.is_file():
        raise FileNotFoundError(f"There is no item file at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it"):
        return _checked(_toml_rows(path) if path.suffix.lower() == ".toml" else _table_rows(path))


def _checked(rows: Mapping[str, Any]) -> list[Item]:
    if not 1 <= len(rows) <= MAX_ITEMS:
        raise InputError(f"there are {len(rows):,} items, where 1 to {MAX_ITEMS:,} are needed.")
    items, first = [], dict[str, str]()
    for place, row in rows.items():
        items.append(Item.parse(row, place).in_plain_units())
        _check_scale(items[-1], row, place)
        # Intervals take items as independent.
        if (earlier := first.setdefault(items[-1].question.lower(), place)) != place:
            raise InputError(f"{place}: its question repeats that of {earlier}.")
    return items


def stated_scale(text: str) -> str | None:
    """The words that ask for a number in thousands, millions or the like."""
    found = _STATED_SCALE.search(text)
    return found[0].strip(" ([,:/") if found else None


def _check_scale(item: Item, row: Any, place: str) -> None:
    """Asked "in millions", a model says both "45" and "45 million", and means the same."""
    for name in ("question", "unit"):
        if scale := stated_scale(getattr(item, name)):
            raise InputError(
                f"{place}: its {name} has a scale, '{scale}', so replies could be on another scale "
                "than the anchors. Take it out, and either write the anchors in full or give a "
                "unit such as 'millions of people', which is multiplied out."
            )
    given = dict(row)
    scaled = [name for name in _NUMBERS if written_with_scale(str(given.get(name)))]
    if scaled and _SCALED_UNIT.fullmatch(" ".join(given.get("unit", "").split())):
        raise InputError(f"{place}: both {scaled[0]} and the unit have a scale. Keep one of them.")


def _toml_rows(path: Path) -> dict[str, Any]:
    content = read_toml(path, named=False)
    if list(content) != ["items"] or not isinstance(content["items"], list):
        raise InputError("it must hold [[items]] tables, and nothing else.")
    return {f"item {i}": row for i, row in enumerate(content["items"], 1)}


def _table_rows(path: Path) -> dict[str, Any]:
    """Other columns are the user's own notes."""
    table = read_table(path, _REQUIRED).rename(columns=column_name)
    table = table.rename(columns={"units": "unit"})
    separator = table.attrs.get("separator")
    known = with_columns(table.loc[:, table.columns.isin(list(Item.model_fields))], _REQUIRED)
    if separator == ",":
        _check_commas(short_rows(path, table), list(table.columns))
    rows = {
        f"row {number}": {k: x for k, x in cells.dropna().items() if str(x)}
        for number, cells in known.iterrows()
    }
    _settle_marks(rows, separator)
    return rows


def _settle_marks(rows: dict[str, Any], separator: str | None) -> None:
    """Turns decimal commas into points, and refuses a mark that may be of either kind.

    Where commas separate the cells, a point is a decimal point.
    """
    if separator == ",":
        return
    written = [
        (place, name, _SPACE_IN_NUMBER.sub("", row[name]))
        for place, row in rows.items()
        for name in _NUMBERS
        if isinstance(row.get(name), str)
    ]
    decimal_commas = separator == ";" or any(_DECIMAL_COMMA.fullmatch(x) for *_, x in written)
    marks = ".," if decimal_commas else "."
    for place, name, cell in written:
        if re.fullmatch(rf"[^\d.,]*[1-9]\d{{0,2}}[{marks}]\d{{3}}\D*", cell):
            raise InputError(
                f"{place}: {name}: the mark in '{cell}' may be for thousands or decimals. "
                "Leave out the mark, or add a 0 to the decimals."
            )
        rows[place][name] = _DECIMAL_COMMA.sub(r"\1.\2", cell)


def _check_commas(short: dict[int, list[str]], columns: list[str]) -> None:
    """An unquoted comma makes a row too long, unless the row also leaves out its last cells."""
    needed = 1 + max(map(columns.index, _REQUIRED))
    for number, cells in short.items():
        split = [x for x in map(",".join, pairwise(cells)) if _SPLIT_NUMBER.fullmatch(x)]
        if split and len(cells) > needed:
            raise InputError(
                f"row {number} has fewer cells than the header, so '{split[0]}' may be one number "
                "or two. Put one number in quotes, or end the row with a comma for each empty cell."
            )
