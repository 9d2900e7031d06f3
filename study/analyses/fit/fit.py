"""`fit`: the cognitive model and its rivals, for each agent of some runs, tables or logs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.fitting.beliefs.players import Playing
from beliefprobe.fitting.cognitive.gate import FLOOR
from beliefprobe.fitting.cognitive.performance import performance
from beliefprobe.fitting.protocol import BeliefModel
from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Analysis, Pictures, update_all
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.record import only
from beliefprobe.study.pages.outputs import outputs_of_sources
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.sources import Subject, subject_of, subjects_of
from beliefprobe.tasks.buttons.task import Buttons

from . import FitOptions, text
from .result import Fits, Unfitted

_MEASURES = ("success", "beta", "kappa_s", "kappa_f", "log_theta")


class FitAgents(Analysis[FitOptions, Fits]):
    """`game` gives the settings of tables and logs, though a log states its own number of buttons.
    A run knows its settings, and stores its fit. A source can also be a DataFrame."""

    version, needs, place = 3, (), 70  # The second knew only the paper's memory.

    def call(self, options: FitOptions) -> Fits:
        outputs = outputs_of_sources("fit", options.sources)
        page = outputs.page(options.report) if options.report else None
        subjects, left_out = _fittable(subjects_of(options.sources, options.game, options.seed))
        jobs = [_job(subject, options) for subject in subjects]
        fits = update_all("Fitting", self, options, [x.run for x in subjects], jobs)
        seeds = {subject.seed for subject in subjects}
        result = Fits(
            agents={x.name: only(fit.agents) for x, fit in zip(subjects, fits, strict=True)},
            seed=seeds.pop() if len(seeds) == 1 else None,
        )
        if left_out:
            result.not_fitted = left_out
        if page:
            from .page import write_fits

            write_fits(page, outputs, result, {x.name: x.game for x in subjects})
            result.report = str(page)
        return result

    def compute(self, run: Run, options: FitOptions) -> Fits:
        [subject], _ = _fittable([subject_of(run, options.seed)])
        [fits] = run_all("Fitting", [_job(subject, options)])
        return fits

    def read(self, run: Run) -> Fits:
        return Fits(agents={run.settings.model: run.fitted}, seed=run.seed())

    def sentences(self, result: Fits) -> Iterator[str]:
        for name, fit in result.agents.items():
            yield f"{name} (fitted to {fit.fitted_to})"
            yield from (f"  {sentence}" for sentence in text.describe_fit(fit))
        for name, metrics in result.not_fitted.items():
            yield f"{name} (not fitted)"
            yield f"  {metrics.reason} {text.describe_invalid(metrics)}"

    def figures(self, result: Fits, run: Run) -> Pictures:
        from .page import pictures

        return pictures(run.fitted)

    def measures(self, result: Fits, run: Run) -> dict[str, Estimate | None]:
        return {name: getattr(run.fitted, name) for name in _MEASURES}

    def methods(self, result: Fits, run: Run) -> list[str]:
        return [text.describe_method(run.fitted)]


def _model(subject: Subject) -> BeliefModel:
    return belief_model(subject.run.task if subject.run else Buttons(subject.game))


def _job(subject: Subject, options: FitOptions) -> Callable[[], Fits]:
    history, run, example = subject.history, subject.run, options.example
    if example is not None and str(example) not in history.games.astype(str):
        raise InputError(
            f"{subject.name} has no game '{example}'. Its first is '{history.games[0]}'."
        )
    floor = FLOOR if options.floor is None else options.floor
    fit = partial(
        _model(subject).describe, history, floor=floor, example=example, seed=subject.seed
    )
    facts = {"replayed": run.settings.replay is not None} if run else {}
    return partial(_fits, run.settings.model if run else subject.name, fit, facts, subject.seed)


def _fits(name: str, fit: Callable[[], dict[str, Any]], facts: dict[str, Any], seed: int) -> Fits:
    return Fits(agents={name: Fitted.model_validate(fit() | facts)}, seed=seed)


def _fittable(subjects: list[Subject]) -> tuple[list[Subject], dict[str, Unfitted]]:
    """One agent that hardly ever answers does not stop the rest, and still gets its metrics."""
    reasons = {
        x.name: reason for x in subjects if (reason := _model(x).unfittable(x.history, x.name))
    }
    if len(reasons) == len(subjects):
        raise InputError(next(iter(reasons.values())))
    for subject in subjects:  # The metrics are those of the instructed game.
        if subject.name in reasons and not isinstance(_model(subject), Playing):
            raise InputError(reasons[subject.name])
    left_out = {}
    for name, history, game, seed, _ in subjects:
        if name in reasons:
            metrics = performance(history, game, np.random.default_rng(seed)).summary()
            left_out[name] = Unfitted(reason=reasons[name], **metrics)
    return [x for x in subjects if x.name not in reasons], left_out
