"""The cognitive space (Fig. 4A of the paper): β against κ_f, over contours of success."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np

from beliefprobe.fitting.cognitive.space import Surface, success_surface
from beliefprobe.study.common.record import exact, has_interval
from beliefprobe.study.common.text import weight
from beliefprobe.study.pages.figures import GREY, ORANGE, Chart, Panel, literal
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.store.fitted import Fitted, Parameters
from beliefprobe.tasks import Game, published_agents
from beliefprobe.tasks.buttons.agents import EXTENDED

_TOP = 12  # of κ_f. Beyond it, answers are as good as MAP.
_LINEAR = 0.4  # The scale of κ_f is linear below this, and logarithmic above.
_TICKS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 10)
_BETA = "β: below 0 early evidence counts for more, and above 0 late evidence"
_KAPPA = "κ_f: how sharply answers follow the memory"
_COLOURS = (ORANGE, "#c2185b", "#2e7d32", "#6a3d9a", "#b8860b")
_NAMED = {"PPO MAP": "PPO", "Humans": "people", f"Humans{EXTENDED}": "people, extended"}


def comparable(game: Game) -> bool:
    """Whether β and κ mean here what they mean in the paper."""
    return all(
        getattr(game, x) == getattr(Game(), x)
        for x in ("buttons", "biased_rate", "fair_rate", "hazard")
    )


def placed(fit: Parameters) -> bool:
    """Another memory's β and κ are not those of the space."""
    return fit.identified and fit.memory == "evidence"


def cognitive_space(fits: Mapping[str, Mapping[str, Any]], game: Game | None = None) -> Chart:
    """`fits` is the `agents` of a fit's JSON. One whose β is not identified has no place here."""
    typed = {name: (Fitted if "games" in x else Parameters).parse(x) for name, x in fits.items()}
    game = game or Game()
    return _draw(typed, game, _surface(typed, game))


def space_picture(fits: Mapping[str, Parameters], game: Game) -> Picture:
    return Picture(_draw, fits, game, _surface(fits, game), name="space-cognitive-space")


def _surface(fits: Mapping[str, Parameters], game: Game) -> Surface:
    """Simulated success, over the range of κ_f that the figure of these fits shows."""
    return _simulated(game, _kappa_range(fits))


@lru_cache(maxsize=16)  # Most fits have the same range, and a page can show it several times.
def _simulated(game: Game, kappas: tuple[float, float]) -> Surface:
    low, high = np.arcsinh(np.divide(kappas, _LINEAR))
    return success_surface(game, _LINEAR * np.sinh(np.linspace(low, high, 40)))


def _draw(fits: Mapping[str, Parameters], game: Game, surface: Surface) -> Chart:
    shown = {name: fit for name, fit in fits.items() if placed(fit)}
    chart, limits = Chart(5 + 0.1 * len(shown)), _kappa_range(fits)
    [panel] = chart.grid(1, 1)
    panel.set_yscale("asinh", linear_width=_LINEAR)
    panel.describe(x=_BETA, y=_KAPPA, xlim=(-1.04, 1.04), ylim=limits)
    ticks = [x for x in sorted({*_TICKS, *(-x for x in _TICKS[1:])}) if x >= limits[0]]
    panel.set_yticks(ticks, [f"{x:g}" for x in ticks])
    panel.minorticks_off()

    betas, kappas = np.meshgrid(surface.betas, surface.kappas)
    panel.keep(series="success", x=betas.ravel(), y=kappas.ravel(), value=surface.success.ravel())
    ground = panel.contourf(*surface, levels=10, cmap="Blues", alpha=0.55)
    panel.contour(*surface, levels=ground.levels, colors="white", linewidths=0.6)
    chart.colorbar(ground, label="success, with random presses and no bias", pad=0.02)
    if comparable(game):
        _published(panel)
    for (name, fit), marker, colour in zip(shown.items(), cycle("osD^vP*X"), cycle(_COLOURS)):
        _own(panel, name, fit, marker, colour, limits)
    if shown or comparable(game):
        chart.legend(loc="outside lower center", ncols=3)
    return chart


def _published(panel: Panel) -> None:
    points = {name: (x.agent.beta, x.agent.kappa_f) for name, x in published_agents().items()}
    extended = [point for name, point in points.items() if EXTENDED in name]
    base = [point for name, point in points.items() if EXTENDED not in name]
    look: dict[str, Any] = {"color": "black", "markersize": 4.5, "markeredgewidth": 0.7}
    for label, marker, fill, group in (
        ("published", "o", "white", [x for x in base if x[1]]),
        ("published, extended reasoning", "o", "black", extended),
        ("published with κ_f = 0, where β means nothing", "x", GREY, [x for x in base if not x[1]]),
    ):
        betas, kappas = np.transpose(group)
        panel.curve(betas, kappas, marker, markerfacecolor=fill, label=label, **look)
    for name, point in points.items():
        if EXTENDED in name:
            pair = np.transpose([points[name.removesuffix(EXTENDED)], point])
            panel.curve(*pair, color=GREY, linewidth=0.5, zorder=1)
    for name, label in _NAMED.items():
        line = {"arrowstyle": "-", "color": "black", "linewidth": 0.5}
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": "center"}
        panel.annotate(label, points[name], (-45, 0), arrowprops=line, **place)


def _kappa(fit: Parameters) -> list[float]:
    """κ_f and its interval. One with no bound lies at the edge."""
    bounded = has_interval(fit.kappa_f)
    return list(fit.kappa_f) if bounded else [np.copysign(np.inf, fit.kappa_f.value)] * 3


def _kappa_range(fits: Mapping[str, Parameters]) -> tuple[float, float]:
    lowest = min([-0.05, *(1.2 * _kappa(fit)[1] for fit in fits.values() if placed(fit))])
    return max(lowest, -_TOP), _TOP


def _own(
    panel: Panel, name: str, fit: Parameters, marker: str, colour: str, limits: tuple[float, float]
) -> None:
    """The table has the true κ_f, even where the mark stops at the edge."""
    y, y_low, y_high = _kappa(fit)
    kappa, low, high = np.clip([y, y_low, y_high], *limits)
    # A zero-width space, since a legend skips labels that start with "_".
    label = f"\u200b{name}" if name.startswith("_") else name
    if kappa != fit.kappa_f.value:
        label += f" (κ_f = {weight(fit.kappa_f)})"
    if isinstance(fit, Fitted) and fit.fits_poorly:
        label += " (the model fits poorly)"
    x, x_low, x_high = fit.beta or exact(0)
    panel.keep(series=label, x=x, x_low=x_low, x_high=x_high, y=y, y_low=y_low, y_high=y_high)
    look: dict[str, Any] = {"markersize": 8, "markeredgecolor": "white", "clip_on": False}
    panel.plot(x, kappa, marker, color=colour, label=literal(label), zorder=4, **look)
    panel.hlines(kappa, x_low, x_high, color=colour, zorder=3)
    panel.vlines(x, low, high, color=colour, zorder=3)
