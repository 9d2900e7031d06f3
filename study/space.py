"""The cognitive space (Fig. 4A of the paper): β against κ_f, over contours of success."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beliefprobe.fitting.cognitive.space import success_surface
from beliefprobe.study.figures import GREY, ORANGE, blank
from beliefprobe.study.fit_sentences import fits_poorly, value
from beliefprobe.study.sentences import Summary
from beliefprobe.tasks import Game, published_agents
from beliefprobe.tasks.buttons.agents import EXTENDED

_TOP = 12  # of κ_f. Beyond it, answers are as good as MAP.
_LINEAR = 0.4  # The scale of κ_f is linear below this, and logarithmic above.
_TICKS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 10)
_NAMED = {"PPO MAP": "PPO", "Humans": "people", f"Humans{EXTENDED}": "people, extended"}


def comparable(game: Game) -> bool:
    """Whether β and κ mean here what they mean in the paper."""
    return all(
        getattr(game, x) == getattr(Game(), x) for x in ("buttons", "biased_rate", "fair_rate")
    )


def cognitive_space(fits: Mapping[str, Summary], game: Game | None = None) -> Figure:
    """`fits` is the `agents` of a fit's JSON. One whose β is not identified has no place here."""
    game, placed = game or Game(), {name: fit for name, fit in fits.items() if fit["identified"]}
    figure = blank(5 + 0.1 * len(placed))
    axes = figure.subplots()
    lowest = min([-0.05, *(1.2 * _kappa(fit)[1] for fit in placed.values())])
    axes.set_yscale("asinh", linear_width=_LINEAR)
    axes.set(
        xlim=(-1.04, 1.04),
        ylim=(max(lowest, -_TOP), _TOP),
        ylabel="κ_f: how sharply answers follow the memory",
    )
    axes.set_xlabel("β: below 0 early evidence counts for more, and above 0 late evidence")
    ticks = [x for x in sorted({*_TICKS, *(-x for x in _TICKS[1:])}) if x >= axes.get_ylim()[0]]
    axes.set_yticks(ticks, [f"{x:g}" for x in ticks])
    axes.minorticks_off()

    low, high = np.arcsinh(np.divide(axes.get_ylim(), _LINEAR))
    surface = success_surface(game, _LINEAR * np.sinh(np.linspace(low, high, 40)))
    ground = axes.contourf(*surface, levels=10, cmap="Blues", alpha=0.55)
    betas, kappas = (x.ravel() for x in np.meshgrid(*surface[:2]))
    cells = {"series": "success", "x": betas, "y": kappas, "value": surface.success.ravel()}
    axes.data = cells  # type: ignore[attr-defined]
    axes.contour(*surface, levels=ground.levels, colors="white", linewidths=0.6)
    figure.colorbar(ground, label="success, with random presses and no bias", pad=0.02)
    if comparable(game):
        _published(axes)
    axes.set_prop_cycle(color=[ORANGE, "#c2185b", "#2e7d32", "#6a3d9a", "#b8860b"])
    for (name, fit), marker in zip(placed.items(), cycle("osD^vP*X"), strict=False):
        _own(axes, name, fit, marker)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def _published(axes: Axes) -> None:
    points = {name: (x.agent.beta, x.agent.kappa_f) for name, x in published_agents().items()}
    extended = [point for name, point in points.items() if EXTENDED in name]
    base = [point for name, point in points.items() if EXTENDED not in name]
    look: dict[str, Any] = {"color": "black", "markersize": 4.5, "markeredgewidth": 0.7}
    for label, marker, fill, group in (
        ("published", "o", "white", [x for x in base if x[1]]),
        ("published, extended reasoning", "o", "black", extended),
        ("published with κ_f = 0, where β means nothing", "x", GREY, [x for x in base if not x[1]]),
    ):
        axes.plot(*np.transpose(group), marker, markerfacecolor=fill, label=label, **look)
    for name, point in points.items():
        if EXTENDED in name:
            pair = np.transpose([points[name.removesuffix(EXTENDED)], point])
            axes.plot(*pair, color=GREY, linewidth=0.5, zorder=1)
    for name, label in _NAMED.items():
        line = {"arrowstyle": "-", "color": "black", "linewidth": 0.5}
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": "center"}
        axes.annotate(label, points[name], (-45, 0), arrowprops=line, **place)


def _kappa(fit: Summary) -> list[float]:
    """κ_f and its interval. One with no bound lies at the edge."""
    ends = fit["kappa_f_interval"]
    return [fit["kappa_f"], *ends] if ends else [np.copysign(np.inf, fit["kappa_f"])] * 3


def _own(axes: Any, name: str, fit: Summary, marker: str) -> None:
    kappa, *ends = np.clip(_kappa(fit), *axes.get_ylim())
    note = f" (κ_f = {value(fit, 'kappa_f')})" if kappa != fit["kappa_f"] else ""
    note += " (the model fits poorly)" if fits_poorly(fit) else ""
    # A zero-width space, since a legend skips labels that start with "_". A "$" would start maths.
    label = "\u200b" * name.startswith("_") + name.replace("$", r"\$") + note
    look = {"markersize": 8, "markeredgecolor": "white", "zorder": 4, "clip_on": False}
    [point] = axes.plot(fit["beta"], kappa, marker, label=label, **look)
    true = [*fit["beta_interval"], *_kappa(fit)]  # What is drawn may be cut off at the edge.
    point.columns = dict(zip(["x_low", "x_high", "y", "y_low", "y_high"], np.c_[true], strict=True))
    axes.hlines(kappa, *fit["beta_interval"], color=point.get_color(), zorder=3)
    axes.vlines(fit["beta"], *ends, color=point.get_color(), zorder=3)
