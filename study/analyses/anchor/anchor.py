"""`anchor`: measure each item, and then patch, knock out and probe its anchor."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Pictures, Reported
from beliefprobe.study.common import limits
from beliefprobe.study.common.choosing import one_of, several_of
from beliefprobe.study.common.progress import say
from beliefprobe.study.record.experiment import Session, missing
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.parts import Parts
from beliefprobe.tasks.anchoring.designs import DESIGNS, Plan, Wording
from beliefprobe.tasks.items import load_items

from . import AnchorOptions
from .result import Anchored
from .summary import ATTENDED_ITEMS, analyse, attending_heads
from .text import describe_all

if TYPE_CHECKING:
    from beliefprobe.experiments.estimates import Estimator
    from beliefprobe.experiments.localisation import Targets
    from beliefprobe.hooks import Engine
    from beliefprobe.hooks.loading.rounding import Contrasts

MIN_PROBED, MAX_PROBED = 10, 100  # items


class Anchor(Reported[AnchorOptions, Anchored]):
    """The same call again resumes. `position`, `windows`, `heads` and `scale` may then differ, and
    the estimates are kept."""

    def call(self, options: AnchorOptions) -> Anchored:
        plan, windows, heads = plan_of(options), options.windows, options.heads
        position = plan.middle.position if options.position is None else options.position
        trial = partial(_trial, plan, options.chat)
        session = Session(options, "anchor", plan.model_dump(mode="json"), trial)
        from beliefprobe.experiments.estimates import Estimator

        estimator = Estimator(session.engine, plan, chat=session.dialogue.chat)
        estimator.check()
        with session.writing() as stored:
            _measure(measured := stored.stage("items"), estimator)
            localised = None
            if options.localise:
                edits = stored.stage(f"edits-{position}-{windows}-{heads}")
                _edit(edits, measured, estimator, _targets(stored, position, windows, heads))
                _probe(probe := stored.stage(f"probe-{position}"), estimator, position)
                localised = edits, probe
            return session.finish(
                stored, partial(analyse, localised=localised, scale=options.scale)
            )

    def sentences(self, result: Anchored) -> list[str]:
        return [*describe_all(result), *result.precision()]

    def figures(self, result: Anchored, folder: Experiment) -> Pictures:
        from .figures import pictures

        return pictures(result) if result.overall else {}

    def measures(self, result: Anchored, folder: Experiment) -> dict[str, Estimate | None]:
        contrasts = {f"{x.contrast}.{x.measure}": x for x in result.contrasts or []}
        return {name: x.value for name, x in {**(result.overall or {}), **contrasts}.items()}


def plan_of(options: AnchorOptions) -> Plan:
    """All the options are checked."""
    prompt, designs = options.prompt, DESIGNS if options.designs is None else options.designs
    chosen = {"positions", *several_of("design", designs, DESIGNS)}
    values = {
        "items": load_items(options.items),
        "wording": prompt if isinstance(prompt, Wording) else Wording.load_from(prompt),
        "calibrated": one_of("anchors", options.anchors, ("calibrated", "given")) == "calibrated",
        "designs": [name for name in DESIGNS if name in chosen],
    }
    plan = Plan.parse({name: x for name, x in options if name in Plan.model_fields} | values)
    placed = options.position in (None, *range(1, plan.sentences + 1))
    if not placed or options.windows < 1 or options.heads < 0:
        raise InputError(
            f"position must be 1 to {plan.sentences}, windows positive, heads not negative."
        )
    if max(options.windows, options.heads) > limits.KNOCKOUTS:
        raise InputError(f"windows and heads must each be at most {limits.KNOCKOUTS:,}.")
    if options.scale is not None and not np.isfinite(options.scale):
        raise InputError("scale must be a finite number.")
    return plan


def _trial(plan: Plan, chat: bool | None, engine: "Engine") -> "Contrasts":
    from beliefprobe.experiments.estimates import Estimator
    from beliefprobe.experiments.trials import anchored_items

    return anchored_items(Estimator(engine, plan, chat=chat))


def _measure(parts: Parts, estimator: "Estimator") -> None:
    from beliefprobe.experiments.anchoring import Anchoring

    experiment = Anchoring(estimator)
    for item in missing(parts, len(estimator.plan.items), "Items"):
        tables, attended = experiment.measure(item, attention=item < ATTENDED_ITEMS)
        if attended:
            parts.write(item, {"tokens": attended.tokens, **tables}, attended.spans)
        else:
            parts.write(item, tables)


def _targets(stored: Experiment, position: int, windows: int, heads: int) -> "Targets":
    """Layers at even steps from first to last, and the heads that attend most to the number."""
    from beliefprobe.experiments.localisation import Targets

    subject = stored.manifest.subject
    layers = np.unique(np.linspace(0, subject.layers - 1, windows + 1).round().astype(int)).tolist()
    if not subject.attention_layers:
        return Targets(position, layers, [], [])
    parts = np.array_split(subject.attention_layers, min(windows, len(subject.attention_layers)))
    ranked = attending_heads(stored).head(heads)
    pairs = list(zip(ranked.layer.tolist(), ranked["head"].tolist(), strict=True))
    return Targets(position, layers, [part.tolist() for part in parts], pairs)


def _edit(parts: Parts, measured: Parts, estimator: "Estimator", targets: "Targets") -> None:
    from beliefprobe.experiments.localisation import edit_effects

    for item in missing(parts, len(estimator.plan.items), "Patches and knockouts"):
        tables = {x: measured.read(item, x) for x in ("anchors", "candidates", "answers")}
        parts.write(item, {"edits": edit_effects(estimator, item, tables, targets)})


def _probe(parts: Parts, estimator: "Estimator", position: int) -> None:
    from beliefprobe import hooks
    from beliefprobe.experiments.localisation import probe_value

    items = range(min(len(estimator.plan.items), MAX_PROBED))
    if parts.done or len(items) < MIN_PROBED:
        return
    say("Probing the anchor's value")
    try:
        untrained = hooks.untrained_twin(estimator.engine, seed=estimator.plan.seed)()
    except MemoryError as error:
        untrained = None
        say(f"The probe has no untrained control: {error}")
    found = probe_value(estimator, untrained, items, position)
    parts.write(0, {"layers": found.layers, "best": found.best})
