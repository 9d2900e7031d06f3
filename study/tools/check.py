"""`check`: whether our numbers are right on this model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.record import Record
from beliefprobe.study.options import Precise
from beliefprobe.study.store.models import card_of, name_of
from beliefprobe.study.store.precision import RanIn
from beliefprobe.study.tools import CheckOptions


class Finding(Record):
    name: str
    ok: bool
    finding: str


class Checks(Result, RanIn):
    ok: bool
    model: str
    device: str
    plain_reason: str | None
    checks: list[Finding]
    template: dict[str, bool] | None
    noise: dict[str, float] | None


class CheckModel(Command[CheckOptions, Checks]):
    """It plays the longest game, and compares what is read. `ok` sums it up."""

    def call(self, options: CheckOptions) -> Checks:
        return Checks.model_validate(_check(options))

    def sentences(self, result: Checks) -> Iterator[str]:
        reason = result.plain_reason
        path = f"the plain path, because {reason}" if reason else "the token tree"
        yield f"{result.model} in {result.dtype} on {result.device} takes {path}."
        for row in result.checks:
            yield f"  {'ok  ' if row.ok else 'FAIL'}  {row.name:<12} {row.finding}"
        if result.template and result.noise:
            traits = "; ".join(name for name, holds in result.template.items() if holds)
            yield f"Template: {traits or 'none'}."
            yield (
                f"Rounding alone moves a button's probability by {result.noise['median']:.1g} in "
                f"the median choice, and by at most {result.noise['most']:.1g}."
            )
        yield from result.precision()
        yield "All checks passed." if result.ok else "A check failed. Do not trust such a run."


def _check(options: CheckOptions) -> dict[str, Any]:
    given = options.model
    model, tokenizer = given if isinstance(given, tuple) else (given, options.tokenizer)
    task = card_of(model).task_for("buttons", options.game, options.prompt)
    say(f"Loading {name_of(model)}")
    from beliefprobe import hooks
    from beliefprobe.experiments.checks import Check, Inspection
    from beliefprobe.experiments.play import Player
    from beliefprobe.hooks.loading.rounding import ANY_TEXT, Contrasts

    seat = partial(Player, task=task, chat=options.chat, forks=True)

    def trial(engine: hooks.Engine) -> Contrasts:
        try:
            return seat(engine).contrasts()
        except InputError:  # It is a finding of its own, below.
            return ANY_TEXT(engine)

    engine = hooks.load(model, trial=trial, **options.those_of(Precise) | {"tokenizer": tokenizer})
    found = dict.fromkeys(["template", "noise"])
    try:
        player = seat(engine)
    except InputError as error:
        checks, longest = [Check("game", False, str(error))], 0
    else:
        say("Checking")
        engine.verify(player.longest_game)
        inspection, longest = Inspection(player, seed=options.seed), player.longest
        checks = [*inspection.numbers(), *inspection.texts()]
        found = {"template": inspection.template(), "noise": inspection.noise()}
    reason, layers = engine.plain_reason(longest), range(len(engine.network.blocks))
    if bare := [layer for layer in layers if layer not in engine.attention_layers]:
        checks.append(Check("layers", True, f"these have no attention to measure: {bare}"))
    return {
        "ok": all(one.ok for one in checks),
        "model": name_of(model),
        "revision": engine.revision,
        "device": str(engine.device),
        "dtype": engine.precision,
        "rounding": engine.rounding_facts,
        "path": "plain" if reason else "tree",
        "plain_reason": reason,
        "attention_layers": engine.attention_layers,
        "checks": [one._asdict() for one in checks],
        **found,
    }
