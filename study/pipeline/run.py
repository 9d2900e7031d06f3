"""`run`: the main job, from a model to its report."""

from itertools import product
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.study import control, defaults, forms, probing
from beliefprobe.study.attention import privilege
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.claims import ladder
from beliefprobe.study.folder import Run
from beliefprobe.study.kernels import kernel
from beliefprobe.study.page import report
from beliefprobe.study.patches import patch, unpatched
from beliefprobe.study.probing import best_layer, probe
from beliefprobe.study.progress import say
from beliefprobe.study.recording import play
from beliefprobe.study.results import subject_of
from beliefprobe.study.seating import Held, free_models
from beliefprobe.study.strategies import store_switching
from beliefprobe.study.tracing import store_stages
from beliefprobe.tasks.buttons.counterfactuals import NoPairsError

_REPORTED = ("fit", "probe", "privilege", "kernel", "patch", "trace", "switching")
_LOADING = ("tokenizer", "device", "batch_size", "trust_remote_code")


def run(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    games: int | None = None,
    controls: bool = True,
    flips: int = defaults.FLIPS,
    **options: Any,
) -> dict[str, Any]:
    """Play, fit, record the controls, analyse, and write the report. Takes the options of `play`.

    The same call again resumes, and keeps the analyses that are stored. Without `controls` there
    are no kernels or patches, and the ladder stops at `decodable`.
    """
    if games is not None and games < MIN_GAMES:
        raise InputError(f"A run needs at least {MIN_GAMES} games; `play` takes fewer.")
    if flips < 1:
        raise InputError("flips must be at least 1.")
    held = Held(model)
    played = play(held, out, games=games, **options)
    if played.get("rank"):  # The first process goes on alone.
        return played
    stored, recorded = Run.open(played["run"]), None
    fit_if_absent(stored)
    loading = {name: options[name] for name in _LOADING if name in options}
    loading["model"] = held
    if controls:
        recorded = _control_and_patch(stored, flips, loading)
    held.engine = None  # The probes may need its room.
    free_models()
    device = played["device"] if "cuda" in played["device"] else "cpu"
    _analyse(stored, device, controls=controls, flips=flips, loading=loading)

    claims = ladder(stored)
    analyses = {name: stored.analysis(name) for name in _REPORTED}
    return {
        "claims": {name: claim.verdict for name, claim in claims.items()},
        "findings": {name: claim.sentence for name, claim in claims.items()},
        "ladder": {name: claim.summary() for name, claim in claims.items()},
        "run": played["run"],
        **report(stored),
        "play": played,
        "controls": recorded,
        **{name: analysis and analysis.summary for name, analysis in analyses.items()},
    }


def _control_and_patch(run: Run, flips: int, loading: dict[str, Any]) -> dict[str, Any] | None:
    """All that needs the model. Its untrained twin comes last, as that takes the model's place."""
    recorded = []
    if not run.settings.reasoning:
        own = [name for name in control.CONTROLS if name != "untrained"]
        recorded.append(_record(run, own, flips, loading))
        # Without a fitted memory, no change is predicted that a patch could bring about.
        if run.fit["identified"] and unpatched(run):
            try:
                patch(run, **loading)
            except NoPairsError as error:
                say(f"No patches: {error}")
    recorded.append(_record(run, ["untrained"], flips, loading))
    if not (done := [result for result in recorded if result]):
        return None
    names = [name for name in control.CONTROLS if any(name in x["controls"] for x in done)]
    costs = {key: sum(result[key] for result in done) for key in ("tokens", "seconds")}
    return {"run": str(run.path), "controls": names, **costs}


def _record(
    run: Run, only: list[str], flips: int, loading: dict[str, Any]
) -> dict[str, Any] | None:
    try:
        return control.controls(run, only=only, flips=flips, **loading)
    except MemoryError as error:
        say(f"Not all controls could be recorded: {error}")
        return None


def _analyse(run: Run, device: str, *, controls: bool, flips: int, loading: dict[str, Any]) -> None:
    """Store each analysis that the run supports, unless it is up to date."""
    from beliefprobe.probes.design import TooFewGamesError

    reasons = run.settings.reasoning is not None
    try:
        for hook in run.hooks:
            if not _probed(run, hook):
                probe(run, hook=hook, device=device)
        if controls and not _weighed(run):
            kernel(run, flips=flips, **loading)
        if reasons and not _traced(run):
            store_stages(run, ["answer"], device=device, seed=run.seed())
    except TooFewGamesError as error:
        say(f"No probes: {error}")
    # Switching is one reason why an agent that uses the evidence may have no single leak.
    if run.fit["evidence_gain_interval"][0] > run.fit["floor"] and not _switched(run):
        store_switching(run, device=device)
    if run.manifest.subject.attention_layers and not _privileged(run):
        privilege(run)


def _probed(run: Run, hook: str) -> bool:
    """Whether the default probes are stored, beside every control that has been recorded."""
    if not (stored := run.analysis("probe", hook=hook)):
        return False
    recorded = run.controls()
    rows = [x for x in stored.summary["best"] if (x.get("controls") or "").split() == recorded]
    rows = [x for x in rows if x.get("method") == probing.METHOD]
    return {(x["site"], x["target"]) for x in rows} >= set(product(run.sites(), defaults.TARGETS))


def _traced(run: Run) -> bool:
    stored = run.analysis("trace")
    return stored is not None and stored.summary["controls"] == run.controls()


def _switched(run: Run) -> bool:
    stored = run.analysis("switching")
    return stored is not None and (
        stored.summary["controls"] == run.controls() or not subject_of(stored)["switches"]
    )


def _privileged(run: Run) -> bool:
    """Whether privilege is stored, in every form that has been recorded."""
    stored = run.analysis("privilege")
    return stored is not None and (
        bool(stored.summary.get("forms")) or not forms.of_games(run).done
    )


def _weighed(run: Run) -> bool:
    """Whether the kernels are stored, for the best layer and with every flip."""
    stored = run.analysis("kernel")
    wanted = {"layer": best_layer(run, None), "effects": len(run.flips())}
    return stored is not None and wanted.items() <= stored.summary.items()
