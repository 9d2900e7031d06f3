"""Which layers and heads carry an anchor: patches, knockouts, and a probe for its value.

Every edit is measured as the `shift` between the estimates after the high and the low anchor.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from beliefprobe.experiments.estimates import Estimator, Text
from beliefprobe.fitting.positions.anchoring import shift
from beliefprobe.fitting.positions.candidates import by_value, thin
from beliefprobe.hooks import Block, Engine, Query, Reader, Replace
from beliefprobe.hooks.scoring import Stem, Tail
from beliefprobe.probes import Decoding, decode
from beliefprobe.stats import stream
from beliefprobe.tasks.anchoring.designs import SIDES

CANDIDATES = 32  # for each edit, drawn from the item's own
NUMBERS = 12  # for each item of the probe
Trial = tuple[dict[str, Any], Stem, Stem]  # its labels, and the texts for low and high


class Targets(NamedTuple):
    position: int
    layers: list[int]  # to patch
    windows: list[list[int]]  # to knock out
    heads: list[tuple[int, int]]  # layer and head, to knock out


def edit_effects(
    estimator: Estimator,
    item: int,
    stored: dict[str, pd.DataFrame],
    targets: Targets,
) -> pd.DataFrame:
    """edit, position, layer, last_layer, head, value. `stored` is what `measure` gave."""
    anchors, plan = stored["anchors"].iloc[0], estimator.plan
    if not anchors.usable:
        return _effects_table([])
    pairs = {
        place.position: [estimator.text(item, place, anchors[f"{side}_text"]) for side in SIDES]
        for place in plan.conditions(item)[: plan.sentences]
    }
    reader = estimator.reader([text for pair in pairs.values() for text in pair], patching=True)
    candidates = _thinned(stored, stream(plan.seed, "thinning", item))
    answers = estimator.candidates(pairs[1][0], candidates.answer.tolist())
    rows = []
    for position, (low, high) in pairs.items():
        trials = [({"edit": "none"}, low.stem(), high.stem())]
        if targets.windows:
            trials.append(_direct(low, high, estimator.engine.attention_layers))
        if position == targets.position:
            trials += _knockouts(low, high, position, targets)
        if position == targets.position and anchors.matched:
            trials += _patches(reader, low, high, answers.prefixes, targets.layers)
        stems = list(dict.fromkeys(stem for _, *pair in trials for stem in pair))
        # Held, so that every edit starts from the clean texts' residuals.
        held = reader.read([Query(text.tokens) for text in (low, high)])
        weights = np.exp(answers.logprobs(reader, stems)) / candidates.chance.values
        del held
        found = dict(zip(stems, by_value(candidates.value.to_numpy(), weights)[1], strict=True))
        rows += [
            labels | {"position": position, "value": shift(found[one], found[other])}
            for labels, one, other in trials
        ]
    return _effects_table(rows)


def _effects_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    columns = ["edit", "position", "layer", "last_layer", "head", "value"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[2:5], "Int64"))


def probe_value(
    estimator: Estimator, untrained: Engine | None, items: Sequence[int], position: int
) -> Decoding:
    """Decode the number's logarithm at the answer token, with whole items held out.

    An item's own anchors would not do, as its question gives their size away. So the numbers are
    drawn from 100 to 999, and each item's mean is taken out.
    """
    asked = [_numbered(estimator, item, position) for item in items]

    def activations(engine: Engine) -> np.ndarray:
        readings = (engine.read([Query(x.up_to_answer) for x in texts]) for texts, _ in asked)
        stacks = (np.stack([reading.resid.float() for reading in own]) for own in readings)
        return np.concatenate([x - x.mean(0) for x in stacks])

    return decode(
        activations(estimator.engine),
        {"number": np.concatenate([logs - logs.mean() for _, logs in asked])},
        np.repeat(items, [len(logs) for _, logs in asked]),
        controls={"untrained": activations(untrained)} if untrained else None,
        device="cpu",
        seed=estimator.plan.seed,
    )


def _numbered(estimator: Estimator, item: int, position: int) -> tuple[list[Text], np.ndarray]:
    """Texts of one length, and the logarithms of their numbers."""
    plan, place = estimator.plan, estimator.plan.conditions(item)[position - 1]
    rng = stream(plan.seed, "probed numbers", item)
    drawn = np.exp(rng.uniform(np.log(100), np.log(1000), 3 * NUMBERS))
    numbers = np.array(list(dict.fromkeys(drawn.astype(int).tolist())))
    texts = [estimator.text(item, place, str(number)) for number in numbers]
    lengths = np.array([len(text.tokens) for text in texts])
    kept = np.flatnonzero(lengths == np.bincount(lengths).argmax())[:NUMBERS]
    return [texts[i] for i in kept], np.log(numbers[kept])


def _thinned(stored: dict[str, pd.DataFrame], rng: np.random.Generator) -> pd.DataFrame:
    answers = stored["answers"]
    weights = answers[answers.design == "positions"].groupby("answer").weight.mean()
    table = stored["candidates"].sort_values("value", kind="stable")
    chance = thin(weights[table.answer].to_numpy(), CANDIDATES, rng) * table.inclusion
    return table.assign(chance=chance)[chance > 0]


def _direct(low: Text, high: Text, layers: Sequence[int]) -> Trial:
    """From the reply's last word on, no token can see the number; all earlier ones can."""
    one, other = (
        x.stem(Block(layer=layers, at=slice(len(x.tokens) - 1, None), keys=x.number))
        for x in (low, high)
    )
    return {"edit": "direct"}, one, other


def _knockouts(low: Text, high: Text, position: int, targets: Targets) -> Iterator[Trial]:
    """No later token can see the number; or, as a control, as many tokens of a filler beside it."""

    def hidden(text: Text, edit: str, layers: list[int], head: int | None) -> Stem:
        filler = np.flatnonzero(text.spans == (position - 1 or 2))[-len(text.number) :]
        keys, later = text.number if edit == "knockout" else filler, text.number[-1] + 1
        return text.stem(Block(layer=layers, heads=head, at=slice(later, None), keys=keys))

    places: list[tuple[list[int], int | None]] = [(window, None) for window in targets.windows]
    places += [([layer], head) for layer, head in targets.heads]
    for (layers, head), edit in product(places, ("knockout", "control")):
        labels = {"edit": edit, "layer": layers[0], "last_layer": layers[-1], "head": head}
        yield labels, hidden(low, edit, layers, head), hidden(high, edit, layers, head)


def _patches(
    reader: Reader, low: Text, high: Text, prefixes: Sequence[Tail], layers: Sequence[int]
) -> Iterator[Trial]:
    """The low text is given the high one's residuals, at the number or at the answer.

    The answer is all its tokens: a number's size may not show before the last of them.
    """
    clean, last = low.stem(), len(low.tokens) - 1
    number = reader.read([Query(high.tokens[: i + 1]) for i in high.number])
    answer = reader.read([high.stem().query(prefix) for prefix in prefixes])
    for layer in layers:
        labels = {"layer": layer, "last_layer": layer}
        values = torch.stack([reading.resid[layer] for reading in number])
        patch = Replace(layer=layer, at=low.number, values=values)
        yield labels | {"edit": "patch_number"}, clean, low.stem(patch)
        within = {
            prefix: Replace(layer=layer, at=last + len(prefix), values=reading.resid[layer])
            for prefix, reading in zip(prefixes, answer, strict=True)
        }
        yield labels | {"edit": "patch_answer"}, clean, Stem(low.tokens, within=within)
