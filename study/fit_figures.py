"""Figures of fits. Each draws the JSON of `fit` or `recover`, and estimates nothing."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beliefprobe.study.figures import GREY, INK, ORANGE, blank, dots, whole_numbers
from beliefprobe.study.sentences import Summary

_COLOURS = {"RED": "#d1342f", "GREEN": "#2b9a5b", None: "white"}
_PROFILE_DEPTH = 12  # nats shown in the close view


def behaviour(fit: Summary) -> Figure:
    figure = blank(1.9)
    success, gain = figure.subplots(1, 2)
    _intervals(success, fit, {"ideal_success": "ideal observer", "success": "this agent"})
    _threshold(success, 1 / len(fit["omega_f"]), "chance")
    success.set(title="Right final answers", xlabel="share of games", xlim=(0, 1))
    _intervals(gain, fit, {"evidence_gain": f"over the rival\n“{fit['rival']}”"})
    _threshold(gain, fit["floor"], "required")
    gain.axvline(0, color="black", linewidth=0.6)
    gain.margins(x=0.25)
    gain.xaxis.set_major_locator(MaxNLocator(5))
    gain.set(title="Gain from knowing the outcomes", xlabel="nats per held-out answer")
    return figure


def success_and_losses(fit: Summary) -> Figure:
    figure = blank(2.8)
    curve, losses = figure.subplots(1, 2, width_ratios=[3, 2])
    rows = {key: [x[key] for x in fit["success_by_rounds"]] for key in fit["success_by_rounds"][0]}
    rounds, best = rows["rounds"], np.array(rows["optimal_success"], dtype=float)
    curve.axhline(1 / len(fit["omega_f"]), color=GREY, linestyle=":", linewidth=1, label="chance")
    curve.plot(rounds, best, ".-", color="black", linewidth=1, markersize=3, label="best sampler")
    curve.plot(rounds, rows["ideal_success"], ".--", color=ORANGE, label="ideal observer")
    dots(curve, rounds, rows["success"], np.transpose(rows["success_interval"]), label="this agent")
    curve.set(xlabel="rounds before the answer, N", ylabel="success", ylim=(0, 1.02))
    curve.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    curve.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
    _intervals(losses, fit, {"inference_loss": "inference", "sampling_loss": "sampling"})
    losses.axvline(0, color="black", linewidth=0.6)
    losses.margins(x=0.15)
    losses.set(title="Where success is lost", xlabel="share of games")
    return figure


def rivals_and_profile(fit: Summary) -> Figure:
    figure = blank(3.6)
    axes = figure.subplot_mosaic([["rivals", "whole"], ["rivals", "close"]], width_ratios=[3, 2])
    for y, (name, rival) in enumerate(fit["rivals"].items()):
        colour = ORANGE if name == fit["preferred"] else INK if rival["adequate"] else GREY
        _interval(axes["rivals"], y, rival, "gain", colour)
    axes["rivals"].set_yticks(range(len(fit["rivals"])), fit["rivals"])
    axes["rivals"].axvline(0, color="black", linewidth=0.6)
    axes["rivals"].invert_yaxis()
    axes["rivals"].set(title="Gain over the cognitive model", xlabel="nats per held-out choice")

    betas, fall = (np.array(fit["profile"][key]) for key in ("beta", "log_likelihood"))
    for name in ("whole", "close"):
        axes[name].plot(betas, fall, color=INK if fit["identified"] else GREY)
        axes[name].set(xlabel="β", ylabel="log-likelihood")
    axes["whole"].set(
        title="Profile likelihood" + ("" if fit["identified"] else ": β not identified")
    )
    top = np.flatnonzero(fall > -_PROFILE_DEPTH)
    ends = betas[np.clip([top[0] - 1, top[-1] + 1], 0, len(betas) - 1)]
    axes["close"].set(xlim=ends, ylim=(-_PROFILE_DEPTH, 1))
    axes["close"].xaxis.set_major_locator(MaxNLocator(4))
    if fit["identified"]:
        axes["close"].axvspan(*fit["beta_interval"], color=INK, alpha=0.18)
    return figure


def predictive(fit: Summary) -> Figure:
    """Fig. 9 of the paper: the real agent above, and its fitted twin below."""
    figure = blank(4.2)
    layout: Any = [
        [f"answer {x}", f"press {x}", bars]
        for x, bars in (("observed", "press"), ("predicted", "answer"))
    ]
    axes, checks = figure.subplot_mosaic(layout), fit["predictive"]
    longest = len(checks["press_curves"]["observed"])
    lengths = ScalarMappable(Normalize(1, max(longest, 2)), colormaps["viridis_r"])
    titles = {"answer": "Posterior of the final answer", "press": "Posterior of the pressed button"}
    for phase, title in titles.items():
        for kind, label in (("observed", "real"), ("predicted", "fitted")):
            panel: Any = axes[f"{phase} {kind}"]
            for n, curve in enumerate(np.array(checks[f"{phase}_curves"][kind], dtype=float), 1):
                style = {"color": lengths.to_rgba(np.array(n)), "markersize": 2, "linewidth": 1}
                panel.plot(np.arange(longest) + 1, curve, ".-", label=f"_N = {n}", **style)
            panel.set(title=f"{title}: {label}", xlabel="round")
            whole_numbers(panel)
        axes[f"{phase} predicted"].sharey(axes[f"{phase} observed"])
        axes[f"{phase} observed"].autoscale()
        _shares(
            axes[phase], checks[f"{phase}_shares"], fit[f"omega_{'s' if phase == 'press' else 'f'}"]
        )
    axes["press"].set(title="Presses by button")
    axes["answer"].set(title="Final answers by button")
    figure.legend(*axes["press"].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    beside = [axes["press observed"], axes["press predicted"]]
    figure.colorbar(lengths, ax=beside, label="N", ticks=MaxNLocator(integer=True), aspect=40)
    return figure


def _shares(axes: Axes, shares: Mapping[str, Any], omega: list[float]) -> None:
    x = np.arange(len(omega))
    axes.bar(x - 0.2, np.array(shares["observed"], dtype=float), 0.4, color=INK, label="real")
    axes.bar(x + 0.2, np.array(shares["predicted"], dtype=float), 0.4, color=ORANGE, label="fitted")
    axes.plot(x, omega, "_", color="black", markersize=14, label="ω")
    axes.set_xticks(x, ascii_uppercase[: len(omega)])


def one_game(fit: Summary) -> Figure:
    """Fig. 4B of the paper: a column for each round, and a row for each button."""
    game, letters = fit["example"], list(ascii_uppercase[: len(fit["omega_f"])])
    figure = blank(1 + 1.15 * len(letters))
    presses, *panels = figure.subplots(5, 1, sharex=True, sharey=True)
    rounds = len(game["choices"])
    for round, (choice, outcome) in enumerate(
        zip(game["choices"], game["outcomes"], strict=True), 1
    ):
        if choice:
            at, label = (round, letters.index(choice)), f"_{outcome or 'invalid'}"
            presses.plot(*at, "o", markersize=10, color=_COLOURS[outcome], label=label)
            mark, colour = (outcome[0], "white") if outcome else ("×", GREY)
            presses.text(*at, mark, color=colour, fontsize=7, ha="center", va="center_baseline")
    state = "memory" if fit["identified"] else "ideal memory"
    labels = {
        "dh": "evidence\nΔh",
        "p": "posterior\np",
        "h": f"{state}\nh",
        "policy": "answer policy\nπ",
    }
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        signed = name in ("dh", "h")
        image = axes.imshow(
            np.transpose(game[name]),
            cmap="RdBu_r" if signed else "Purples",
            norm=CenteredNorm(0, np.abs(game[name]).max() or 1) if signed else Normalize(0, 1),
            aspect="auto",
            interpolation="nearest",
            extent=(0.5, rounds + 0.5, len(letters) - 0.5, -0.5),
        )
        axes.set(ylabel=label)
        figure.colorbar(image, ax=axes, pad=0.01, aspect=7)
    presses.set_yticks(range(len(letters)), letters)
    presses.set(ylabel="presses")
    panels[-1].set(xlabel="after round")
    panels[-1].xaxis.set_major_locator(MaxNLocator(16, integer=True))
    return figure


def recovery(result: Summary) -> Figure:
    trials, models = [x for x in result["trials"] if x["identified"]], result["models"]
    figure = blank(8.5 if models else 2.6)
    symbols = {"beta": "β", "kappa_s": "κ_s", "kappa_f": "κ_f", "log_theta": "log θ"}
    layout: Any = [list(symbols), *[["models"] * 4] * 2 * bool(models)]
    axes = figure.subplot_mosaic(layout)
    for name, symbol in symbols.items():
        for trial in (x for x in trials if x[f"{name}_interval"]):
            truth, (low, high) = trial[f"{name}_true"], trial[f"{name}_interval"]
            colour = INK if low <= truth <= high else ORANGE
            dots(axes[name], truth, trial[name], (low, high), color=colour, markersize=2.5)
        axes[name].axline((0, 0), slope=1, color=GREY, linewidth=0.6, zorder=0)
        axes[name].set(xlabel=f"true {symbol}", ylabel=f"fitted {symbol}")
    if models:
        counts = np.array([list(row.values()) for row in models.values()])
        axes["models"].imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * result["repeats"])
        for row, column in zip(*counts.nonzero(), strict=True):
            axes["models"].text(column, row, counts[row, column], ha="center", va="center")
        axes["models"].set_xticks(range(len(models)), models, rotation=45, ha="right")
        axes["models"].set_yticks(range(len(models)), models)
        axes["models"].set(xlabel="preferred model", ylabel="planted model")
    return figure


def _intervals(axes: Axes, fit: Summary, labels: dict[str, str]) -> None:
    for y, name in enumerate(labels):
        _interval(axes, y, fit, name, INK)
    axes.set_yticks(
        range(len(labels)),
        [text + ("\n(unknown)" if fit[x] is None else "") for x, text in labels.items()],
    )
    axes.set_ylim(-0.6, len(labels) - 0.2)


def _interval(axes: Axes, y: int, fit: Summary, name: str, colour: str) -> None:
    if fit[name] is not None:
        dots(axes, y, fit[name], fit[f"{name}_interval"], across=True, color=colour, markersize=5)


def _threshold(axes: Axes, x: float, label: str) -> None:
    axes.axvline(x, color=GREY, linestyle="--", linewidth=1)
    axes.text(x, 0.97, f" {label}", color=GREY, va="top", transform=axes.get_xaxis_transform())
