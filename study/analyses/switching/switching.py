"""`switching`: whether agents blend their bias with the evidence, or switch between the two."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.fit import unfittable
from beliefprobe.fitting.switching.comparison import MIN_RESPONSES, together
from beliefprobe.fitting.switching.observers import switching_in_estimates
from beliefprobe.fitting.switching.players import switching_in_games
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.folder import Run
from beliefprobe.study.outputs import outputs_of_sources
from beliefprobe.study.progress import progress, say
from beliefprobe.study.results import subject_of
from beliefprobe.study.sentences import Summary
from beliefprobe.study.sources import Source, Subject, estimates_of, listed, subjects_of
from beliefprobe.study.storage import table_path, write_table
from beliefprobe.study.tables import Analysis, Tables, stacked, where
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.reading.sheets import read_table


class _Job(NamedTuple):
    fit: Callable[[], tuple[Summary, pd.DataFrame]]
    obstacle: str | None  # why it cannot be fitted
    seed: int
    run: Run | None = None


def switching(
    source: Source | Sequence[Source],
    *more: Source,
    game: Game | None = None,
    habit: bool = False,
    probe: bool | None = None,
    out: str | Path | None = None,
    report: str | Path | None = None,
    device: str = "auto",
    seed: int | None = None,
) -> Summary:
    """Fit the weighted mean, the mixture and the HMM to each subject, and compare them.

    The sources are those of `fit`, or tables of motion estimates. With `habit`, both states also
    repeat or avoid their own presses. A run stores its result, and is probed by state if it
    switches, or as `probe` says. `out` is a table for each trial's posterior, and `report` a page.
    """
    outputs = outputs_of_sources("switching", sources := listed(source, *more))
    page = outputs.page(report) if report else None
    table = table_path(out, "a table of states", _holds_states) if out else None
    jobs = _jobs(sources, game, habit, seed)
    if probe and not any(job.run for job in jobs.values()):
        raise InputError("--probe needs a run: a table has no activations.")
    not_fitted = {name: job.obstacle for name, job in jobs.items() if job.obstacle}
    if len(not_fitted) == len(jobs):
        raise InputError(next(iter(not_fitted.values())))
    jobs = {name: job for name, job in jobs.items() if not job.obstacle}

    subjects, tables, written = {}, {}, {}
    fits = run_all("Fitting", [job.fit for job in jobs.values()])
    for (name, job), (summary, states) in zip(jobs.items(), fits, strict=True):
        subjects[name], tables[name] = summary, {"states": states}
        if job.run:
            from beliefprobe.study import page as pages

            subjects[name], tables[name] = _store(job.run, summary, states, probe, device, job.seed)
            written = pages.own_report(job.run)
    seeds = {job.seed for job in jobs.values()}
    result = {
        "subjects": subjects,
        "together": together(list(subjects.values())),
        "not_fitted": not_fitted,
        "seed": seeds.pop() if len(seeds) == 1 else None,
        **(written if len(jobs) == 1 else {}),
    }
    if table:
        states = stacked("subject", {name: own["states"] for name, own in tables.items()})
        # Games may be numbered for one agent and named for another.
        write_table(table, states.astype(dict.fromkeys(states.columns[states.dtypes == "O"], str)))
        result["table"] = str(table)
    if page:
        from beliefprobe.study.agent_pages import write_switching

        result |= write_switching(page, outputs, result, tables)
    return result


def store_switching(run: Run, *, device: str) -> None:
    """As `switching` does by default, but with the `habit` of any stored result, and no report."""
    stored = run.analysis("switching")
    habit = stored is not None and subject_of(stored)["habit"]
    subject = Subject(run.settings.model, run.history, run.settings.game, run.seed(), run)
    _store(run, *_of_games(subject, habit).fit(), None, device, subject.seed)


def _jobs(
    sources: list[Source], game: Game | None, habit: bool, seed: int | None
) -> dict[str, _Job]:
    if not (estimates := estimates_of(sources)):
        return {x.name: _of_games(x, habit) for x in subjects_of(sources, game, seed)}
    if game or habit:
        raise InputError("--setting and --habit are for games, but these are motion estimates.")
    return {name: _of_estimates(name, rows, seed or 0) for name, rows in estimates.items()}


def _of_games(subject: Subject, habit: bool) -> _Job:
    name, history, game, seed, run = subject
    replayed = bool(run and run.settings.replay)
    fit = partial(switching_in_games, history, game, habit=habit, replayed=replayed, seed=seed)
    return _Job(fit, unfittable(history, name), seed, run)


def _of_estimates(name: str, rows: pd.DataFrame, seed: int) -> _Job:
    obstacle = None
    if (count := rows.response.count()) < MIN_RESPONSES:
        obstacle = f"A fit needs {MIN_RESPONSES} estimates; subject {name} has {count}."
    elif np.allclose(rows.stimulus[rows.response.notna()], 0):
        obstacle = (
            f"Subject {name}'s stimuli all lie at the prior's mean, so both states look alike."
        )
    return _Job(partial(switching_in_estimates, rows, seed=seed), obstacle, seed)


def _store(
    run: Run, subject: Summary, states: pd.DataFrame, probe: bool | None, device: str, seed: int
) -> tuple[Summary, Tables]:
    fit_if_absent(run)
    probes, tables, controls = None, {"states": states}, None
    if (stored := run.analysis("switching")) and stored.tables["states"].equals(states):
        tables, controls = stored.tables, stored.summary["controls"]
        probes = subject_of(stored)["probes"]
    elif stored:
        say("This replaces the stored result, which had another seed or --habit.")
    if subject["switches"] if probe is None else probe:
        from beliefprobe.probes.design import TooFewGamesError

        try:
            probes, tables["layers"] = _probe(run, states, device=device, seed=seed)
            controls = run.controls()
        except TooFewGamesError as error:
            say(f"No probes by state: {error}")
    subject = subject | {"probes": probes}
    summary = {"subjects": {run.settings.model: subject}, "beta": run.fit["beta"], "seed": seed}
    run.store("switching", Analysis(summary | {"controls": controls}, tables))
    return subject, tables


def _probe(run: Run, states: pd.DataFrame, **options: Any) -> tuple[Summary, pd.DataFrame]:
    from beliefprobe.experiments.states import by_state

    others = run.networks()
    summaries: Summary = {}
    curves = {}
    sites = [site for site in CHOOSING if site in run.sites()]
    work = len(sites) * (1 + len(others)) * len(run.manifest.layers)
    with progress("Probing by state", work) as advance:
        for site in sites:
            summaries[site], curves[site] = by_state(
                run.latents(site),
                run.layers(site).counted(advance),
                where(states, site=site).evidence.to_numpy(),
                controls={name: x.layers(site).counted(advance) for name, x in others.items()},
                **options,
            )
    return summaries, stacked("site", curves)


def _holds_states(table: Path) -> bool:
    columns = list(read_table(table, ("subject", "evidence")))
    return columns[:1] + columns[-1:] == ["subject", "evidence"]
