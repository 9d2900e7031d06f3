"""The stages of a thought in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.record import matching
from beliefprobe.study.common.text import estimate, number

from .result import TRACED, Traced

_BEFORE = {"decision": "a press", "answer": "an answer"}


def describe_stages(result: Traced) -> Iterator[str]:
    for site in dict.fromkeys(row.site for row in result.stages):
        for target in TRACED:
            first, *_, last = matching(result.stages, site=site, target=target)
            opening, start, end = f"In the thought before {_BEFORE[site]}", first.r2, last.r2
            if max(start.low, end.low) <= 0:  # A change between two failures means nothing.
                yield (
                    f"{opening}, {target} is not shown to be decodable at either end: R² is "
                    f"{number(start.value)}, and then {number(end.value)}."
                )
                continue
            control = "untrained" if "untrained" in last.baselines else "last_and_own"
            yield (
                f"{opening}, R² for {target} goes from {number(start.value)} to "
                f"{number(end.value)}, a change of {estimate(last.change)}. There it is "
                f"{last.versus(control)}."
            )
        before, *_, after = matching(result.forks, site=site, measure="best")
        yield (
            "Forced to answer before that thought, the model's probability for a most probable "
            f"button, minus a blind guess's, is {estimate(before.value)}; after the thought it is "
            f"{number(after.value.value)}, a change of {estimate(after.change)}."
        )
