"""The report's viewer: one game by round, beside its beliefs."""

from typing import Any

from beliefprobe.study.analyses.probe.result import OWN, Probes, headline
from beliefprobe.study.common.tables import where
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.history import MISSING


def longest_game(run: Run) -> dict[str, Any]:
    """The first of the longest games, so that none is chosen for how it looks."""
    history, letters = run.history, run.settings.game.letters
    index = int(history.rounds.argmax())
    number, biased = history.games[index], history.biased[index]
    rows, decoded = where(run.targets("outcome"), game=number), {}
    if (probe := Probes.of(run)) and "beliefs" in probe.tables:
        beliefs = where(probe.tables["beliefs"], network=OWN, game=number).set_index("round")
        decoded = beliefs.filter(like="belief_").T.to_dict("list")
    steps = [
        {
            "true": row.filter(regex="^p_").tolist(),
            "fitted": run.fitted.identified and row.filter(like="pbar_").tolist(),
            "decoded": decoded.get(row["round"]),
        }
        for _, row in rows.iterrows()
    ]
    return {
        "number": number,
        "biased": biased != MISSING and letters[biased],
        "seen": run.seen(number, len(steps)),
        "steps": steps,
        "reliable": (best := headline(run)) and best.r2.low > 0,
    }
