"""How an effect depends on its position p = 1..n: six curves, compared.

Each item has a level of its own, so only the differences between its positions are fitted. Those
are correlated, as an item that falls steeply does so throughout. So the likelihood is that of the
items' profiles under their own covariance, and BIC counts items, not cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from beliefprobe.stats import Estimate
from beliefprobe.stats.bootstrap import RESAMPLES, draw, estimate

PARAMETERS = {"flat": 0, "linear": 1, "harmonic": 1, "power": 2, "exponential": 2, "u_shaped": 2}
MIN_ITEMS = 6  # With fewer, no reversal of the items' profiles is rarer than 1 in 20.
_RATES = np.linspace(-3, 3, 600)  # An even count leaves out 0, which is another of the curves.
_FLIPS = 999


def shape(curve: str, positions: int, rate: float = 0.0) -> np.ndarray:
    """(position,). `rate` is the exponent, the decay, or the U's lowest position."""
    p = np.arange(1.0, positions + 1)
    return {
        "flat": lambda: 0 * p,
        "linear": lambda: -p,
        "harmonic": lambda: (1 / p)[::-1].cumsum()[::-1],  # H_n − H_{p−1}, as uniform attention has
        "power": lambda: p**-rate,
        "exponential": lambda: np.exp(-rate * (p - 1)),
        "u_shaped": lambda: (p - rate) ** 2,
    }[curve]()


class Curve(NamedTuple):
    bic: float  # above the flat curve's
    rate: float  # NaN if it has none
    amplitude: float
    values: np.ndarray  # (position,), about their mean


@dataclass(frozen=True)
class Comparison:
    best: str | None  # "flat" unless the items agree on another; None if they are too few to say
    p: float  # of a dependence on position, from reversing items' profiles at random
    curves: pd.DataFrame  # curve, bic, held_out, rate, amplitude
    fitted: pd.DataFrame  # curve, position, value
    decay: Estimate | None  # the exponential's rate, if the data pin it down


def compare(profiles: np.ndarray, *, seed: int) -> Comparison:
    """`profiles` is (item, position). `held_out` is the R² of each item, fitted without it."""
    rng, (items, positions) = np.random.default_rng(seed), profiles.shape
    curves, (best, p) = fit(profiles), name(profiles, rng)
    held = held_out({i: profiles[i : i + 1] for i in range(items)}) if items > 1 else {}
    decay = None
    if best not in (None, "flat"):
        draws = draw(items, RESAMPLES, rng)
        rates = np.array([fit(profiles[drawn])["exponential"].rate for drawn in draws])
        decay = estimate(curves["exponential"].rate, rates)
        if decay.low < 0 < decay.high or abs(decay.value) == _RATES[-1]:
            decay = None  # Neither a sign nor a size is known.
    rows = [(x, c.bic, held.get(x, np.nan), c.rate, c.amplitude) for x, c in curves.items()]
    points = [
        (x, position + 1, profiles.mean() + c.values[position])
        for x, c in curves.items()
        for position in range(positions)
    ]
    table = pd.DataFrame(rows, columns=["curve", "bic", "held_out", "rate", "amplitude"])
    return Comparison(
        best, p, table, pd.DataFrame(points, columns=["curve", "position", "value"]), decay
    )


def fit(profiles: np.ndarray) -> dict[str, Curve]:
    """Generalised least squares, with each curve's rate found on a grid."""
    items, positions = profiles.shape
    contrasts = _contrasts(profiles)
    whiten = _whitener(contrasts - contrasts.mean(0))
    mean, found = contrasts.mean(0) @ whiten, {}
    for curve, (rates, shapes) in _shapes(positions).items():
        x = _contrasts(shapes) @ whiten
        amplitudes = x @ mean / np.maximum((x**2).sum(1), 1e-300)
        misfit = ((mean - amplitudes[:, None] * x) ** 2).sum(1)
        i = misfit.argmin()
        gain = items * (np.log1p(mean @ mean) - np.log1p(misfit[i]))
        bic = PARAMETERS[curve] * np.log(items) - gain
        found[curve] = Curve(bic, rates[i], amplitudes[i], amplitudes[i] * shapes[i])
    return found


def name(profiles: np.ndarray, rng: np.random.Generator) -> tuple[str | None, float]:
    """The curve with the least BIC, and the p of any dependence on position.

    The best of five rivals beats a true flat curve by BIC far too often. So one is named only if
    the best fit is better than in 95% of the data sets with some items' profiles turned over.
    """
    items, positions = profiles.shape
    if items < MIN_ITEMS:
        return None, np.nan
    contrasts = _contrasts(profiles)
    whiten = _whitener(contrasts)  # About zero, and so the same however the items are turned.
    shapes = np.concatenate([x for _, x in list(_shapes(positions).values())[1:]])
    x = _contrasts(shapes) @ whiten
    signs = np.vstack([np.ones(items), rng.choice([-1, 1], (_FLIPS, items))])
    fits = np.abs(signs @ contrasts @ whiten @ (x / np.linalg.norm(x, axis=1)[:, None]).T).max(1)
    p = float(np.mean(fits >= fits[0] * (1 - 1e-9)))
    bics = {curve: found.bic for curve, found in fit(profiles).items()}
    return min(bics, key=bics.__getitem__) if p <= 0.05 else "flat", p


def held_out(groups: Mapping[object, np.ndarray]) -> dict[str, float]:
    """Each curve's R² for every group's mean profile, when fitted to the others. Flat scores 0."""
    errors, everything = dict.fromkeys(PARAMETERS, 0.0), np.concatenate(list(groups.values()))
    owner = np.repeat(np.arange(len(groups)), [len(x) for x in groups.values()])
    for i, own in enumerate(groups.values()):
        for curve, found in fit(everything[owner != i]).items():
            errors[curve] += ((own.mean(0) - own.mean() - found.values) ** 2).sum()
    return {x: 1 - error / errors["flat"] if errors["flat"] else 0.0 for x, error in errors.items()}


def recover(profiles: np.ndarray, *, seed: int, repeats: int = 40) -> pd.DataFrame:
    """Plant each curve, as large as the observed one, in these items' own scatter.

    A row for each experiment: planted, rate, named, and the fitted_rate of the planted curve.
    """
    rng, (items, positions) = np.random.default_rng(seed), profiles.shape
    scatter = (profiles - profiles.mean(0)) * np.sqrt(items / max(items - 1, 1))
    rows = []
    for curve in np.repeat(list(PARAMETERS), repeats).tolist():
        rate = rng.uniform(0.3, 1.2) * rng.choice([-1, 1]) if curve == "exponential" else np.nan
        rate = {"power": rng.uniform(1, 2.5), "u_shaped": (positions + 1) / 2}.get(curve, rate)
        planted = shape(curve, positions, rate)
        planted *= np.ptp(profiles.mean(0)) / (np.ptp(planted) or 1)
        data = planted + scatter * rng.choice([-1, 1], (items, 1))
        rows.append((curve, rate, name(data, rng)[0], fit(data)[curve].rate))
    return pd.DataFrame(rows, columns=["planted", "rate", "named", "fitted_rate"])


@cache
def _shapes(positions: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By curve: its rates, and their shapes about their means, (rate, position)."""
    lowest = np.linspace(2, positions - 1, 10 * positions)
    grids = {"power": _RATES[_RATES > 0], "exponential": _RATES, "u_shaped": lowest}
    found = {}
    for curve in PARAMETERS:
        rates = grids.get(curve, np.array([np.nan]))
        shapes = np.array([shape(curve, positions, rate) for rate in rates])
        found[curve] = rates, shapes - shapes.mean(1, keepdims=True)
    return found


def _contrasts(profiles: np.ndarray) -> np.ndarray:
    """(..., position) -> (..., position − 1): what is left of each without its level."""
    return profiles @ helmert(profiles.shape[-1]).T


def _whitener(residuals: np.ndarray) -> np.ndarray:
    """For a covariance that is shrunk toward a sphere, by as many items as it has dimensions."""
    items, size = residuals.shape
    scatter = residuals.T @ residuals
    sphere = (scatter.trace() / items + 1e-18) * np.eye(size)
    return np.linalg.cholesky(np.linalg.inv((scatter + sphere) / (items + size)))
