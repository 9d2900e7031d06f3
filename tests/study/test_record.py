"""A typed result gives back the JSON that it was read from, whatever shape its intervals have."""

import json
import math

import pytest
from reading import STORED

from beliefprobe.stats import Estimate
from beliefprobe.study import registry
from beliefprobe.study.common.record import Record
from beliefprobe.study.store.stored import Stored


class One(Record):
    x: Estimate | None


@pytest.mark.parametrize(
    ("values", "typed"),
    [
        ({"x": 2.0, "x_interval": [1, 3], "low": 7, "high": 8}, (2, 1, 3)),
        ({"x": 2.0, "x_low": 1, "x_high": 3, "low": 7, "high": 8}, (2, 1, 3)),
        ({"x": 0.0, "low": -1, "high": 3}, (0, -1, 3)),
        ({"x": 2.0, "x_interval": [1, None]}, (2, 1, math.nan)),
        ({"x": 2.0, "x_interval": None}, (2, math.nan, math.nan)),
        ({"x": None, "low": None, "high": None}, None),
    ],
)
def test_every_shape_of_interval_is_one_estimate_and_is_written_as_it_was(values, typed):
    assert One(**values).x == (typed and pytest.approx(typed, nan_ok=True))
    assert One(**values).dump() == values


def test_a_new_estimate_is_written_with_its_interval():
    assert One(x=Estimate(2, 1, 3)).dump() == {"x": 2, "x_interval": [1, 3]}
    assert One(x=None).dump() == {"x": None, "x_interval": None}


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("format-*/*/summary.json")), ids=lambda x: "/".join(x.parts[-3:-1])
)
def test_a_stored_result_loses_no_key_when_it_is_typed(path):
    def keys(value):
        inner = enumerate(value) if isinstance(value, list) else value.items()
        for key, x in inner:
            yield from ((key, *y) for y in keys(x)) if isinstance(x, dict | list) else [(key, x)]

    kinds = {x.Result.folder: x.Result for x in registry.analysis_commands()}
    typed = kinds[path.parent.name.partition("-")[0]].read(Stored.read(path.parent), path.parent)
    assert set(keys(json.loads(path.read_text()))) <= set(keys(typed.dump()))
