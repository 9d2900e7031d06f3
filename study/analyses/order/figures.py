"""The figure of order effects."""

from beliefprobe.study.common.tables import Tables, where
from beliefprobe.study.pages.figures import Chart
from beliefprobe.study.pages.gallery import Picture


def pictures(tables: Tables) -> dict[str, Picture]:
    return {"orders": Picture(orders, tables)}


def orders(tables: Tables) -> Chart:
    chart, signed = Chart(3.2), len(tables["positions"]) > 0
    grid = chart.grid(1, 2 if signed else 1, whole_x=True)
    places, averaging = grid[0], grid[-1]
    if signed:
        for i, (length, rows) in enumerate(tables["positions"].groupby("length")):
            places.band(rows, "position", color=f"C{i}", label=f"{length} items")
        places.no_effect()
        places.describe("What a place is worth", "position", "gain in probability")
    errors, bound = (where(tables["convergence"], measure=x) for x in ("error", "bound"))
    averaging.band(errors, "k", label="mean error")
    averaging.curve(bound.k, bound.value, "--", color="black", label="C/√k")
    averaging.describe("Averaging k random orders", "k", "error in probability")
    averaging.set_xscale("log", base=2)
    if (errors.value > 0).all():
        averaging.set(yscale="log", ylim=(errors.value.min() / 2, bound.value.max() * 2))
    for panel in grid:
        panel.legend()
    return chart
