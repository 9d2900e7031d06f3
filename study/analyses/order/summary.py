"""From what `order` stored for each list to its tables and JSON."""

import numpy as np
import pandas as pd

from beliefprobe.fitting.positions import orders
from beliefprobe.fitting.positions.items import over_items
from beliefprobe.stats import stream
from beliefprobe.study.common.tables import Tables, joined, keyed, records
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.parts import Parts

from .result import Ordered

_MEASURES = dict.fromkeys(["reversal", "bias", "spread", "changed", "mass"], (0, 1))
_MEASURES["early_minus_late"] = (-1, 1)


def analyse(stored: Experiment) -> Ordered:
    parts, seed = stored.stage("lists"), stored.settings.plan["seed"]
    tables = joined("list", {number: _of_one(parts, number, seed) for number in parts.done})
    each = tables["lists"].rename(columns={"list": "item"})
    measures = each.melt("item", list(_MEASURES), var_name="measure")
    tables["effects"] = over_items(measures, ["measure"], seed=seed, bounds=_MEASURES)
    errors = tables["list_convergence"].melt(["list", "k"], var_name="measure")
    for name, table, by in (
        ("convergence", errors, ["measure", "k"]),
        ("positions", tables["list_positions"], ["length", "position"]),
    ):
        tables[name] = over_items(table.rename(columns={"list": "item"}), by, seed=seed)
    summary = {
        "run": str(stored.path),
        "model": stored.settings.model,
        "games": stored.settings.plan["games"],
        "effects": keyed(tables["effects"], "measure"),
        "positions": records(tables["positions"]),
        "lists": records(tables["lists"]),
        "answers": records(tables["answers"]),
        "tolerance": stored.settings.plan["tolerance"],
        "seed": seed,
    }
    return Ordered.model_validate(summary | {"tables": tables})


def _of_one(parts: Parts, number: int, seed: int) -> Tables:
    asked, items = parts.read(number, "orders"), parts.read(number, "items")
    given, reverse, *rest = asked.probabilities
    answers, places, support = np.stack(rest), np.stack(asked.order[2:]), np.stack(items.support)
    exact = bool(asked.kind.iloc[-1] == "every")
    error = 0 if exact else 1 / np.sqrt(len(answers))  # of a mean, for each unit of SD
    row = {"length": len(items), "exact": exact, "orders": len(answers), "mass": asked.mass.mean()}
    weights, contrast = np.zeros(0), np.full(1, np.nan)
    if support.any():
        gains = orders.position_gains(places, answers, support)
        weights, contrast = gains.mean(0), gains[:, 0] - gains[:, -1]
    row |= {"early_minus_late": contrast.mean(), "early_minus_late_error": contrast.std() * error}
    probabilities = {
        "given": given,
        "reverse": reverse,
        "debiased": answers.mean(0),
        "error": answers.std(0) * error,
    }
    return {
        "lists": pd.DataFrame([row | orders.effects(given, reverse, answers)]),
        "answers": parts.read(number, "choices").assign(**probabilities),
        "list_positions": pd.DataFrame(
            {"length": len(items), "position": np.arange(len(weights)) + 1, "value": weights}
        ),
        "list_convergence": orders.convergence(answers, stream(seed, "convergence", number)),
    }
