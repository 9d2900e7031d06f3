"""Probes in plain sentences."""

from collections.abc import Iterable, Iterator, Sequence

from beliefprobe.stats import FOLDS
from beliefprobe.study.common.text import estimate, listed, ranges, with_and

from .result import BASELINES, Best, Classified, Probes

HOOK_TITLES = {"attn_out": "Attention's output", "mlp_out": "The MLP's output", "z": "Single heads"}


def describe_probes(probes: Iterable[Best], classifiers: Iterable[Classified]) -> Iterator[str]:
    for best in probes:
        opening = f"At the {best.site} token, {best.target} has R² {estimate(best.r2)}."
        if best.r2.low <= 0:  # Outscoring a baseline that overfits would mean nothing.
            yield f"{opening} That does not show it to be decodable at any layer."
            continue
        tied = ranges([n for n in best.tied_layers if n != best.layer]) or "none"
        place = f"The best layer is {best.layer}; tied with it: {tied}."
        if best.head is not None:
            place = f"The best is head {best.head} of layer {best.layer}."
        if best.appears is not None:
            place += f" It appears in layer {best.appears}."
        yield f"{opening} That is {best.versus_all()}. {place}"
    for row in classifiers:
        named = "a most probable button" if row.target == "map" else row.target
        yield (
            f"At the {row.site} token, a classifier names {named} with accuracy "
            f"{estimate(row.accuracy)}. That is {row.versus_all()}."
        )


def describe_method(probes: Probes, layers: Sequence[int]) -> str:
    best, rounds = probes.tables["best"], probes.tables["rounds"]["round"]
    by_site = best.groupby("site", sort=False).target.agg(with_and)
    sites = by_site.index.to_series().groupby(by_site, sort=False).agg(with_and)
    probed = [f"{targets} at the {at} token" for targets, at in sites.items()]
    shared = [x for name, x in BASELINES.items() if all(name in y.baselines for y in probes.best)]
    return (
        f"Ridge probes decoded {'; '.join(probed)}, from the residual stream after "
        f"{listed('layer', layers)}, in {FOLDS} folds of whole games, with penalty and layer "
        f"chosen on inner folds. R² was averaged over rounds {rounds.min()} to {rounds.max()}, and "
        f"compared with: {'; '.join(shared)}."
    )
