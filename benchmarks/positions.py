"""The work of `anchor` and `order`, beside batched transformers on the same texts and answers.

The peers are given the tokens, and score the answers alone. We also sample, calibrate, sum
attention, analyse and write the report.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
from logprobs import whole_strings
from play import SMOL, fastest
from timing import hardware, interleave, show

from beliefprobe import hooks, study
from beliefprobe.experiments.estimates import Estimator
from beliefprobe.tasks.anchoring import SIDES, Plan
from beliefprobe.tasks.items import load_items
from beliefprobe.tasks.lists import Listed

CITIES = Listed(
    opening="Here are some cities.",
    items=[f"{x}, in spring" for x in ("Lisbon", "Vienna", "Kyoto", "Lima", "Oslo")],
    question="Which would you visit?",
    answers=["Lisbon", "Vienna", "Kyoto", "Lima", "Oslo"],
)
Work = list[tuple[str, list[str]]]  # texts, each with its answers


def in_new_folder(command: Callable[..., object], engine: hooks.Engine, **options: object) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command(engine.model, folder, tokenizer=engine.tokenizer, **options)


def anchoring(engine: hooks.Engine, items: int) -> tuple[Callable[[], None], Work]:
    options = {"items": load_items()[-items:], "designs": ["positions"], "localise": False}
    work = []
    with tempfile.TemporaryDirectory() as folder:
        study.anchor(engine.model, folder, tokenizer=engine.tokenizer, **options)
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
    return partial(in_new_folder, study.anchor, engine, **options), work


def ordering(engine: hooks.Engine) -> tuple[Callable[[], None], Work]:
    dialogue, answers = hooks.Dialogue(engine.tokenizer), [f" {x}." for x in CITIES.choices]
    turns = map(CITIES.turn, permutations(range(len(CITIES.items))))
    work = [(dialogue.render([turn, CITIES.reply]), answers) for turn in turns]
    return partial(in_new_folder, study.order, engine, lists=[CITIES]), work


def peer(engine: hooks.Engine, work: Work, **options: object) -> list[np.ndarray]:
    return [whole_strings(engine, text, answers, **options) for text, answers in work]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--items", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    engine = hooks.load(options.model, device=options.device)
    for name, (ours, work) in {
        "anchor": anchoring(engine, options.items),
        "order": ordering(engine),
    }.items():
        ways = {"beliefprobe": ours}
        for label, cached in {"HF, whole strings": False, "HF, cached context": True}.items():
            size = fastest(label, partial(peer, engine, work[:1], cached=cached), "size", (16, 100))
            ways[label] = partial(peer, engine, work, cached=cached, size=size)
        times = interleave(ways, options.repeats, once=("HF, whole strings",))
        print(f"\n{name}, {len(work)} texts, {engine.dtype}, {hardware(engine.device)}\n")
        show(times)


if __name__ == "__main__":
    main()
