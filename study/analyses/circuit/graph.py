"""The circuit as a small graph."""

from functools import partial

import numpy as np
import pandas as pd

from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart

from .result import Circuit, name_of

_PORTS = {
    "q": ("query", GREEN),
    "k": ("key", ORANGE),
    "v": ("value", INK),
    "answer": ("direct", GREY),
}
_BENDS = {"q": 0.06, "k": -0.06}  # so that they do not hide a value's edge
_INTO_HEADS, _INTO_ANSWER = 14, 6  # edges
_LEAST = 0.02  # of a flip's effect


def graph(result: Circuit) -> Chart:
    edges = _drawn(result)
    layers = dict(zip(edges.source, edges.source_layer, strict=True))
    layers |= dict(zip(edges.target, edges.layer, strict=True))
    levels = pd.Series(layers).rank(method="dense")
    across = _heights(levels, edges)
    chart = Chart(4.4)
    [panel] = chart.grid(1, 1)
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "black", "linewidth": 0.6}
    for name in levels.index:
        panel.text(levels[name], across[name], name, ha="center", va="center", bbox=box, zorder=4)
    for edge in edges.itertuples():
        label, colour = _PORTS[edge.port]
        panel.keep(series=label, source=edge.source, target=edge.target, value=edge.share)
        look = {"color": colour, "linewidth": 0.6 + 6 * min(abs(edge.share), 1), "alpha": 0.75}
        look |= {"linestyle": "-" if edge.share > 0 else ":", "arrowstyle": "-"}
        bend = {"connectionstyle": f"arc3,rad={_BENDS.get(edge.port, 0)}"}
        start, end = ((levels[x], across[x]) for x in (edge.source, edge.target))
        panel.annotate("", end, start, arrowprops=look | bend)
    for label, colour in _PORTS.values():
        panel.plot([], [], color=colour, linewidth=2, label=label)
    panel.set(xlim=(0.5, max(levels, default=1) + 0.5), ylim=(-0.06, 1.06))
    panel.set_axis_off()
    chart.shared_legend("upper center", 4)
    return chart


def _heights(levels: pd.Series, edges: pd.DataFrame) -> pd.Series:
    """From 0 to 1. Each node in turn takes the height at which the picture is least crowded."""
    x, y = levels.to_numpy(), np.linspace(0, 1, len(levels))
    source, target = (levels.index.get_indexer(edges[end]) for end in ("source", "target"))
    along = (x[:, None] - x[source]) / (x[target] - x[source])  # (node, edge)

    def crowding(node: int, height: float) -> float:
        y[node] = height
        passing = y[source] + along * (y[target] - y[source]) - y[:, None]
        gaps = [*passing[(along > 0) & (along < 1)], *((y - y[:, None])[x == x[:, None]] / 2)]
        return (
            np.exp(-np.square(gaps) / 0.002).sum() + 0.05 * np.square(y[target] - y[source]).sum()
        )

    for node in [*range(len(x))] * 4:
        y[node] = min(np.linspace(0, 1, 15), key=partial(crowding, node))
    return pd.Series(y, levels.index)


def _drawn(result: Circuit) -> pd.DataFrame:
    """An edge into shared keys or values is drawn to the strongest head that reads them."""
    edges = result.tables["edges"]
    edges = edges.assign(share=edges.attributed / result.effect.value)
    direct, strong = edges.port == "answer", edges.share.abs() >= _LEAST
    edges = pd.concat(
        [edges[strong & ~direct][:_INTO_HEADS], edges[strong & direct][:_INTO_ANSWER]]
    )

    def target(layer: int, head: int, heads: int) -> str:
        if pd.isna(head):
            return "answer"
        return next(
            x.name for x in result.strongest if (x.layer, (x.head or 0) // heads) == (layer, head)
        )

    return edges.assign(
        source=list(map(name_of, edges.source_layer, edges.source_head.astype(object))),
        target=list(map(target, edges.layer, edges["head"], edges.heads)),
    )
