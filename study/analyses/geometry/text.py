"""A run's geometry in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.common.record import matching
from beliefprobe.study.common.text import estimate

from .result import Shaped


def describe_geometry(result: Shaped) -> Iterator[str]:
    own, untrained = (matching(result.layers, network=x) for x in (OWN, "untrained"))
    best = max(own, key=lambda x: x.r2_components.value)
    yield (
        f"At the {result.site} token, a layer's first {result.components} principal components "
        f"give {result.target} with an R² of at most {estimate(best.r2_components)}, in layer "
        f"{best.layer}. They hold {best.variance:.0%} of its variance, and the whole layer gives "
        f"{estimate(best.r2)}. That layer was picked on these same games."
    )
    if untrained:
        highest = max(x.r2_components for x in untrained)
        yield f"In an untrained network, the first components give at most {estimate(highest)}."
    else:
        yield "An untrained network might look the same. Run `controls`, and then `geometry` again."
