"""`run`: the main job, from a model to its report."""

from itertools import product
from pathlib import Path
from typing import Any

from beliefprobe.fitting.cognitive import MIN_GAMES
from beliefprobe.study import defaults
from beliefprobe.study.analyses import privilege, probe
from beliefprobe.study.behaviour import fit
from beliefprobe.study.claims import ladder
from beliefprobe.study.folder import Run
from beliefprobe.study.page import report
from beliefprobe.study.progress import say
from beliefprobe.study.recording import play
from beliefprobe.tasks.targets import SITES


def run(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    games: int = defaults.GAMES,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Play, fit, probe, measure privilege and write the report. Takes the options of `play`.

    The same call again resumes, and keeps the analyses that are stored.
    """
    if games < MIN_GAMES:
        raise ValueError(f"A run needs at least {MIN_GAMES} games; `play` takes fewer.")
    played = play(model, out, games=games, device=device, **options)
    from beliefprobe.probes.design import TooFewGamesError  # With torch, which is loaded by now.

    stored = Run.open(played["run"])
    if not stored.analysis("fit"):
        fit(stored)
    probed = stored.analysis("probe")
    done = {(row["site"], row["target"]) for row in probed.summary["best"]} if probed else set()
    if not done >= set(product(SITES, defaults.TARGETS)):
        try:
            probe(stored, device=played["device"] if "cuda" in played["device"] else "cpu")
        except TooFewGamesError as error:
            say(f"No probes: {error}")
    if not stored.analysis("privilege") and stored.manifest.subject.attention_layers:
        privilege(stored)

    claims = ladder(stored)
    analyses = {name: stored.analysis(name) for name in ("fit", "probe", "privilege")}
    return {
        "claims": {name: claim.verdict for name, claim in claims.items()},
        "findings": {name: claim.sentence for name, claim in claims.items()},
        "run": played["run"],
        **report(stored),
        "play": played,
        **{name: analysis and analysis.summary for name, analysis in analyses.items()},
    }
