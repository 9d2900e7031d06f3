"""Figures of order effects, and of attention in its forms."""

from beliefprobe.study.figures import GREEN, GREY, INK, ORANGE, Chart, shown_length
from beliefprobe.study.order_sentences import FORMS
from beliefprobe.study.tables import Analysis, Tables, where

FORM_COLOURS = dict(zip(FORMS, (INK, ORANGE, GREEN), strict=True))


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


def forms(results: Analysis) -> Chart:
    chart, tables, unit = Chart(3.3), results.tables, results.summary["forms"]["unit"]
    answer, path, gap = chart.grid(1, 3, whole_x=True)
    length = shown_length(tables["form_spans"])
    spans = where(tables["form_spans"], length=length)
    spans = spans[spans.span.between(1, length)]
    ratios = spans.assign(low=spans.low / spans.uniform, high=spans.high / spans.uniform)
    for panel, source, who in ((answer, "answer", "the last token"), (path, "path", "all tokens")):
        for form, name in FORMS.items():
            rows = where(ratios, form=form, source=source)
            panel.band(rows, "span", "ratio", color=FORM_COLOURS[form], label=name)
        panel.level(1, "uniform attention", linestyle="--", color=GREY)
        panel.describe(f"From {who}", unit, "Φ ÷ uniform", ylim=(0, None))
    gaps = tables["gaps"].sort_values("length")
    for form, name in FORMS.items():
        rows = where(gaps, form=form, attention="measured")
        gap.band(rows, "length", color=FORM_COLOURS[form], series=name)
    null = where(gaps, form="raw", attention="uniform")
    gap.curve(null.length, null.value, "--", color=GREY, series="uniform attention")
    scale = "log" if (gaps.value > 0).all() else "symlog"
    gap.describe("Φ(first token) − Φ(last)", "tokens so far", xscale="log", yscale=scale)
    chart.shared_legend("upper center", 4)
    return chart
