"""The circuit as a small graph."""

import numpy as np
import pandas as pd

from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart

from .result import SHOWN, Circuit, name_of

_PORTS = {
    "q": ("query", GREEN),
    "k": ("key", ORANGE),
    "v": ("value", INK),
    "answer": ("direct", GREY),
}
_INTO_HEADS, _INTO_ANSWER = 14, 6  # edges
_LEAST = 0.02  # of a flip's effect


def graph(result: Circuit) -> Chart:
    edges = _drawn(result)
    ends = [
        edges[[x, layer]].set_axis(["name", "layer"], axis=1)
        for x, layer in (("source", "source_layer"), ("target", "layer"))
    ]
    nodes = pd.concat(ends).drop_duplicates("name").set_index("name")
    levels, in_layer = nodes.layer.rank(method="dense"), nodes.groupby("layer")
    # Neighbouring levels are shifted, so that an edge does not run through the nodes on its way.
    across = (in_layer.cumcount() + 0.5) / in_layer.layer.transform("size") + 0.13 * np.sin(
        2.4 * levels
    )
    chart = Chart(4.4)
    [panel] = chart.grid(1, 1)
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "black", "linewidth": 0.6}
    for name in nodes.index:
        panel.text(levels[name], across[name], name, ha="center", va="center", bbox=box, zorder=4)
    for edge in edges.itertuples():
        label, colour = _PORTS[edge.port]
        panel.keep(series=label, source=edge.source, target=edge.target, value=edge.share)
        look = {"color": colour, "linewidth": 0.6 + 6 * min(abs(edge.share), 1), "alpha": 0.75}
        look |= {"linestyle": "-" if edge.share > 0 else ":", "arrowstyle": "-"}
        bend = {"connectionstyle": f"arc3,rad={0.08 * (list(_PORTS).index(edge.port) - 1.5)}"}
        start, end = ((levels[x], across[x]) for x in (edge.source, edge.target))
        panel.annotate("", end, start, arrowprops=look | bend)
    for label, colour in _PORTS.values():
        panel.plot([], [], color=colour, linewidth=2, label=label)
    panel.set(xlim=(0.5, max(levels, default=1) + 0.5), ylim=(-0.15, 1.15))
    panel.set_axis_off()
    chart.shared_legend("upper center", 4)
    return chart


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
            x.name
            for x in result.heads[:SHOWN]
            if (x.layer, (x.head or 0) // heads) == (layer, head)
        )

    return edges.assign(
        source=list(map(name_of, edges.source_layer, edges.source_head.astype(object))),
        target=list(map(target, edges.layer, edges["head"], edges.heads)),
    )
