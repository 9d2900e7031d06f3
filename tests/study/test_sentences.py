"""A sentence has to stay true for either sign, and for whatever the run lacks."""

import re

import pytest
from reading import STORED

from beliefprobe.study import Experiment
from beliefprobe.study.analyses.anchor.result import Anchored
from beliefprobe.study.analyses.anchor.text import describe_all
from beliefprobe.study.analyses.kernel.result import Kernels
from beliefprobe.study.analyses.kernel.text import describe_kernels


def mirrored(value):
    """The same result, with every estimate on the other side of zero."""
    if isinstance(value, list):
        return list(map(mirrored, value))
    if not isinstance(value, dict):
        return value
    ends = {"value": "value", "low": "high", "high": "low"}
    flipped = {key: -value[end] for key, end in ends.items() if value.get(end) is not None}
    return {key: mirrored(x) for key, x in value.items()} | flipped


def test_no_word_of_direction_stands_beside_a_negative_number():
    summary = Experiment.open(STORED / "experiments-1/anchor").results.summary
    text = " ".join(
        x for one in (summary, mirrored(summary)) for x in describe_all(Anchored(**one))
    )
    assert "−" in text
    assert not re.findall(r"(?:up by|down by|takes|loses?|loses a share of) −", text)
    assert not re.findall(r"−[\d.]+(?: \([^)]*\))? (?:more|higher) than", text)


@pytest.mark.parametrize(
    ("attention", "cause"), [(True, "too few answers attend"), (False, "recorded no attention")]
)
def test_a_missing_attentional_kernel_is_given_its_real_cause(attention, cause):
    summary = dict.fromkeys(["behavioural", "encoded", "attentional"]) | {"attention": attention}
    assert cause in list(describe_kernels(Kernels.model_construct(**summary)))[-1]
