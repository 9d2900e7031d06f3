"""`anchor`: how far an irrelevant number moves an estimate, from where, through which layers."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study import anchor_results, defaults, forms, limits
from beliefprobe.study.choosing import one_of, several_of
from beliefprobe.study.jobs import Job, missing
from beliefprobe.study.models import name_of
from beliefprobe.study.progress import say
from beliefprobe.study.records import Experiment, Settings, Stage
from beliefprobe.tasks.anchoring.designs import DESIGNS, Plan, Wording
from beliefprobe.tasks.items import Items, load_items

if TYPE_CHECKING:
    from beliefprobe.experiments.estimates import Estimator
    from beliefprobe.experiments.localisation import Targets
    from beliefprobe.hooks import Engine
    from beliefprobe.hooks.loading.rounding import Contrasts

MIN_PROBED, MAX_PROBED = 10, 100  # items


def anchor(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    items: Items | None = None,
    anchors: str = "calibrated",
    comparison: bool = True,
    designs: Sequence[str] = DESIGNS,
    sentences: int = defaults.SENTENCES,
    rotations: int = 1,
    candidates: int = defaults.CANDIDATES,
    samples: int = defaults.SAMPLES,
    localise: bool = True,
    position: int | None = None,
    windows: int = defaults.WINDOWS,
    heads: int = defaults.HEADS,
    scale: float | None = None,
    prompt: str | Path | Wording = "standard",
    chat: bool | None = None,
    seed: int = 0,
    **loading: Any,
) -> dict[str, Any]:
    """Run the anchoring experiment into the folder `out`, and write its report.

    The same call again resumes. `position`, `windows`, `heads` and `scale` may then differ, and the
    estimates are kept. It takes `tokenizer`, `device`, `dtype` and `trust_remote_code` as `play`
    does. See docs/anchoring.md for the rest.
    """
    plan = plan_of(locals())
    position = plan.middle.position if position is None else position
    settings = Settings(
        experiment="anchor", model=name_of(model), plan=plan.model_dump(mode="json")
    )
    job = Job(model, out, settings, partial(_trial, plan, chat), chat=chat, **loading)
    from beliefprobe.experiments.estimates import Estimator

    estimator = Estimator(job.engine, plan, chat=job.dialogue.chat)
    estimator.check()
    with job.writing() as stored:
        _measure(measured := stored.stage("items"), estimator)
        stages = None
        if localise:
            names = f"edits-{position}-{windows}-{heads}", f"probe-{position}"
            stages = edits, probe = stored.stage(names[0]), stored.stage(names[1])
            _edit(edits, measured, estimator, _targets(stored, position, windows, heads))
            _probe(probe, estimator, position)
        return job.finish(stored, partial(anchor_results.analyse, stages=stages, scale=scale))


def plan_of(options: Mapping[str, Any]) -> Plan:
    """From options of `anchor`, with its defaults for the rest. All of them are checked."""
    given = {**(anchor.__kwdefaults__ or {}), **options}
    prompt, scale = given["prompt"], given["scale"]
    chosen = {"positions", *several_of("design", given["designs"], DESIGNS)}
    values = {
        "items": load_items(given["items"]),
        "wording": prompt if isinstance(prompt, Wording) else Wording.load_from(prompt),
        "calibrated": one_of("anchors", given["anchors"], ("calibrated", "given")) == "calibrated",
        "designs": [name for name in DESIGNS if name in chosen],
    }
    plan = Plan.parse({name: given.get(name) for name in Plan.model_fields} | values)
    placed = given["position"] in (None, *range(1, plan.sentences + 1))
    if not placed or given["windows"] < 1 or given["heads"] < 0:
        raise InputError(
            f"position must be 1 to {plan.sentences}, windows positive, heads not negative."
        )
    if max(given["windows"], given["heads"]) > limits.KNOCKOUTS:
        raise InputError(f"windows and heads must each be at most {limits.KNOCKOUTS:,}.")
    if scale is not None and not np.isfinite(scale):
        raise InputError("scale must be a finite number.")
    return plan


def _trial(plan: Plan, chat: bool | None, engine: "Engine") -> "Contrasts":
    from beliefprobe.experiments.estimates import Estimator
    from beliefprobe.experiments.trials import anchored_items

    return anchored_items(Estimator(engine, plan, chat=chat))


def _measure(stage: Stage, estimator: "Estimator") -> None:
    from beliefprobe.experiments.anchoring import Anchoring

    experiment = Anchoring(estimator)
    for item in missing(stage, len(estimator.plan.items), "Items"):
        tables, attended = experiment.measure(item, attention=item < anchor_results.ATTENDED_ITEMS)
        if attended:
            forms.write_attended(stage, item, attended, tables)
        else:
            stage.write(item, tables)


def _targets(stored: Experiment, position: int, windows: int, heads: int) -> "Targets":
    """Layers at even steps from first to last, and the heads that attend most to the number."""
    from beliefprobe.experiments.localisation import Targets

    subject = stored.manifest.subject
    layers = np.unique(np.linspace(0, subject.layers - 1, windows + 1).round().astype(int)).tolist()
    if not subject.attention_layers:
        return Targets(position, layers, [], [])
    parts = np.array_split(subject.attention_layers, min(windows, len(subject.attention_layers)))
    ranked = anchor_results.attending_heads(stored).head(heads)
    pairs = list(zip(ranked.layer.tolist(), ranked["head"].tolist(), strict=True))
    return Targets(position, layers, [part.tolist() for part in parts], pairs)


def _edit(stage: Stage, measured: Stage, estimator: "Estimator", targets: "Targets") -> None:
    from beliefprobe.experiments.localisation import edit_effects

    for item in missing(stage, len(estimator.plan.items), "Patches and knockouts"):
        tables = {x: measured.read(item, x) for x in ("anchors", "candidates", "answers")}
        stage.write(item, {"edits": edit_effects(estimator, item, tables, targets)})


def _probe(stage: Stage, estimator: "Estimator", position: int) -> None:
    from beliefprobe import hooks
    from beliefprobe.experiments.localisation import probe_value

    items = range(min(len(estimator.plan.items), MAX_PROBED))
    if stage.done or len(items) < MIN_PROBED:
        return
    say("Probing the anchor's value")
    try:
        untrained = hooks.untrained_twin(estimator.engine, seed=estimator.plan.seed)()
    except MemoryError as error:
        untrained = None
        say(f"The probe has no untrained control: {error}")
    found = probe_value(estimator, untrained, items, position)
    stage.write(0, {"layers": found.layers, "best": found.best})
