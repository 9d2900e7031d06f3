"""Figures of patches and interventions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from beliefprobe.study.causal_sentences import PATCHED
from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    band,
    blank,
    dots,
    heatmap,
    legend,
    no_effect,
    whole_numbers,
)
from beliefprobe.study.tables import Analysis

_PATCHES = {
    "whole": ("whole residual", ORANGE),
    "subspace": ("belief subspace", INK),
    "random": ("random subspace", GREY),
    "shuffled": ("subspace for permuted h", GREEN),
}
_SHARE = "share of the predicted change"
_SYMBOLS = {"beta": "β", "kappa_f": "κ_f", "kappa_s": "κ_s"}


def _sites(table: pd.DataFrame) -> list[str]:
    return [site for site in PATCHED if site in set(table.site)]


def patch_curves(layers: pd.DataFrame) -> Figure:
    figure, sites = blank(2.9), _sites(layers)
    grid = figure.subplots(1, len(sites), sharey=True, squeeze=False)[0]
    for axes, site in zip(grid, sites, strict=True):
        for patch, (label, colour) in _PATCHES.items():
            rows = layers[(layers.site == site) & (layers.patch == patch)]
            x = rows.layer.to_numpy(int)
            band(axes, x, rows.slope, rows.low, rows.high, color=colour, label=label)
        axes.set(title=site, xlabel="layer", ylabel=_SHARE)
        axes.update_datalim([(layers.layer.min(), 1)])
        whole_numbers(axes)
        axes.label_outer()
    legend(figure, loc="outside upper center", ncols=4)
    return figure


def patch_maps(cells: pd.DataFrame) -> Figure:
    return _maps(cells, "round")


def patch_lags(lags: pd.DataFrame) -> Figure:
    return _maps(lags, "lag")


def _maps(cells: pd.DataFrame, across: str) -> Figure:
    figure, sites = blank(5), _sites(cells)
    grid = figure.subplots(2, len(sites), sharex=True, sharey=True, squeeze=False)
    layers, columns = (np.sort(cells[name].unique().astype(int)) for name in ("layer", across))
    for (row, column), axes in np.ndenumerate(grid):
        patch, site = list(_PATCHES)[row], sites[column]
        rows = cells[(cells.site == site) & (cells.patch == patch)]
        if rows.empty:  # A whole span is never patched.
            axes.set_visible(False)
            continue
        shares = rows.pivot_table("slope", "layer", across).reindex(index=layers, columns=columns)
        image = heatmap(axes, shares, vmin=-1, vmax=1, cmap="RdBu_r")
        axes.set(title=f"{site}, {_PATCHES[patch][0]}")
        axes.label_outer()
    figure.colorbar(image, ax=grid, label=_SHARE, extend="both")
    return figure


def observed_and_predicted(patch: Analysis) -> Figure:
    pairs, summary = patch.tables["pairs"], patch.summary
    shown = {"The counterfactual text": pairs[pairs.patch == "text"]}
    for key, kinds in (
        ("calibration", ["whole"]),
        ("mediation", ["subspace", "random", "shuffled"]),
    ):
        if found := summary[key]:
            at = (pairs.site == found["site"]) & (pairs.layer == found["layer"])
            title = f"Layer {found['layer']}, {PATCHED[found['site']]}"
            shown[title] = pairs[at.fillna(False) & pairs.patch.isin(kinds)]
    figure = blank(3.2)
    panels = figure.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, shown.items(), strict=True):
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
        for kind, own in rows.groupby("patch"):
            label, colour = _PATCHES.get(kind, ("text", "black"))
            axes.plot(own.predicted, own.observed, ".", color=colour, alpha=0.6, label=label)
        axes.set(title=title, xlabel="predicted logit change", ylabel="observed logit change")
        axes.label_outer()
    legend(figure, loc="outside upper center", ncols=5)
    return figure


def intervention(result: dict[str, Any]) -> Figure:
    figure = blank(2.8)
    (_dose_curves if "predicted" in result else _changes)(figure, result)
    legend(figure, loc="outside upper center", ncols=3)
    return figure


def _dose_curves(figure: Figure, result: dict[str, Any]) -> None:
    table = pd.DataFrame([row | row["change"] for row in result["conditions"]])
    labels = {"shift": "logits along the belief", "beta": "change of β", "kappa_f": "change of κ_f"}
    panels = figure.subplots(1, len(labels), sharex=True)
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        for (control, condition), rows in table[table[name].notna()].groupby(["control", "name"]):
            line = {"color": GREY, "label": "random"} if control else {"label": "steered"}
            curve = band(
                axes,
                rows.dose,
                rows[name].astype(float),
                *np.transpose(rows[f"{name}_interval"].tolist()),
                **line,
            )
            curve.columns["series"] = condition
        no_effect(axes)
        axes.set(xlabel="dose", ylabel=label)
    if result["predicted"]:
        doses = np.sort(table.dose.unique())
        panels[0].plot(doses, result["predicted"] * doses, "--", color=ORANGE, label="predicted")


def _changes(figure: Figure, result: dict[str, Any]) -> None:
    buttons = [f"ω_f of {chr(ord('A') + i)}" for i in range(len(result["before"]["omega_f"]))]
    panels = figure.subplots(1, 3, width_ratios=[1, 2, 4])
    for row in result["conditions"]:
        change = row["change"]
        found = {x: (change[name], change[f"{name}_interval"]) for name, x in _SYMBOLS.items()}
        found |= zip(
            buttons, zip(change["omega_f"], change["omega_f_interval"], strict=True), strict=True
        )
        colour, label, shift = (GREY, "control", 0.12) if row["control"] else (INK, "edit", -0.12)
        for axes, names in zip(panels, (["β"], ["κ_f", "κ_s"], buttons), strict=True):
            for place, (value, ends) in enumerate(found[name] for name in names):
                if value is None:
                    look = {"rotation": 90, "ha": "center", "va": "center", "color": colour}
                    axes.text(place + shift, 0, "not identified", **look)
                else:
                    dots(axes, place, value, ends, shift=shift, color=colour, label=label)
            axes.set_xticks(range(len(names)), names)
            axes.set(xlim=(-0.5, len(names) - 0.5))
    for axes in panels:
        no_effect(axes)
        axes.update_datalim([(0, -0.05), (0, 0.05)])  # So that no change does not look like one.
        axes.autoscale(axis="y")
    panels[0].set_ylabel("change")
