"""Figures of a circuit."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREY, INK, ORANGE, Chart, Panel, literal
from beliefprobe.study.pages.gallery import Picture

from .graph import graph
from .result import ENOUGH, Circuit, name_of

_EFFECT = "effect of a flip, in logits"
_TOKENS = 64  # of a game's text, from its end
_CURVES = ("tab:blue", "tab:green", "tab:red", "tab:purple", "tab:brown", "tab:cyan")


def pictures(result: Circuit) -> dict[str, Picture]:
    tables = result.tables
    found = {
        "circuit_map": Picture(head_map, tables["parts"]),
        "circuit_roles": Picture(roles_and_lags, result),
        "circuit_attention": Picture(attention, tables["attention"]),
    }
    if result.circuit:
        found["circuit_graph"] = Picture(graph, result, name="circuit-graph")
        found["circuit_faithfulness"] = Picture(faithfulness, tables["faithfulness"])
    if result.kernels:
        found["circuit_kernels"] = Picture(kernels, result)
    return found


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(part=list(map(name_of, table.layer, table["head"].astype(object))))


def _colours(*tables: pd.DataFrame) -> dict[str, Any]:
    most = max(float(np.nanmax(x.abs().to_numpy(float))) for x in tables) or 1
    return {"vmin": -most, "vmax": most, "cmap": "RdBu_r"}


def _label(panel: Panel, names: Iterable[str], xs: Any, ys: Any) -> None:
    """Neighbours take opposite sides."""
    for (name, x, y), side in zip(zip(names, xs, ys, strict=True), cycle([-1, 1])):
        place: dict[str, Any] = {"ha": "left" if side > 0 else "right", "va": "center"}
        panel.annotate(name, (x, y), (6 * side, 0), textcoords="offset points", fontsize=8, **place)


def head_map(parts: pd.DataFrame) -> Chart:
    chart = Chart(3.6)
    left, middle, right = chart.grid(1, 3, width_ratios=[5, 2, 4])
    heads, mlps = _named(parts[parts["head"].notna()]), parts[parts["head"].isna()]
    cells = heads.astype({"head": int}).pivot(index="layer", columns="head", values="attributed")
    chart.colorbar(left.heatmap(cells, _EFFECT, **_colours(cells)), ax=left)
    left.describe("Each head's attributed effect, in logits")
    ends = mlps.attributed_low, mlps.attributed_high
    middle.dots(mlps.layer, mlps.attributed, ends, across=True, series="MLP")
    middle.axvline(0, color=GREY, linewidth=0.6)
    middle.describe("Each MLP's", "logits", "layer", ylim=left.get_ylim(), yticks=left.get_yticks())
    patched = heads[heads.patched.notna()].sort_values("patched", key=np.abs)
    right.axline((0, 0), slope=1, color="black", linewidth=0.6)
    ends = patched.patched_low, patched.patched_high
    right.dots(
        patched.attributed, patched.patched, ends, series="head", notes={"part": patched.part}
    )
    _label(right, patched.part[-3:], patched.attributed[-3:], patched.patched[-3:])
    right.describe("The strongest heads", "attributed", "patched exactly")
    return chart


def roles_and_lags(result: Circuit) -> Chart:
    names = [x.name for x in (*result.strongest, *result.mlps[:3])][::-1]
    rows = _named(result.tables["roles"]).query("part in @names")
    pairs = rows.groupby("lag").pairs.first().sum()
    rows = rows.assign(weighed=rows.attributed * rows.pairs / pairs)
    by_role = rows.pivot_table("weighed", "part", "role", "sum", sort=False).loc[names]
    by_lag = rows.pivot_table("attributed", "part", "lag", "sum").loc[names]
    chart = Chart(3.6)
    for panel, cells in zip(chart.grid(1, 2), (by_role, by_lag), strict=True):
        chart.colorbar(panel.heatmap(cells, _EFFECT, **_colours(cells)), ax=panel)
        panel.set_yticks(range(len(names)), names)
        panel.describe(f"Attributed effect by {cells.columns.name}, in logits")
    return chart


def attention(table: pd.DataFrame) -> Chart:
    rows, first = _named(table), max(0, table.position.max() + 1 - _TOKENS)
    if first:  # What comes before is summed into one column.
        rows = rows.assign(position=rows.position.clip(lower=first - 1))
    cells = rows.groupby(["part", "position"], sort=False).attention.sum(min_count=1).unstack()
    heads = rows.drop_duplicates("part")[::-1]
    chart = Chart(1.5 + 0.22 * len(heads))
    [panel] = chart.grid(1, 1)
    image = panel.heatmap(
        cells.loc[heads.part], "attention", cmap="Blues", norm=PowerNorm(0.5, 0, 1)
    )
    tokens = [
        x.encode("unicode_escape").decode()[:12] for x in rows.groupby("position").token.last()
    ]
    labels = ["(earlier)", *tokens[1:]] if first else tokens
    panel.set_xticks(range(len(labels)), map(literal, labels), rotation=90, fontsize=7)
    panel.set_yticks(range(len(heads)), heads.part + ", from " + heads.role)
    panel.plot(heads["query"] - cells.columns[0], range(len(heads)), ".", color=ORANGE)
    panel.describe(x="token", y="head")
    chart.colorbar(image, ax=panel, label="attention", ticks=[0, 0.1, 0.3, 1], pad=0.01)
    return chart


def faithfulness(curve: pd.DataFrame) -> Chart:
    chart = Chart(3)
    [panel] = chart.grid(1, 1)
    looks = {"carried": ("the strongest parts", INK), "random": ("with random heads", GREY)}
    for column, (label, colour) in looks.items():
        rows = curve.rename(columns={f"{column}_low": "low", f"{column}_high": "high"})
        panel.band(rows.dropna(subset=column), "size", column, color=colour, label=label)
    panel.level(ENOUGH, f"{ENOUGH:.0%}", color=ORANGE, linewidth=0.8)
    panel.no_effect()
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.describe("", "heads and MLPs in the set", "share of a flip's effect carried")
    panel.legend()
    return chart


def kernels(result: Circuit) -> Chart:
    tilts, by_lag = (_named(result.tables[x]) for x in ("tilts", "kernels"))
    chart, whole = Chart(3.6), result.tables["behavioural"]
    left, *right = chart.grid(1, 3, width_ratios=[2, 1, 1])
    left.band(whole, "lag", color="black", label="the model")
    left.curve(whole.lag, whole["sum"], "x", color=ORANGE, label="sum of all parts")
    sizes = by_lag.assign(size=by_lag.value.abs()).groupby("part")["size"].sum()
    for name, colour in zip(sizes.nlargest(len(_CURVES)).index, _CURVES, strict=False):
        left.band(where(by_lag, part=name), "lag", color=colour, label=name, markersize=2)
    left.no_effect()
    left.whole_numbers()
    left.describe("Direct kernels", "lag", _EFFECT)
    chart.shared_legend("upper center", 8)
    for panel, rounds, end in zip(right, ("early", "late"), ("first", "last"), strict=True):
        _against_attention(panel, tilts[tilts["head"].notna()], rounds)
        x = f"extra attention, {end} round"
        panel.describe(
            f"{rounds.capitalize()} rounds, by head", x, "extra direct effect, in logits"
        )
    right[1].sharey(right[0])
    return chart


def _against_attention(panel: Panel, heads: pd.DataFrame, rounds: str) -> None:
    x, shown = f"attention_{rounds}", heads[f"favours_{rounds}"]
    if heads[x].isna().all():
        panel.text(
            0.5, 0.5, "This run stored\nno attention.", ha="center", transform=panel.transAxes
        )
        return
    named, rest = heads[shown].sort_values(rounds, key=np.abs), heads[~shown]
    panel.no_effect()
    panel.axvline(0, color=GREY, linewidth=0.6)
    panel.dots(
        rest[x], rest[rounds], color=GREY, markersize=2.5, series="other", notes={"part": rest.part}
    )
    ends = named[f"{rounds}_low"], named[f"{rounds}_high"]
    panel.dots(named[x], named[rounds], ends, series="named", notes={"part": named.part})
    _label(panel, named.part[-4:], named[x][-4:], named[rounds][-4:])
