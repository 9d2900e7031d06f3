"""Figures of switching: the models compared, the state over time, and probes by state."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from beliefprobe.study.common.record import has_interval
from beliefprobe.study.common.tables import Tables, where
from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart, Panel

from .result import Switcher

_STATES = {"bias": ORANGE, "evidence": INK}
_COLOURS = LinearSegmentedColormap.from_list("states", [ORANGE, "white", INK])
_POSTERIOR = "P(evidence state)"
_SHOWN_RUNS, _SHOWN_TRIALS, _NAMED = 50, 1000, 60
_BASELINES = {"belief": (GREEN, "-."), "last_and_own": (GREY, ":"), "untrained": ("black", "--")}


def comparison(subjects: Mapping[str, Switcher]) -> Chart:
    """A row for each subject."""
    chart = Chart(1.7 + 0.26 * min(len(subjects), _NAMED))
    mixing, lasting, criteria, staying = grid = chart.grid(1, 4, sharey=True)
    for y, (name, subject) in enumerate(subjects.items()):
        _compared(grid, y, name, subject)
    for panel in (mixing, lasting, criteria):
        panel.axvline(0, color=GREY, linewidth=0.6)
        panel.locator_params(axis="x", nbins=4)
    mixing.describe("Mixture over blend", "held-out nats per response")
    lasting.describe("HMM over mixture", "held-out nats per response")
    criteria.describe("Lead over the blend", "BIC")
    title = "Self-transition" if any(x.lasts for x in subjects.values()) else "No lasting states"
    staying.describe(title, "probability", xlim=(0, 1.02))
    names = [name[-30:] for name in subjects] if 1 < len(subjects) <= _NAMED else []
    for panel in grid:
        panel.categories("y", names)
    mixing.set(ylim=(len(subjects) - 0.5, -0.5))
    chart.shared_legend("lower center", 5)
    return chart


def _compared(grid: list[Panel], y: int, name: str, subject: Switcher) -> None:
    """One subject's dots in each panel."""
    mixing, lasting, criteria, staying = (
        partial(panel.dots, y, across=True, notes={"subject": name}) for panel in grid
    )
    if subject.gains:
        gains = {key: (x.value.value, x.value[1:]) for key, x in subject.gains.items()}
        mixing(*gains["pm_over_wm"], series="pm_over_wm", color="black")
        lasting(*gains["hmm_over_pm"], series="hmm_over_pm", color="black", shift=-0.15)
        control: dict[str, Any] = {"color": GREY, "marker": "x", "label": "shuffled"}
        lasting(*gains["shuffled_over_pm"], series="shuffled_over_pm", shift=0.15, **control)
    for model, marker, fill in (("pm", "s", "none"), ("hmm", "D", GREEN)):
        lead = subject.models["wm"].bic - subject.models[model].bic
        criteria(lead, series=model, color=GREEN, marker=marker, mfc=fill, label=model.upper())
    for shift, (kind, colour) in zip((-0.15, 0.15), _STATES.items(), strict=True):
        if subject.lasts and (state := getattr(subject.states, kind)).stay:
            dot = partial(staying, color=colour, shift=shift)
            ends = state.stay[1:] if has_interval(state.stay) else None
            dot(state.stay.value, ends, series=f"{kind} stay", label=f"{kind} state")
            dot(state.share.value, series=f"{kind} share", marker="|", markersize=7)


def posterior(states: pd.DataFrame, subject: Switcher) -> Chart:
    """The longest run on the left, and many runs on the right."""
    chart = Chart(2.7)
    one, many = chart.grid(1, 2, whole_x=True)
    if "game" in states:
        trunk, unit, step = where(states, site="decision"), "game", "round"
    else:
        unit, step = "run", "trial of the run"  # A table may number its trials across runs.
        trunk = states.assign(run="S" + states.session.astype(str) + " R" + states.run.astype(str))
        trunk[step] = trunk.groupby(unit).cumcount() + 1
        trunk = trunk[trunk[step] <= _SHOWN_TRIALS]
    lengths = trunk.groupby(unit, sort=False).size()
    rows = trunk[trunk[unit] == lengths.idxmax()]
    label = "presses" if unit == "game" else "trials"
    one.curve(rows[step], rows.evidence, ".-", color=INK, linewidth=0.8, markersize=3, label=label)
    if unit == "game":
        answers = where(states, site="answer", game=lengths.idxmax())
        one.dots(answers[step], answers.evidence, shift=0.5, mfc="none", label="answers")
        one.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    one.describe(f"The longest {unit}", step, _POSTERIOR, ylim=(-0.03, 1.03))

    shown = trunk[trunk[unit].isin(lengths.index[:_SHOWN_RUNS])]
    cells = shown.pivot(index=unit, columns=step, values="evidence").reindex(shown[unit].unique())
    image = many.heatmap(cells, _POSTERIOR, vmin=0, vmax=1, cmap=_COLOURS)
    chart.colorbar(image, ax=many, label=_POSTERIOR)
    all_shown = len(lengths) <= _SHOWN_RUNS
    many.describe(f"Every {unit}" if all_shown else f"The first {len(cells)} {unit}s")
    if not subject.switches:
        warning = "No switching is shown: these states may be an artefact of the fit"
        one.heading = many.heading = warning
        chart.suptitle(warning, color=ORANGE)
    return chart


def probes(tables: Tables) -> Chart:
    """A row for each site: the state on the left, and h within each state on the right."""
    layers = tables["layers"]
    sites = layers.site.unique() if len(layers) else ["answer"]
    chart = Chart(0.6 + 2.3 * len(sites))
    grid = chart.grid(len(sites), 2, whole_x=True)
    for site, left, right in zip(sites, grid[::2], grid[1::2], strict=True):
        for panel, curve, colour, label in (
            (left, "state", "black", "the state"),
            (right, "bias", _STATES["bias"], "h in the bias state"),
            (right, "evidence", _STATES["evidence"], "h in the evidence state"),
        ):
            rows = where(layers, site=site, curve=curve)
            panel.band(rows, "layer", "r2", color=colour, marker="", label=label)
            if curve != "evidence":
                panel.baselines(rows, "layer", _BASELINES, linewidth=1)
        for panel, title in ((left, "The state"), (right, "h within each state")):
            lowest = np.clip(panel.get_ylim()[0], -1, -0.1)
            title += f", at the {site} token" if panel.rows else ": too few choices"
            panel.describe(title, "layer", "held-out R²", ylim=(lowest, 1.03))
    chart.shared_legend("lower center", 6)
    return chart
