"""Figures of patches and interventions."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study.causal_sentences import PATCHED
from beliefprobe.study.figures import GREEN, GREY, INK, ORANGE, Chart
from beliefprobe.study.tables import Analysis, where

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


def patch_curves(layers: pd.DataFrame) -> Chart:
    chart, sites = Chart(2.9), _sites(layers)
    grid = chart.grid(1, len(sites), whole_x=True, sharey=True)
    for panel, site in zip(grid, sites, strict=True):
        for patch, (label, colour) in _PATCHES.items():
            rows = where(layers, site=site, patch=patch)
            panel.band(rows, "layer", "slope", listed=True, color=colour, label=label)
        panel.describe(site, "layer", _SHARE)
        panel.update_datalim([(layers.layer.min(), 1)])
        panel.label_outer()
    chart.shared_legend("upper center", 4)
    return chart


def patch_maps(cells: pd.DataFrame) -> Chart:
    return _maps(cells, "round")


def patch_lags(lags: pd.DataFrame) -> Chart:
    return _maps(lags, "lag")


def _maps(cells: pd.DataFrame, across: str) -> Chart:
    chart, sites = Chart(5), _sites(cells)
    grid = chart.grid(2, len(sites), sharex=True, sharey=True)
    layers, columns = (np.sort(cells[name].unique().astype(int)) for name in ("layer", across))
    for panel, (patch, site) in zip(grid, product(("whole", "subspace"), sites), strict=True):
        rows = where(cells, site=site, patch=patch)
        if rows.empty:  # A whole span is never patched.
            panel.set_visible(False)
            continue
        shares = rows.pivot_table("slope", "layer", across).reindex(index=layers, columns=columns)
        image = panel.heatmap(shares, _SHARE, vmin=-1, vmax=1, cmap="RdBu_r")
        panel.describe(f"{site}, {_PATCHES[patch][0]}")
        panel.label_outer()
    chart.colorbar(image, ax=grid, label=_SHARE, extend="both")
    return chart


def observed_and_predicted(patch: Analysis) -> Chart:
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
    chart = Chart(3.2)
    grid = chart.grid(1, len(shown), sharex=True, sharey=True)
    for panel, (title, rows) in zip(grid, shown.items(), strict=True):
        panel.axline((0, 0), slope=1, color="black", linewidth=0.6)
        for kind, own in rows.groupby("patch"):
            label, colour = _PATCHES.get(kind, ("text", "black"))
            panel.curve(own.predicted, own.observed, ".", color=colour, alpha=0.6, label=label)
        panel.describe(title, "predicted logit change", "observed logit change")
        panel.label_outer()
    chart.shared_legend("upper center", 5)
    return chart


def intervention(result: dict[str, Any]) -> Chart:
    chart = Chart(2.8)
    (_dose_curves if "predicted" in result else _changes)(chart, result)
    chart.shared_legend("upper center", 3)
    return chart


def _dose_curves(chart: Chart, result: dict[str, Any]) -> None:
    table = pd.DataFrame([row | row["change"] for row in result["conditions"]])
    units = {"shift": "logits along the belief", "beta": "change of β", "kappa_f": "change of κ_f"}
    grid = chart.grid(1, len(units), sharex=True)
    for panel, (name, unit) in zip(grid, units.items(), strict=True):
        for (control, condition), rows in table[table[name].notna()].groupby(["control", "name"]):
            colour, label = (GREY, "random") if control else (INK, "steered")
            low, high = np.transpose(rows[f"{name}_interval"].tolist())
            rows = rows.assign(low=low, high=high)
            panel.band(rows, "dose", name, color=colour, label=label, series=condition)
        panel.no_effect()
        panel.describe(x="dose", y=unit)
    if result["predicted"]:
        doses = np.sort(table.dose.unique())
        grid[0].curve(doses, result["predicted"] * doses, "--", color=ORANGE, label="predicted")


def _changes(chart: Chart, result: dict[str, Any]) -> None:
    buttons = [f"ω_f of {chr(ord('A') + i)}" for i in range(len(result["before"]["omega_f"]))]
    grid = chart.grid(1, 3, width_ratios=[1, 2, 4])
    for row in result["conditions"]:
        change = row["change"]
        found = {x: (change[name], change[f"{name}_interval"]) for name, x in _SYMBOLS.items()}
        omegas = zip(change["omega_f"], change["omega_f_interval"], strict=True)
        found |= zip(buttons, omegas, strict=True)
        colour, label, shift = (GREY, "control", 0.12) if row["control"] else (INK, "edit", -0.12)
        for panel, names in zip(grid, (["β"], ["κ_f", "κ_s"], buttons), strict=True):
            for place, (value, ends) in enumerate(found[name] for name in names):
                if value is None:
                    look: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "center"}
                    panel.text(place + shift, 0, "not identified", color=colour, **look)
                else:
                    panel.dots(place, value, ends, shift=shift, color=colour, label=label)
            panel.categories("x", names)
            panel.set(xlim=(-0.5, len(names) - 0.5))
    for panel in grid:
        panel.no_effect()
        panel.update_datalim([(0, -0.05), (0, 0.05)])  # So that no change does not look like one.
        panel.autoscale(axis="y")
    grid[0].describe(y="change")
