"""The logit lens in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.common.record import matching
from beliefprobe.study.common.text import estimate

from .result import SETTLED, Lensed


def describe_lens(result: Lensed) -> Iterator[str]:
    own, untrained = (matching(result.layers, network=x) for x in (OWN, "untrained"))
    lens, mark = f"the lens at the {result.site} token", f"at a correlation above {SETTLED}"
    if result.settles is None:
        yield f"In no stored layer is {lens} shown to settle on the model's final answer, {mark}."
    elif result.settles == result.last_layer:
        yield f"Before the last layer, {lens} is not shown to give the final answer, {mark}."
    else:
        yield f"From layer {result.settles} on, {lens} gives the model's final answer, {mark}."
    best = max(own, key=lambda x: x.r_ideal.value)
    yield (
        f"Its correlation with the ideal observer's answer is highest in layer {best.layer}, at "
        f"{estimate(best.r_ideal)}. That layer was picked on these same games."
    )
    if untrained:
        highest = max(x.r_ideal for x in untrained)
        yield f"In an untrained network, that correlation is at most {estimate(highest)}."
    else:
        yield f"There is no untrained network to compare. {result.uncontrolled}"
