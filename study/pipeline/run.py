"""Play, record the controls, and ensure each analysis that the run supports."""

from collections.abc import Iterator
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.study import registry
from beliefprobe.study.analyses.fit.result import Fits
from beliefprobe.study.analyses.fit.text import (
    describe_choice,
    describe_observer,
    describe_responses,
)
from beliefprobe.study.analyses.kernel.result import Kernels
from beliefprobe.study.analyses.kernel.text import describe_kernels
from beliefprobe.study.analyses.patch.result import Patches
from beliefprobe.study.analyses.patch.text import describe_keeping, describe_onset
from beliefprobe.study.analyses.privilege.result import Privileged
from beliefprobe.study.analyses.probe.result import Probes
from beliefprobe.study.analyses.switching import text as switching_text
from beliefprobe.study.analyses.switching.result import Switchers
from beliefprobe.study.analyses.trace.result import Traced
from beliefprobe.study.analyses.trace.text import describe_stages
from beliefprobe.study.analysis import Command, Result, ensure
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.record import only
from beliefprobe.study.ladder.claims import ladder
from beliefprobe.study.options import Reloading
from beliefprobe.study.pipeline import RunOptions
from beliefprobe.study.record import ControlsOptions
from beliefprobe.study.record.controls import CONTROLS, Controls, Recorded, controls_of
from beliefprobe.study.record.loading import Held, free_models
from beliefprobe.study.record.play import Play, PlayResult
from beliefprobe.study.store import earlier
from beliefprobe.study.store.precision import describe_precision
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.episodes import NoPairsError

_REPORTED: list[type[Result]] = [Fits, Probes, Privileged, Kernels, Patches, Traced, Switchers]


class Climbed(Result):
    """Each step's JSON is under its name."""

    claims: dict[str, str]
    findings: dict[str, str]
    play: PlayResult
    fit: Fits | None
    patch: Patches | None
    kernel: Kernels | None
    trace: Traced | None
    switching: Switchers | None


class Pipeline(Command[RunOptions, Climbed]):
    """The same call again resumes, and keeps the analyses that are stored. Without `controls`
    there are no kernels or patches, and the ladder stops at `decodable`."""

    def call(self, options: RunOptions) -> Any:
        refuse_few_games(options)
        held = Held(options.model)
        played = Play().call(options.but(model=held))
        if played.rank:  # The first process goes on alone.
            return played
        run, loading = Run.open(played.run), options.those_of(Reloading) | {"model": held}
        ensure(run, "fit", keep=True)
        run.target(options.target)
        recorded = _control_and_patch(run, options, loading) if options.controls else None
        held.engine = None  # The probes may need its room.
        free_models()
        _analyse(run, options, played.device if "cuda" in played.device else "cpu", loading)

        also = {name: _also(run, name, own, loading) for name, own in (options.also or {}).items()}
        steps = {kind.folder: kind.of(run) for kind in _REPORTED}
        steps[Patches.folder] = Patches.of(run, target=options.target)
        claims = ladder(run, target=options.target)
        earlier.ask_for_report(run.path)
        return Climbed.model_validate(
            {
                "claims": {name: claim.verdict for name, claim in claims.items()},
                "findings": {name: claim.sentence for name, claim in claims.items()},
                "ladder": {name: claim.summary() for name, claim in claims.items()},
                "run": played.run,
                "play": played,
                "controls": recorded,
                **{name: result and result.dump() for name, result in (steps | also).items()},
            }
        )

    def sentences(self, result: Climbed) -> Iterator[str]:
        for name, verdict in result.claims.items():
            yield f"{name}: {verdict}. {result.findings[name]}"
        if result.fit:
            fit = only(result.fit.agents)
            yield from filter(
                None, (x(fit) for x in (describe_choice, describe_responses, describe_observer))
            )
        if result.patch:
            yield from filter(None, (x(result.patch) for x in (describe_onset, describe_keeping)))
        yield describe_precision(result.play.dtype, result.play.rounding)
        if result.trace:
            yield str(result.play.replies)
            yield from describe_stages(result.trace)
        if result.kernel:
            yield from describe_kernels(result.kernel)
        if result.switching:
            yield from map(switching_text.verdict, result.switching.subjects.values())


def refuse_few_games(options: Any) -> None:
    if options.games is not None and options.games < MIN_GAMES:
        raise InputError(f"A run needs at least {MIN_GAMES} games; `play` takes fewer.")


def _control_and_patch(run: Run, options: RunOptions, loading: dict[str, Any]) -> Recorded | None:
    """All that needs the model. Its untrained twin comes last, as that takes the model's place."""
    done: list[Recorded] = []

    def record(*only: str) -> None:
        try:
            done.append(
                Controls().call(
                    ControlsOptions(run=run, only=[*only], flips=options.flips, **loading)
                )
            )
        except MemoryError as error:
            say(f"Not all controls could be recorded: {error}")

    if not run.settings.reasoning:
        record(*(name for name in controls_of(run) if name != "untrained"))
        fit = run.fitted  # Patches need a change that is predicted, for them to bring about.
        if fit.identified or (options.target != "h" and fit.evidence_gain.low > fit.floor):
            try:
                ensure(run, "patch", keep=True, target=options.target, **loading)
            except NoPairsError as error:
                say(f"No patches: {error}")
    record("untrained")
    if not done:
        return None
    return Recorded(
        run=str(run.path),
        controls=[name for name in CONTROLS if any(name in x.controls for x in done)],
        tokens=sum(x.tokens for x in done),
        seconds=sum(x.seconds for x in done),
    )


def _analyse(run: Run, options: RunOptions, device: str, loading: dict[str, Any]) -> None:
    from beliefprobe.probes.design import TooFewGamesError

    try:
        targets = [*run.belief.defaults, options.target]
        for hook in run.hooks:
            ensure(run, "probe", keep=True, hook=hook, targets=targets, device=device)
        if options.controls:
            ensure(run, "kernel", keep=True, flips=options.flips, **loading)
        if run.settings.reasoning:
            traced = [row.site for row in stored.stages] if (stored := Traced.of(run)) else []
            ensure(run, "trace", keep=True, sites=[*traced, "answer"], device=device)
    except TooFewGamesError as error:
        say(f"No probes: {error}")
    # Switching is one reason why an agent that uses the evidence may have no single leak.
    if run.fitted.evidence_gain.low > run.fitted.floor and registry.command("switching").suits(run):
        ensure(run, "switching", keep=True, probe=None, device=device)
    if run.manifest.subject.attention_layers:
        ensure(run, "privilege", keep=True)


def _also(run: Run, name: str, options: dict[str, Any], loading: dict[str, Any]) -> Result | None:
    from beliefprobe.probes.design import TooFewGamesError

    needs_model = issubclass(registry.commands()[name], Reloading)
    try:
        return ensure(run, name, **options | (loading if needs_model else {}))
    except TooFewGamesError as error:
        say(f"No {name}: {error}")
        return None
