"""Some replies by stage, beside their beliefs, for the report."""

from itertools import pairwise
from typing import Any

from beliefprobe.study.common.tables import where
from beliefprobe.study.store.run import Run

from .result import Traced

EXAMPLES = 12  # for each site


def examples(run: Run, trace: Traced | None) -> list[dict[str, Any]]:
    """The last choice of each of the first games that are long enough, so that none is chosen."""
    found = []
    sites: Any = trace.tables["stages"].site.unique() if trace else ["answer"]
    for site in sites:
        rows = run.traces(site).join(run.targets(site).filter(regex="^p_"))
        if trace:  # Only rounds that enough games reach have a probe.
            beliefs = where(trace.tables["beliefs"], site=site)
            rows = rows.merge(beliefs[["game", "round"]].drop_duplicates())
        for _, row in rows.groupby("game").tail(1).head(EXAMPLES).iterrows():
            decoded = _decoded(trace, site, row) if trace else [None] * len(row.cuts)
            pieces = [row.text[start:end] for start, end in pairwise([0, *row.cuts])]
            stages = [
                {"text": text, "decoded": belief, "fork": fork / fork.sum()}
                for text, belief, fork in zip(pieces, decoded, row.forks, strict=True)
            ]
            found.append(
                row[["game", "round", "ending", "choice", "tokens"]].to_dict()
                | {"site": site, "stages": stages, "rest": row.text[row.cuts[-1] :]}
                | {"posterior": row.filter(regex="^p_").tolist()}
                | {"seen": run.seen(row.game, row["round"] - (site == "decision"))}
            )
    return found


def _decoded(trace: Traced, site: str, row: Any) -> list[Any]:
    """By stage. A probe whose R² is not shown to be above 0 is not `reliable`."""
    beliefs = where(trace.tables["beliefs"], site=site, game=row.game, round=row["round"])
    scores = where(trace.tables["stages"], site=site, target="h")
    return [
        {"belief": belief, "reliable": low > 0}
        for belief, low in zip(beliefs.filter(like="belief_").to_numpy(), scores.low, strict=True)
    ]
