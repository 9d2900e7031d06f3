"""The work of `anchor` and `order`, beside batched transformers on the same texts and answers.

The peers are given the texts, and only score the answers. We also check the model, sample,
calibrate, sum attention, analyse and write the report.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

from logprobs import PEERS, check_peers, whole_strings
from timed_models import TimedModel
from timing import OURS, Case, Way, fastest

from beliefprobe import hooks, study
from beliefprobe.experiments.estimates import Estimator
from beliefprobe.tasks.anchoring.designs import SIDES, Plan
from beliefprobe.tasks.anchoring.lists import Listed
from beliefprobe.tasks.items import load_items

CITIES = ("Lisbon", "Vienna", "Kyoto", "Lima", "Oslo", "Cairo")
Work = list[tuple[str, list[str]]]  # texts, each with its answers


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    check_peers(timed.exact().engine)
    if timed.trained:  # Random weights reply with no numbers, so there would be no candidates.
        items, label = (3, "3 items") if large else (1, "1 item")
        yield Case("Anchoring", label, anchoring(timed, items))
    items = 6 if large else 4
    yield Case("Order", f"all orders of {items} items", ordering(timed, items))


def anchoring(timed: TimedModel, items: int) -> dict[str, Way]:
    options = {"items": load_items()[-items:], "designs": ["positions"], "localise": False}
    engine, work = timed.engine, []
    with tempfile.TemporaryDirectory() as folder:
        timed.in_folder(study.anchor, folder, **options)
        run = study.Experiment.open(folder)
        estimator = Estimator(engine, Plan.parse(run.settings.plan), chat=None)
        for item in range(items):
            anchors, candidates = (
                run.stage("items").read(item, x) for x in ("anchors", "candidates")
            )
            for place in estimator.plan.conditions(item):
                numbers = [anchors[f"{side}_text"][0] for side in SIDES]
                for number in [None] if place.design == "no_number" else numbers:
                    text = estimator.text(item, place, number).rendered
                    work.append((text, [f" {x} " for x in candidates.answer]))
    return _ways(engine, partial(timed.in_new_folder, study.anchor, **options), work, every=5)


def ordering(timed: TimedModel, items: int) -> dict[str, Way]:
    listed = Listed(
        opening="Here are some cities.",
        items=[f"{city}, in spring" for city in CITIES[:items]],
        question="Which would you visit?",
        answers=CITIES[:items],
    )
    dialogue = hooks.Dialogue(timed.engine.tokenizer)
    turns = map(listed.turn, permutations(range(items)))
    answers = [f" {city}." for city in listed.choices]
    work = [(dialogue.render([turn, listed.reply]), answers) for turn in turns]
    ours = partial(timed.in_new_folder, study.order, lists=[listed], method="exact")
    return _ways(timed.engine, ours, work, every=max(1, len(work) // 24))


def _ways(engine: hooks.Engine, ours: Callable, work: Work, *, every: int) -> dict[str, Way]:
    """The peers share nothing between texts, so they get one in `every`."""

    def score(work: Work, **options: object) -> None:
        alike = defaultdict(list)
        for text, answers in work:
            alike[len(engine.tokenizer.encode(text)), *answers].append(text)
        for (_, *answers), texts in alike.items():
            whole_strings(engine, texts, answers, **options)

    ways, some = {OURS: Way(ours)}, work[::every]
    share = sum(len(answers) for _, answers in some) / sum(len(answers) for _, answers in work)
    tuning = work[: max(1, 100 // len(work[0][1]))]
    for name, cached in PEERS.items():
        size = fastest(name, partial(score, tuning, cached=cached), "size", (16, 100))
        ways[name] = Way(partial(score, some, cached=cached, size=size), share=share)
    return ways
