"""A contest in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.text import percent

from .result import Contested, Judged

_EITHER = "one rather than the other"


def describe_contest(result: Contested) -> Iterator[str]:
    (first, second), held, used = result.latents, result.held, result.used

    def parts(found: Judged) -> str:
        return (
            f"{first} explains {percent(found.first)} beyond {second}, and {second} explains "
            f"{percent(found.second)} beyond {first}. Together they explain "
            f"{percent(found.together)}"
        )

    if result.winner:
        yield f"Of {first} and {second}, {result.winner} wins. A third latent might beat both."
    elif held.winner and used and used.winner:
        yield f"Neither wins: the layer holds {held.winner}, but the answer follows {used.winner}."
    else:
        yield f"These games cannot tell {first} and {second} apart."
    verdict = f"holds {held.winner}" if held.winner else f"is not shown to hold {_EITHER}"
    yield (
        f"At the {result.site} token, layer {result.layer} {verdict}. Of its variance, "
        f"{parts(held)} beyond the task's baselines."
    )
    if not result.controlled:
        yield "An untrained network might hold the same. Run `controls` to compare one."
    if not used:
        yield f"There are no patches. {result.unpatched}"
        return
    verdict = f"follows {used.winner}" if used.winner else f"is not shown to follow {_EITHER}"
    yield (
        f"When that layer is patched, the answer {verdict}. Of its changes in {used.pairs} pairs "
        f"of games, {parts(used)}."
    )
