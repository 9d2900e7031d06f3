"""Beliefs as points in a simplex, whose corners are certainty."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib import colormaps

from beliefprobe.study.pages.figures import Panel, literal

# A tetrahedron seen from the side, so that no corner hides another.
_TETRAHEDRON = np.array([[0.02, 0.98], [-0.92, -0.38], [0.28, -0.86], [0.9, -0.16]])
_COLOURS = np.array([[0.84, 0.37, 0], [0, 0.45, 0.7], [0, 0.62, 0.45], [0.8, 0.47, 0.65]])
DOTS: dict[str, Any] = {"linewidths": 0, "alpha": 0.8, "rasterized": True}


def mixed(beliefs: np.ndarray) -> np.ndarray:
    """(point, corner) -> (point, rgb): the corners' colours, in those shares."""
    count = beliefs.shape[1]
    corners = _COLOURS[:count] if count <= 4 else colormaps["hsv"](np.arange(count) / count)[:, :3]
    return (beliefs @ corners).clip(0, 1)


def simplex(
    panel: Panel, names: Sequence[str], beliefs: np.ndarray, colours: np.ndarray, size: float = 7
) -> None:
    """Past four corners it is a polygon, in which different beliefs can fall on one point."""
    angles = np.pi / 2 + 2 * np.pi * np.arange(len(names)) / len(names)
    corners = _TETRAHEDRON if len(names) == 4 else np.column_stack([np.cos(angles), np.sin(angles)])
    for edge in combinations(corners, 2):
        panel.plot(*np.transpose(edge), color="#bbbbbb", linewidth=0.8, zorder=0)
    for name, (x, y) in zip(names, 1.12 * corners, strict=True):
        panel.text(x, y, literal(name), ha="center", va="center")
    x, y = (beliefs @ corners).T
    panel.scatter(x, y, c=colours, s=size, **DOTS)
    panel.set(aspect="equal", xlim=(-1.2, 1.2), ylim=(-1.15, 1.25), xticks=[], yticks=[])
    panel.set_frame_on(False)
