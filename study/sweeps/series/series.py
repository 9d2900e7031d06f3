"""`series`: show every member the last one's games, and measure all against the last one's fit."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Command, ensure
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.tables import records, stacked
from beliefprobe.study.options import Batched, Precise
from beliefprobe.study.pages.outputs import LEDGER, Outputs
from beliefprobe.study.record import ControlsOptions, PlayOptions
from beliefprobe.study.record.controls import Controls
from beliefprobe.study.record.loading import Held
from beliefprobe.study.record.play import Play
from beliefprobe.study.store.earlier import REPORT
from beliefprobe.study.store.files import contents
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.models import card_of
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.stored import Stored
from beliefprobe.study.sweeps.series import GAMES, SeriesOptions
from beliefprobe.study.sweeps.series.measuring import Measure, Measured, MemberOptions
from beliefprobe.study.sweeps.series.members import Member, members_of
from beliefprobe.study.sweeps.series.result import Series
from beliefprobe.study.sweeps.series.text import describe_member, describe_series
from beliefprobe.tasks.catalogue import OF_BUTTONS, settings_of
from beliefprobe.tasks.episodes import MIN_TESTED

_RUNS = "runs"


class Follow(Command[SeriesOptions, Series]):
    """A run that already holds the last member's games is used as it is, and any other member gets
    a run in the series' folder. The same call again resumes."""

    def call(self, options: SeriesOptions) -> Series:
        *others, last = members = members_of(options.members, options.seed)
        out = _folder(options, last)
        _check_games(last, options)
        twins: dict[str, Run] = {}
        runs: dict[str, Run] = {}
        found: dict[str, Measured] = {}
        for number, member in enumerate([last, *others], 1):
            say(f"Member {number} of {len(members)}: {member.name}")
            held, reference = Held(member.model), runs.get(last.name)
            run = runs[member.name] = _run_of(member, held, out, reference, options)
            if not reference:
                ensure(run, "fit", keep=True)
                run.target(options.target)
            own = {"run": run, "model": held, "task": options.task}
            if (twin := twins.setdefault(_architecture(run), run)) is run:
                loading = options.those_of(Batched) | own
                Controls().call(ControlsOptions.parse(loading | {"only": "untrained"}))
            own |= {
                "reference": (reference := reference or run),
                "seed": reference.seed(options.seed),
            }
            own |= {"untrained": twin.control("untrained")}
            asked = MemberOptions.parse(options.those_of(MemberOptions) | own)
            found[member.name] = Measure().ensure(run, asked)
        result = _result(members, runs, found, out, options.target)
        _write(result, out)
        return result

    def sentences(self, result: Series) -> Iterator[str]:
        yield from describe_series(result)
        yield from map(describe_member, result.members)


def _folder(options: SeriesOptions, last: Member) -> Path:
    out = Path(options.out or Path("runs", f"{Path(last.model).name}-series"))
    ours = {_RUNS, Series.folder, REPORT, LEDGER, "earlier"}
    names = {x.name for x in contents(out)}
    if out.is_file() or not names <= ours or (REPORT in names and Series.folder not in names):
        raise FileExistsError(f"{out} is in use and holds no series. Choose another with --out.")
    return out


def _run_of(
    member: Member, held: Held, out: Path, reference: Run | None, options: SeriesOptions
) -> Run:
    """The first call, which has no `reference` yet, is for the last member."""
    if member.run and (not reference or _same_games(member.run, reference)):
        return member.run
    folder = out / _RUNS / re.sub(r"[^\w.@-]+", "-", member.name)
    if reference:
        games, task = _games_of(reference, options.task), reference.task
    else:
        count = options.games or (None if (folder / MANIFEST).exists() else GAMES)
        games = {x: getattr(options, x) for x in ("task", "game", "prompt")}
        task = card_of(member.model).task_for(**games)
        games |= {"games": count, "seed": options.seed or 0}
    chat = member.run.manifest.subject.chat if member.run else options.chat
    loading = options.those_of(Precise) | options.those_of(Batched)
    own = {
        "model": held,
        "out": folder,
        "chat": chat,
        "sites": task.answer_site,
        "attention": False,
    }
    return Run.open(Play().call(PlayOptions.parse(loading | games | own)).run)


def _check_games(last: Member, options: SeriesOptions) -> None:
    limits.check_count("pairs", options.pairs, MIN_TESTED, limits.GAMES)
    games = last.run.settings.games if last.run else options.games or GAMES
    if games < 2 * MIN_TESTED:
        raise InputError(f"A series needs at least {2 * MIN_TESTED} games, not {games}.")
    if last.run and (options.games or options.game or options.prompt):
        raise InputError(
            f"The games are those of {last.run.path}. Leave out --games, --setting and --prompt."
        )


def _games_of(run: Run, own_task: Any) -> dict[str, Any]:
    """The options of `play` that show another model this run's games."""
    settings = run.settings
    same = {x: getattr(settings, x) for x in ("games", "seed", "forks")}
    same |= {"task": own_task or settings.task, "game": settings_of(settings.game)}
    if settings.task in OF_BUTTONS:
        same |= {"prompt": settings.prompt, "replay": run}
    return same


def _same_games(run: Run, other: Run) -> bool:
    def shown(x: Run) -> Any:
        return x.settings.task, x.settings.game, x.settings.prompt, x.settings.forks

    return shown(run) == shown(other) and run.task.digest(run.history) == run.task.digest(
        other.history
    )


def _architecture(run: Run) -> str:
    """Members that agree in this share an untrained control."""
    subject = run.manifest.subject
    config = subject.identity.config if subject.identity else {"run": run.path}
    sizes = {key: x for key, x in config.items() if not key.startswith("adapters")}
    return repr([sizes, subject.tokens_hash, subject.dtype, run.manifest.layers])


def _result(
    members: Sequence[Member],
    runs: dict[str, Run],
    found: dict[str, Measured],
    out: Path,
    target: str,
) -> Series:
    reference, ordered = runs[members[-1].name], {x.name: found[x.name] for x in members}

    def onset(key: str) -> str | None:
        return next((name for name, x in ordered.items() if getattr(x, key)), None)

    by_step = members[0].step is not None
    earlier = any(x.decodable and x.used is False for x in ordered.values())
    layers = stacked("name", {name: x.tables["layers"] for name, x in ordered.items()})
    points = [
        {"name": x.name, "step": x.step, "run": str(runs[x.name].path)}
        | {"dtype": runs[x.name].manifest.subject.dtype}
        | ordered[x.name].dump()
        for x in members
    ]
    return Series.model_validate(
        {
            "out": str(out),
            "by": "step" if by_step else "model",
            "site": reference.task.answer_site,
            "target": target,
            "target_beta": reference.fit["beta"],
            "games": reference.settings.games,
            "members": points,
            "layers": records(layers),
            "decodable_from": onset("decodable"),
            "used_from": onset("used"),
            "decodable_before_use": earlier if by_step and found[members[-1].name].used else None,
            "report": str(out / REPORT),
            "tables": {"layers": layers},
        }
    )


def _write(result: Series, out: Path) -> None:
    from beliefprobe.study.pages.rendering import write_page
    from beliefprobe.study.sweeps.series.figures import pictures

    out.mkdir(parents=True, exist_ok=True)
    Stored(result.dump(), result.tables).write(out / Series.folder)
    values = {"result": result, "sentences": describe_series(result), "images": pictures(result)}
    write_page(out / REPORT, "sweeps/series/series", Outputs("series", []), values)
