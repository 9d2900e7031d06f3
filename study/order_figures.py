"""Figures of order effects, and of attention in its forms."""

from matplotlib.figure import Figure

from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    legend,
    no_effect,
    panels,
    series,
    shown_length,
)
from beliefprobe.study.order_sentences import FORMS
from beliefprobe.study.tables import Analysis, Tables, where

FORM_COLOURS = dict(zip(FORMS, (INK, ORANGE, GREEN), strict=True))


def orders(tables: Tables) -> Figure:
    signed = len(tables["positions"]) > 0
    figure, grid = panels(1, 1 + signed, height=3.2)
    for i, (length, rows) in enumerate(tables["positions"].groupby("length")):
        series(grid[0], rows, "position", color=f"C{i}", label=f"{length} items")
    if signed:
        no_effect(grid[0])
        grid[0].set(title="What a place is worth", xlabel="position", ylabel="gain in probability")
    errors, bound = (where(tables["convergence"], measure=x) for x in ("error", "bound"))
    series(grid[-1], errors, "k", label="mean error")
    grid[-1].plot(bound.k, bound.value, "--", color="black", label="C/√k")
    grid[-1].set(title="Averaging k random orders", xlabel="k", ylabel="error in probability")
    grid[-1].set_xscale("log", base=2)
    if (errors.value > 0).all():
        grid[-1].set(yscale="log", ylim=(errors.value.min() / 2, bound.value.max() * 2))
    for axes in grid:
        axes.legend()
    return figure


def forms(results: Analysis) -> Figure:
    tables, unit = results.tables, results.summary["forms"]["unit"]
    figure, grid = panels(1, 3, height=3.3)
    length = shown_length(tables["form_spans"])
    spans = where(tables["form_spans"], length=length)
    spans = spans[spans.span.between(1, length)]
    ratios = spans.assign(
        value=spans.ratio, low=spans.low / spans.uniform, high=spans.high / spans.uniform
    )
    for axes, source, title in zip(
        grid, ("answer", "path"), ("the last token", "all tokens"), strict=False
    ):
        for form, name in FORMS.items():
            rows = where(ratios, form=form, source=source)
            series(axes, rows, "span", color=FORM_COLOURS[form], label=name)
        axes.axhline(1, linestyle="--", color=GREY, label="uniform attention")
        axes.set(title=f"From {title}", xlabel=unit, ylabel="Φ ÷ uniform", ylim=(0, None))
    gaps = tables["gaps"].sort_values("length")
    for form in FORMS:
        series(
            grid[2],
            where(gaps, form=form, attention="measured"),
            "length",
            color=FORM_COLOURS[form],
        )
    scale = "log" if (gaps.value > 0).all() else "symlog"
    null = where(gaps, form="raw", attention="uniform")
    grid[2].plot(null.length, null.value, "--", color=GREY)
    grid[2].set(
        title="Φ(first token) − Φ(last)", xlabel="tokens so far", xscale="log", yscale=scale
    )
    legend(figure, loc="outside upper center", ncols=4)
    return figure
