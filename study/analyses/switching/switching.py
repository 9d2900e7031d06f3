"""`switching`: fit the weighted mean, the mixture and the HMM to each subject, and compare them."""

from collections.abc import Callable, Iterator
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
from beliefprobe.study.analysis import Addition, Analysis, Pictures, update_all
from beliefprobe.study.common.progress import progress, say
from beliefprobe.study.common.record import only
from beliefprobe.study.common.tables import stacked, where
from beliefprobe.study.pages.outputs import outputs_of_sources
from beliefprobe.study.store import earlier
from beliefprobe.study.store.files import table_path, write_table
from beliefprobe.study.store.naming import short_name
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.sources import Subject, estimates_of, subject_of, subjects_of
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.reading.sheets import read_table

from . import SwitchingOptions, text
from .result import StateProbes, Switcher, Switchers, Together


class _Candidate(NamedTuple):
    fit: Callable[[], tuple[dict[str, Any], pd.DataFrame]]
    obstacle: str | None  # why it cannot be fitted
    seed: int
    run: Run | None = None

    def fitted(self, name: str) -> Switchers:
        summary, states = self.fit()
        subjects = {name: Switcher.model_validate(summary)}
        return Switchers(subjects=subjects, seed=self.seed, tables={"states": states})


class FitSwitching(Analysis[SwitchingOptions, Switchers]):
    """A run stores its result."""

    place, tasks = 75, ("buttons",)

    def call(self, options: SwitchingOptions) -> Switchers:
        outputs = outputs_of_sources("switching", options.sources)
        page = options.report and outputs.page(options.report)
        table = options.out and table_path(options.out, "a table of states", _holds_states)
        candidates = _candidates(options, self.require_suited)
        if options.probe and not any(x.run for x in candidates.values()):
            raise InputError("--probe needs a run: a table has no activations.")
        not_fitted = {name: x.obstacle for name, x in candidates.items() if x.obstacle}
        if len(not_fitted) == len(candidates):
            raise InputError(next(iter(not_fitted.values())))
        chosen = {name: x for name, x in candidates.items() if not x.obstacle}
        runs = [x.run for x in chosen.values()]
        jobs = [partial(x._replace(run=None).fitted, name) for name, x in chosen.items()]
        found = update_all("Fitting", self, options, runs, jobs, partial(_probed, options))
        each, seeds = dict(zip(chosen, found, strict=True)), {x.seed for x in found}
        for run in filter(None, runs):
            earlier.ask_for_report(run.path)

        subjects = {name: only(x.subjects) for name, x in each.items()}
        result = Switchers(
            subjects=subjects,
            together=Together(**together([x.dump() for x in subjects.values()])),
            not_fitted=not_fitted,
            seed=seeds.pop() if len(seeds) == 1 else None,
        )
        if table:
            states = stacked("subject", {name: x.tables["states"] for name, x in each.items()})
            # Games may be numbered for one agent and named for another.
            write_table(
                table, states.astype(dict.fromkeys(states.columns[states.dtypes == "O"], str))
            )
            result.table = str(table)
        if page:
            from .page import write_switching

            write_switching(page, outputs, result, each)
            result.report = str(page)
        return result

    def inputs(self, run: Run, options: SwitchingOptions) -> dict[str, Any]:
        return {"controls": run.control_checksums()}

    def compute(self, run: Run, options: SwitchingOptions) -> Addition[Switchers]:
        candidate = _of_games(subject_of(run, options.seed), options.habit)
        return _probed(options, run, candidate.fitted(run.settings.model))

    def sentences(self, result: Switchers) -> Iterator[str]:
        for name, subject in result.subjects.items():
            yield text.title(name, subject)
            yield from (f"  {sentence}" for sentence in text.describe_subject(subject))
        yield from result.not_fitted.values()
        yield from text.describe_together(result)

    def figures(self, result: Switchers, run: Run) -> Pictures:
        from .page import overview, pictures

        return {"strategies": overview({short_name(run): only(result.subjects)})} | pictures(result)

    def methods(self, result: Switchers, run: Run) -> list[str]:
        method = "A weighted mean, a mixture and an HMM were compared by t-tests on held-out games."
        return [method] if only(result.subjects).gains else []


def _candidates(options: SwitchingOptions, check: Callable[[Run], Run]) -> dict[str, _Candidate]:
    if not (estimates := estimates_of(options.sources)):
        subjects = subjects_of(options.sources, options.game, options.seed)
        for run in filter(None, (x.run for x in subjects)):
            check(run)
        return {x.name: _of_games(x, options.habit) for x in subjects}
    if options.game or options.habit:
        raise InputError("--setting and --habit are for games, but these are motion estimates.")
    return {name: _of_estimates(name, rows, options.seed or 0) for name, rows in estimates.items()}


def _of_games(subject: Subject, habit: bool) -> _Candidate:
    name, history, game, seed, run = subject
    replayed = bool(run and run.settings.replay)
    fit = partial(switching_in_games, history, game, habit=habit, replayed=replayed, seed=seed)
    return _Candidate(fit, unfittable(history, name), seed, run)


def _of_estimates(name: str, rows: pd.DataFrame, seed: int) -> _Candidate:
    obstacle = None
    if (count := rows.response.count()) < MIN_RESPONSES:
        obstacle = f"A fit needs {MIN_RESPONSES} estimates; subject {name} has {count}."
    elif np.allclose(rows.stimulus[rows.response.notna()], 0):
        obstacle = (
            f"Subject {name}'s stimuli all lie at the prior's mean, so both states look alike."
        )
    return _Candidate(partial(switching_in_estimates, rows, seed=seed), obstacle, seed)


def _probed(options: SwitchingOptions, run: Run, fitted: Switchers) -> Addition[Switchers]:
    """A run's result. Without probes of its own, it keeps any that are stored for these states."""
    from beliefprobe.probes.design import TooFewGamesError

    subject, states = only(fitted.subjects), fitted.tables["states"]
    about = {"subjects": {run.settings.model: subject}, "beta": run.fit["beta"], "controls": None}
    result, subject.probes = fitted.model_copy(update=about), None
    if subject.switches if options.probe is None else options.probe:
        try:
            solving = {"device": options.device, "seed": fitted.seed}
            subject.probes, result.tables["layers"] = _probe(run, states, **solving)
            result.controls = run.controls()
        except TooFewGamesError as error:
            say(f"No probes by state: {error}")

    def join(stored: Switchers | None) -> Switchers:
        if stored and not stored.tables["states"].equals(states):
            say("This replaces the stored result, which had another seed or --habit.")
        elif stored and subject.probes is None:
            subject.probes = only(stored.subjects).probes
            result.tables, result.controls = stored.tables, stored.controls
        return result

    return join


def _probe(
    run: Run, states: pd.DataFrame, **options: Any
) -> tuple[dict[str, StateProbes], pd.DataFrame]:
    from beliefprobe.experiments.states import by_state

    others, sites = run.networks(), [site for site in CHOOSING if site in run.sites()]
    probes: dict[str, StateProbes] = {}
    curves, work = {}, len(sites) * (1 + len(others)) * len(run.manifest.layers)
    with progress("Probing by state", work) as advance:
        for site in sites:
            summary, curves[site] = by_state(
                run.latents(site),
                run.layers(site).counted(advance),
                where(states, site=site).evidence.to_numpy(),
                controls={name: x.layers(site).counted(advance) for name, x in others.items()},
                **options,
            )
            probes[site] = StateProbes.model_validate(summary)
    return probes, stacked("site", curves)


def _holds_states(table: Path) -> bool:
    columns = list(read_table(table, ("subject", "evidence")))
    return columns[:1] + columns[-1:] == ["subject", "evidence"]
