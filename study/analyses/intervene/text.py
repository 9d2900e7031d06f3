"""Interventions in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.analyses.fit.changes import describe_change
from beliefprobe.study.common.text import capitalised, estimate, number

from .result import Edited, Intervention


def describe_intervention(result: Intervention) -> Iterator[str]:
    conditions = result.conditions
    # Of a dose curve, the strongest dose: the positive one, if there are two.
    strongest = max((x.dose or 0 for x in conditions), key=lambda dose: (abs(dose), dose))
    for row in (x for x in conditions if (x.dose or 0) == strongest):
        subject = f"As a control, {row.name}" if row.control else capitalised(row.name)
        dose = "" if row.dose is None else f", at a dose of {row.dose:g},".replace("-", "−")
        effects = describe_change(result.before, row.fit, row.change)
        yield f"{subject}{dose} {effects}.{_shift(result, row)}"
    if result.over_control:
        effects = describe_change(conditions[1].fit, conditions[0].fit, result.over_control)
        yield f"Compared with that control, the edit {effects}."
    if not (result.before.identified or result.before.memory):
        yield "Without the edit, these games' answers do not follow the observer, so κ is left out."
    elif not result.before.identified:
        yield "These games do not identify β without the edit, so β and κ are left out."
    if any(row.fit.identified and row.fit.misfit for row in conditions):
        yield (
            "Under an edit, no single leak describes the answers any more. So β there only sums "
            "up how the weights of the rounds have moved."
        )
    if result.last_layer:
        yield "This includes the last layer, which feeds the logits directly and locates nothing."
    yield (
        f"These are {result.games:,} new games, {'played freely' if result.free else 'replayed'} "
        f"under each edit. Rounding alone moves the answers' logits by about {result.noise:.1g}."
    )


def _shift(result: Intervention, row: Edited) -> str:
    if row.shift:
        predicted = ""
        if result.predicted and not row.control:
            predicted = f", where {number(result.predicted * (row.dose or 0))} is predicted"
        return f" Along that belief, the logits change by {estimate(row.shift)}{predicted}."
    some, whose = "", "The answers'"
    if row.reached < result.answers:
        some, whose = f" It reaches {row.reached:,} of the {result.answers:,} answers.", "Their"
    return some if row.distance is None else f"{some} {whose} logits move by {row.distance:.2g}."
