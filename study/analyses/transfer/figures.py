"""The figure of the transfer matrices."""

import pandas as pd

from beliefprobe.study.pages.figures import Chart
from beliefprobe.study.pages.gallery import Picture


def pictures(matrices: pd.DataFrame) -> dict[str, Picture]:
    return {"transfer": Picture(transfer, matrices, name="probe-transfer")}


def transfer(matrices: pd.DataFrame) -> Chart:
    """A column per axis: the direction's correlation above, the unchanged probe's R² below."""
    chart, by_axis = Chart(5.6), matrices.groupby("across", sort=False)
    grid = chart.grid(2, by_axis.ngroups)
    for panels, score, unit, extend in (
        (grid[: by_axis.ngroups], "r", "correlation", "neither"),
        (grid[by_axis.ngroups :], "r2", "R² of the unchanged probe", "min"),
    ):
        for panel, (axis, rows) in zip(panels, by_axis, strict=True):
            names = rows.train.unique()
            cells = rows.pivot_table(score, "train", "test").reindex(index=names, columns=names)
            if axis == "wordings":  # Folders' names are too long for ticks.
                cells.index = cells.columns = pd.RangeIndex(1, len(names) + 1)
            cells = cells.rename_axis(index="fitted in", columns="tested in")
            image = panel.heatmap(cells, unit, vmin=-1, vmax=1, cmap="RdBu_r")
            panel.describe(f"Across {axis}")
        chart.colorbar(image, ax=panels, label=unit, extend=extend)
    return chart
