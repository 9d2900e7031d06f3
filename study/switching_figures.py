"""Figures of switching: the models compared, the state over time, and probes by state."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    band,
    baselines,
    blank,
    dots,
    heatmap,
    legend,
    literal,
    panels,
)
from beliefprobe.study.switching_sentences import lasts
from beliefprobe.study.tables import Tables, where

_STATES = {"bias": ORANGE, "evidence": INK}
_COLOURS = LinearSegmentedColormap.from_list("states", [ORANGE, "white", INK])
_POSTERIOR = "P(evidence state)"
_SHOWN_RUNS, _SHOWN_TRIALS, _NAMED = 50, 1000, 60
_BASELINES = {"belief": (GREEN, "-."), "last_and_own": (GREY, ":"), "untrained": ("black", "--")}


def comparison(subjects: Mapping[str, Any]) -> Figure:
    """A row for each subject."""
    figure = blank(1.7 + 0.26 * min(len(subjects), _NAMED))
    mixing, lasting, criteria, staying = grid = figure.subplots(1, 4, sharey=True)

    for y, (subject_name, subject) in enumerate(subjects.items()):
        for panel, series, value, ends, style in _compared(subject):
            line = dots(grid[panel], y, value, ends, across=True, **style)
            line.columns |= {"series": series, "subject": subject_name}

    for axes in grid[:3]:
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.locator_params(axis="x", nbins=4)
    mixing.set(title="Mixture over blend", xlabel="held-out nats per response")
    lasting.set(title="HMM over mixture", xlabel="held-out nats per response")
    criteria.set(title="Lead over the blend", xlabel="BIC")
    switches = any(map(lasts, subjects.values()))
    staying.set(
        title="Self-transition" if switches else "No lasting states",
        xlabel="probability",
        xlim=(0, 1.02),
    )
    names = [literal(name[-30:]) for name in subjects] if 1 < len(subjects) <= _NAMED else []
    mixing.set_yticks(range(len(names)), names)
    mixing.set(ylim=(len(subjects) - 0.5, -0.5))
    legend(figure, loc="outside lower center", ncols=5)
    return figure


def _compared(subject: Mapping[str, Any]) -> Iterator[tuple[int, str, float, Any, dict[str, Any]]]:
    """Each of a subject's dots: its panel, series, value, interval and style."""
    gains: dict[str, tuple[int, dict[str, Any]]] = {
        "pm_over_wm": (0, {"color": "black"}),
        "hmm_over_pm": (1, {"color": "black", "shift": -0.15}),
        "shuffled_over_pm": (1, {"color": GREY, "marker": "x", "label": "shuffled", "shift": 0.15}),
    }
    for name, (panel, style) in gains.items() if subject["gains"] else ():
        gain = subject["gains"][name]
        yield panel, name, gain["value"], [gain["low"], gain["high"]], style
    for name, marker, fill in (("pm", "s", "none"), ("hmm", "D", GREEN)):
        lead = subject["models"]["wm"]["bic"] - subject["models"][name]["bic"]
        style = {"color": GREEN, "marker": marker, "mfc": fill, "label": name.upper()}
        yield 2, name, lead, None, style
    for shift, (name, colour) in zip((-0.15, 0.15), _STATES.items(), strict=True):
        if lasts(subject) and (state := subject["states"][name])["stay"] is not None:
            style = {"color": colour, "shift": shift}
            labelled = style | {"label": f"{name} state"}
            yield 3, f"{name} stay", state["stay"], state["stay_interval"], labelled
            yield 3, f"{name} share", state["share"], None, style | {"marker": "|", "markersize": 7}


def posterior(states: pd.DataFrame, subject: Mapping[str, Any]) -> Figure:
    """The longest run on the left, and many runs on the right."""
    figure, (one, many) = panels(1, 2, height=2.7)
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
    one.plot(rows[step], rows.evidence, ".-", color=INK, linewidth=0.8, markersize=3, label=label)
    if unit == "game":
        answers = where(states, site="answer", game=lengths.idxmax())
        dots(one, answers[step], answers.evidence, shift=0.5, mfc="none", label="answers")
        one.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    one.set(title=f"The longest {unit}", xlabel=step, ylabel=_POSTERIOR, ylim=(-0.03, 1.03))

    shown = trunk[trunk[unit].isin(lengths.index[:_SHOWN_RUNS])]
    cells = shown.pivot(index=unit, columns=step, values="evidence").reindex(shown[unit].unique())
    figure.colorbar(heatmap(many, cells, vmin=0, vmax=1, cmap=_COLOURS), ax=many, label=_POSTERIOR)
    many.set(
        title=f"Every {unit}" if len(lengths) <= _SHOWN_RUNS else f"The first {len(cells)} {unit}s"
    )
    if not subject["switches"]:
        figure.suptitle(
            "No switching is shown: these states may be an artefact of the fit", color=ORANGE
        )
    return figure


def probes(tables: Tables) -> Figure:
    """A row for each site: the state on the left, and h within each state on the right."""
    layers = tables["layers"]
    sites = layers.site.unique() if len(layers) else ["answer"]
    figure, grid = panels(len(sites), 2, height=0.6 + 2.3 * len(sites))
    for site, left, right in zip(sites, grid[::2], grid[1::2], strict=True):
        curves = [
            (left, "state", "black"),
            *((right, name, colour) for name, colour in _STATES.items()),
        ]
        for axes, curve, colour in curves:
            if len(rows := where(layers, site=site, curve=curve)):
                label = "the state" if curve == "state" else f"h in the {curve} state"
                style = {"color": colour, "marker": "", "label": label}
                band(axes, rows.layer, rows.r2, rows.low, rows.high, **style)
            if curve != "evidence":
                baselines(axes, rows, "layer", _BASELINES, linewidth=1)
        for axes, title in ((left, "The state"), (right, "h within each state")):
            lowest = np.clip(axes.get_ylim()[0], -1, -0.1)
            title += f", at the {site} token" if axes.lines else ": too few choices"
            axes.set(title=title, xlabel="layer", ylabel="held-out R²", ylim=(lowest, 1.03))
    legend(figure, loc="outside lower center", ncols=6)
    return figure
