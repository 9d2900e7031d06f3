"""Figures of interventions: by dose, or each parameter's change."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.fit.changes import answer_name
from beliefprobe.study.pages.figures import GREY, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import Edited, Intervention, Interventions


def pictures(stored: Interventions) -> dict[str, Picture]:
    return {
        f"intervention_{i}": Picture(intervention, result, name="causal-intervention")
        for i, result in enumerate(stored.results, 1)
    }


def intervention(result: Intervention) -> Chart:
    chart = Chart(2.8)
    (_dose_curves if result.steers else _changes)(chart, result)
    chart.shared_legend("upper center", 3)
    return chart


def _dose_curves(chart: Chart, result: Intervention) -> None:
    measures: dict[str, Callable[[Edited], Estimate | None]] = {
        "logits along the belief": lambda row: row.shift,
        "change of β": lambda row: row.change.beta,
        "change of κ_f": lambda row: row.change.kappa_f,
    }
    grid = chart.grid(1, len(measures), sharex=True)
    for panel, (unit, measure) in zip(grid, measures.items(), strict=True):
        known = [(x.control, x.name, x.dose, *y) for x in result.conditions if (y := measure(x))]
        table = pd.DataFrame(known, columns=["control", "name", "dose", *Estimate._fields])
        for (control, condition), rows in table.groupby(["control", "name"]):
            colour, label = (GREY, "random") if control else (INK, "steered")
            panel.band(rows, "dose", color=colour, label=label, series=condition)
        panel.no_effect()
        panel.describe(x="dose", y=unit)
    if result.predicted:
        doses = np.unique([row.dose or 0 for row in result.conditions])
        grid[0].curve(doses, result.predicted * doses, "--", color=ORANGE, label="predicted")


def _changes(chart: Chart, result: Intervention) -> None:
    grid = chart.grid(1, 3, width_ratios=[1, 2, 4])
    for row in result.conditions:
        change = row.change
        omegas = {f"ω_f of {answer_name(row.fit, i)}": x for i, x in enumerate(change.omega_f)}
        kappas = {"κ_f": change.kappa_f, "κ_s": change.kappa_s}
        groups: list[Mapping[str, Estimate | None]] = [{"β": change.beta}, kappas, omegas]
        if not row.fit.kappa_s:
            del kappas["κ_s"]
        colour, label, shift = (GREY, "control", 0.12) if row.control else (INK, "edit", -0.12)
        for panel, group in zip(grid, groups, strict=True):
            for place, found in enumerate(group.values()):
                if found:
                    panel.dots(
                        place, found.value, found[1:], shift=shift, color=colour, label=label
                    )
                else:
                    look: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "center"}
                    absent = "not identified" if row.fit.memory else "none"
                    panel.text(place + shift, 0, absent, color=colour, **look)
            panel.categories("x", group)
            panel.set(xlim=(-0.5, len(group) - 0.5))
    for panel in grid:
        panel.no_effect()
        panel.update_datalim([(0, -0.05), (0, 0.05)])  # So that no change does not look like one.
        panel.autoscale(axis="y")
    grid[0].describe(y="change")
