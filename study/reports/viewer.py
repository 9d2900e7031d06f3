"""The report's viewers: one game by round, and some replies by stage, beside their beliefs."""

from itertools import pairwise
from typing import Any

import numpy as np

from beliefprobe.study.folder import Run
from beliefprobe.study.probing import OWN, headline
from beliefprobe.study.tables import Analysis, where
from beliefprobe.tasks.buttons.history import MISSING, RED

EXAMPLES = 12  # for each site


def one_game(run: Run) -> dict[str, Any]:
    """The first of the longest games, so that none is chosen for how it looks."""
    history, letters = run.history, run.settings.game.letters
    index = int(history.rounds.argmax())
    number, biased = history.games[index], history.biased[index]
    rows, decoded = where(run.targets("outcome"), game=number), {}
    if (probe := run.analysis("probe")) and "beliefs" in probe.tables:
        beliefs = where(probe.tables["beliefs"], network=OWN, game=number).set_index("round")
        decoded = beliefs.filter(like="belief_").T.to_dict("list")
    steps = [
        {
            "true": row.filter(regex="^p_").tolist(),
            "fitted": run.fit["identified"] and row.filter(like="pbar_").tolist(),
            "decoded": decoded.get(row["round"]),
        }
        for _, row in rows.iterrows()
    ]
    return {
        "number": number,
        "biased": biased != MISSING and letters[biased],
        "seen": _seen(run, number, len(steps)),
        "steps": steps,
        "reliable": (headline(run) or {"low": 0})["low"] > 0,
    }


def examples(run: Run, trace: Analysis | None) -> list[dict[str, Any]]:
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
                | {"seen": _seen(run, row.game, row["round"] - (site == "decision"))}
            )
    return found


def _decoded(trace: Analysis, site: str, row: Any) -> list[Any]:
    """By stage. A probe whose R² is not shown to be above 0 is not `reliable`."""
    beliefs = where(trace.tables["beliefs"], site=site, game=row.game, round=row["round"])
    scores = where(trace.tables["stages"], site=site, target="h")
    return [
        {"belief": belief, "reliable": low > 0}
        for belief, low in zip(beliefs.filter(like="belief_").to_numpy(), scores.low, strict=True)
    ]


def _seen(run: Run, game: int, rounds: int) -> list[str]:
    history, letters = run.history, run.settings.game.letters
    [index] = np.flatnonzero(history.games == game)
    colours = {RED: "RED", MISSING: "nothing"}
    return [
        f"{letters[press]} {colours.get(outcome, 'GREEN')}" if press >= 0 else "no press"
        for press, outcome in zip(
            history.choices[index, :rounds], history.outcomes[index, :rounds], strict=True
        )
    ]
