"""Figures of patches."""

from itertools import product

import numpy as np
import pandas as pd

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import PATCHED, Patches

_PATCHES = {
    "whole": ("whole residual", ORANGE),
    "subspace": ("belief subspace", INK),
    "random": ("random subspace", GREY),
    "shuffled": ("subspace for a permuted target", GREEN),
}
_SHARE = "share of the predicted change"


def pictures(result: Patches) -> dict[str, Picture]:
    tables = result.tables
    found = {
        "patch_cells": Picture(_maps, tables["cells"], "round", name="causal-patch-maps"),
        "patch_layers": Picture(patch_curves, tables["layers"], name="causal-patch-curves"),
        "patch_pairs": Picture(
            observed_and_predicted, result, name="causal-observed-and-predicted"
        ),
    }
    if "lags" in tables:
        found["patch_lags"] = Picture(_maps, tables["lags"], "lag", name="causal-patch-lags")
    return found


def inner_picture(result: Patches) -> Picture:
    return Picture(_inner_maps, result, name=f"causal-{result.name}")


def _inner_maps(result: Patches) -> Chart:
    """For each site: by layer and head, above the strongest heads by lag; or by layer and lag."""
    pooled, lags = (result.tables[x].astype({"layer": int}) for x in ("layers", "lags"))
    sites = _sites(pooled)
    if result.hook == "z":
        pooled, lags = (
            x.assign(part=x.layer.astype(str) + "." + x["head"].astype(str)) for x in (pooled, lags)
        )
        maps = [
            where(pooled, site=x).pivot(index="layer", columns="head", values="slope")
            for x in sites
        ]
        for site in sites:
            top = (
                where(pooled, site=site)
                .sort_values("slope", key=np.abs, na_position="first")
                .part[-6:]
            )
            by_lag = where(lags, site=site).pivot(index="part", columns="lag", values="slope")
            maps.append(by_lag.loc[top].rename_axis("layer.head"))
    else:
        maps = [
            where(lags, site=x).pivot(index="layer", columns="lag", values="slope") for x in sites
        ]
    rows, most = len(maps) // len(sites), np.nanmax([0.01, *(x.abs().max(axis=None) for x in maps)])
    grid = (chart := Chart(2.8 * rows)).grid(rows, len(sites))
    for panel, cells, site in zip(grid, maps, sites * rows, strict=True):
        image = panel.heatmap(cells, _SHARE, vmin=-most, vmax=most, cmap="RdBu_r")
        panel.describe(site)
    chart.colorbar(image, ax=grid, label=_SHARE)
    return chart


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


def observed_and_predicted(result: Patches) -> Chart:
    pairs = result.tables["pairs"]
    shown = {"The counterfactual text": pairs[pairs.patch == "text"]}
    for found, kinds in (
        (result.calibration, ["whole"]),
        (result.mediation or result.untested, ["subspace", "random", "shuffled"]),
    ):
        if found:
            at = (pairs.site == found.site) & (pairs.layer == found.layer)
            title = f"Layer {found.layer}, {PATCHED[found.site]}"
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
