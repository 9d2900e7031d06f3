"""Figures of fits. They estimate nothing."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.ticker import MaxNLocator

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.common.text import number
from beliefprobe.study.pages.figures import GREY, INK, ORANGE, Chart, Panel, one_line
from beliefprobe.study.store.fitted import Fitted, Predictive

_COLOURS = {"RED": "#d1342f", "GREEN": "#2b9a5b", None: "white"}
_EXPLAINED = "share of the answers' variation that is explained"
_PROFILE_DEPTH = 12  # nats shown in the close view


def behaviour(fit: Fitted) -> Chart:
    chart = Chart(1.9)
    success, gain = chart.grid(1, 2)
    if fit.memory:
        _intervals(success, {"ideal observer": fit.ideal_success, "this agent": fit.success})
        _threshold(success, 1 / len(fit.omega_f), "chance")
        title = "Right final answers" if fit.kappa_s else "RED expected most from the biased button"
        success.describe(title, "share of games", xlim=(0, 1))
    else:
        _intervals(success, {"ideal observer": fit.explained})
        success.describe("Explained in held-out games", _EXPLAINED, xlim=(-0.05, 1.05))
    _intervals(gain, {f"over the rival\n“{fit.rival}”": fit.evidence_gain})
    _threshold(gain, fit.floor, "required")
    gain.axvline(0, color="black", linewidth=0.6)
    gain.xaxis.set_major_locator(MaxNLocator(5))
    gain.describe("Gain from knowing the outcomes", "nats per held-out answer", xmargin=0.25)
    return chart


def memories(fit: Fitted) -> Chart:
    chart = Chart(1.9)
    [panel] = chart.grid(1, 1)
    for y, tried in enumerate(fit.memories.values()):
        series, colour = ("chosen", ORANGE) if tried.chosen else ("not chosen", GREY)
        _interval(panel, y, tried.explained, color=colour, series=series)
    panel.categories("y", [f"{name}, β = {number(x.beta)}" for name, x in fit.memories.items()])
    panel.describe(
        "The memories, in held-out games", _EXPLAINED, ylim=(len(fit.memories) - 0.5, -0.5)
    )
    panel.set_xlim(min(0, panel.get_xlim()[0]), 1.02)
    return chart


def success_and_losses(fit: Fitted) -> Chart:
    chart, rows = Chart(2.8), pd.DataFrame(x.dump() for x in fit.success_by_rounds)
    success, losses = chart.grid(1, 2, width_ratios=[3, 2])
    success.level(1 / len(fit.omega_f), "chance", color=GREY, linestyle=":", linewidth=1)
    thin = {"color": "black", "linewidth": 1, "markersize": 3}
    success.curve(rows.rounds, rows.optimal_success, ".-", label="best sampler", **thin)
    success.curve(rows.rounds, rows.ideal_success, ".--", color=ORANGE, label="ideal observer")
    ends = np.transpose(rows.success_interval.tolist())
    success.dots(rows.rounds, rows.success, ends, label="this agent")
    success.describe(x="rounds before the answer, N", y="success", ylim=(0, 1.02))
    success.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    success.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
    kinds = {"inference": fit.inference_loss, "sampling": fit.sampling_loss}
    _intervals(losses, kinds, series="this agent")
    losses.axvline(0, color="black", linewidth=0.6)
    losses.describe("Where success is lost", "share of games", xmargin=0.15)
    return chart


def rivals_and_profile(fit: Fitted) -> Chart:
    chart = Chart(3.6)
    panels = chart.mosaic([["rivals", "whole"], ["rivals", "close"]], width_ratios=[3, 2])
    rivals, whole, close = panels["rivals"], panels["whole"], panels["close"]
    for y, (name, rival) in enumerate(fit.rivals.items()):
        colour = ORANGE if name == fit.preferred else INK if rival.adequate else GREY
        _interval(rivals, y, rival.gain, color=colour)
    rivals.categories("y", fit.rivals)
    rivals.axvline(0, color="black", linewidth=0.6)
    rivals.invert_yaxis()
    rivals.describe("Gain over the cognitive model", "nats per held-out choice")

    betas, fall = (np.array(fit.profile[key]) for key in ("beta", "log_likelihood"))
    for panel in (whole, close):
        panel.curve(betas, fall, color=INK if fit.identified else GREY)
        panel.describe(x="β", y="log-likelihood")
    whole.describe("Profile likelihood" + ("" if fit.identified else ": β not identified"))
    top = np.flatnonzero(fall > -_PROFILE_DEPTH)
    ends = betas[np.clip([top[0] - 1, top[-1] + 1], 0, len(betas) - 1)]
    close.set(xlim=ends, ylim=(-_PROFILE_DEPTH, 1))
    close.xaxis.set_major_locator(MaxNLocator(4))
    if fit.beta:
        close.axvspan(fit.beta.low, fit.beta.high, color=INK, alpha=0.18)
    return chart


def predictive(fit: Fitted, checks: Predictive) -> Chart:
    """Fig. 9 of the paper: the real agent above, and its fitted twin below."""
    chart = Chart(4.2)
    above = ["answer observed", "press observed", "press"]
    panels = chart.mosaic([above, ["answer predicted", "press predicted", "answer"]])
    longest = len(checks.press_curves["observed"])
    lengths = ScalarMappable(Normalize(1, max(longest, 2)), colormaps["viridis_r"])
    titles = {"answer": "Posterior of the final answer", "press": "Posterior of the pressed button"}
    for phase, title in titles.items():
        for kind, label in (("observed", "real"), ("predicted", "fitted")):
            panel = panels[f"{phase} {kind}"]
            for n, curve in enumerate(getattr(checks, f"{phase}_curves")[kind], 1):
                style = {"color": lengths.to_rgba(np.array(n)), "markersize": 2, "linewidth": 1}
                panel.curve(range(1, longest + 1), curve, ".-", series=f"N = {n}", **style)
            panel.describe(f"{title}: {label}", "round")
            panel.whole_numbers()
        panels[f"{phase} predicted"].sharey(panels[f"{phase} observed"])
        panels[f"{phase} observed"].autoscale()
    _shares(panels["press"], "Presses by button", checks.press_shares, fit.omega_s)
    _shares(panels["answer"], "Final answers by button", checks.answer_shares, fit.omega_f)
    chart.shared_legend("upper right", 3)
    beside = [panels["press observed"], panels["press predicted"]]
    chart.colorbar(lengths, ax=beside, label="N", ticks=MaxNLocator(integer=True), aspect=40)
    return chart


def _shares(panel: Panel, title: str, shares: Mapping[str, Any], omega: list[Estimate]) -> None:
    panel.curve(
        range(len(omega)), [x.value for x in omega], "_", color="black", markersize=14, label="ω"
    )
    panel.bars(shares["observed"], "real", shift=-0.2, width=0.4, color=INK)
    panel.bars(shares["predicted"], "fitted", shift=0.2, width=0.4, color=ORANGE)
    panel.categories("x", ascii_uppercase[: len(omega)])
    panel.describe(title)


def one_game(agent: Fitted | Mapping[str, Any]) -> Chart:
    """Fig. 4B of the paper: a column for each round, and a row for each button. `agent` is one of
    the `agents` of a fit's JSON."""
    fit = Fitted.parse(agent)
    if not (game := fit.example):
        raise InputError("This fit has no example game. Repeat `fit`.")
    letters = list(ascii_uppercase[: len(fit.omega_f)])
    chart = Chart(1 + 1.15 * len(letters))
    presses, *maps = chart.grid(5, 1, sharex=True, sharey=True)
    rounds = pd.RangeIndex(1, len(game.choices) + 1, name="after round")
    for round, choice, outcome in zip(rounds, game.choices, game.outcomes, strict=True):
        if choice:
            at, series = (round, letters.index(choice)), outcome or "invalid"
            presses.curve(*at, "o", markersize=10, color=_COLOURS[outcome], series=series)
            mark, colour = (outcome[0], "white") if outcome else ("×", GREY)
            presses.text(*at, mark, color=colour, fontsize=7, ha="center", va="center_baseline")
    memory = "memory\nh" if fit.identified else "ideal memory\nh"
    labels = {"dh": "evidence\nΔh", "p": "posterior\np", "h": memory, "policy": "answer policy\nπ"}
    for panel, (name, label) in zip(maps, labels.items(), strict=True):
        signed, values = name in ("dh", "h"), getattr(game, name)
        image = panel.cells(
            pd.DataFrame(values, rounds, pd.Index(letters, name=one_line(label))).T,
            cmap="RdBu_r" if signed else "Purples",
            norm=CenteredNorm(0, np.abs(values).max() or 1) if signed else Normalize(0, 1),
            aspect="auto",
            interpolation="nearest",
            extent=(0.5, len(rounds) + 0.5, len(letters) - 0.5, -0.5),
        )
        panel.describe(y=label)
        chart.colorbar(image, ax=panel, pad=0.01, aspect=7)
    presses.categories("y", letters)
    presses.describe(x=rounds.name, y="presses")
    presses.label_outer()
    maps[-1].describe(x=rounds.name)
    maps[-1].xaxis.set_major_locator(MaxNLocator(16, integer=True))
    return chart


def _intervals(panel: Panel, estimates: Mapping[str, Estimate | None], **style: Any) -> None:
    for y, found in enumerate(estimates.values()):
        _interval(panel, y, found, **style)
    panel.categories("y", [name if x else f"{name}\n(unknown)" for name, x in estimates.items()])
    panel.set_ylim(-0.6, len(estimates) - 0.2)


def _interval(panel: Panel, y: int, found: Estimate | None, **style: Any) -> None:
    if found:
        panel.dots(y, found.value, found[1:], across=True, markersize=5, **style)


def _threshold(panel: Panel, x: float, label: str) -> None:
    panel.axvline(x, color=GREY, linestyle="--", linewidth=1)
    panel.text(x, 0.97, f" {label}", color=GREY, va="top", transform=panel.get_xaxis_transform())
