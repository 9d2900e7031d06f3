"""One item of the anchoring experiment: calibrate its anchors, then ask in every condition."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from beliefprobe.experiments.answers import WORD_GOES_ON, Answers, endings
from beliefprobe.experiments.estimates import MAX_REPLY, Estimator, Text
from beliefprobe.experiments.privilege import Attended, attend
from beliefprobe.fitting.positions.candidates import inclusion
from beliefprobe.hooks import Apply, Query, Reader
from beliefprobe.stats import stream
from beliefprobe.tasks import read_number
from beliefprobe.tasks.anchoring.designs import SIDES, Condition, calibrate, percentiles
from beliefprobe.tasks.numbers import spelling

CALIBRATION_SAMPLES, _MIN_READ = 100, 20
_MIN_DRAWN = 10  # With fewer replies among the candidates, the anchors would stand almost alone.


class Measured(NamedTuple):
    tables: dict[str, pd.DataFrame]  # anchors, candidates, answers, samples, recall
    attended: Attended | None  # a text for each position; its last span is the number itself


class Anchoring:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self._plan = estimator, estimator.plan
        self._word_ends = endings(estimator.engine, WORD_GOES_ON)

    def measure(self, item: int, *, attention: bool = True) -> Measured:
        plan, rng = self._plan, stream(self._plan.seed, "replies", item)
        anchors, unit = self._anchors(item, rng), plan.items[item].unit
        trials = [
            (rotation, condition, side)
            for rotation in range(plan.rotations)
            for condition in plan.conditions(item)
            for side in (("none",) if condition.design == "no_number" else SIDES)
        ]
        texts = [
            self._estimator.text(item, x, anchors.get(f"{side}_text"), turn)
            for turn, x, side in trials
        ]
        rows = pd.DataFrame([{"rotation": r, **x._asdict(), "anchor": s} for r, x, s in trials])
        reader = self._estimator.reader(texts)
        held = reader.read([Query(x.tokens, states=False) for x in texts])  # Kept in the tree.

        # Candidates and the replies that are reported are drawn apart, but in the same passes.
        main = rows[rows.design == "positions"].reset_index()
        draws = -(-plan.candidates // len(texts))
        counts = [draws] * len(texts) + [plan.samples] * len(main)
        asked = [*texts, *(texts[i] for i in main["index"])]
        replies = self._estimator.sample(reader, asked, counts, rng, unit=unit)
        drawn = replies.answer[replies.text < len(texts)].dropna()
        said = replies.assign(text=replies.text - len(texts)).query("text >= 0")
        said = said.join(main[["rotation", "position", "anchor"]], on="text").reset_index(drop=True)
        tables = self._distributions(reader, texts, rows, anchors, drawn, draws, unit)
        del held
        tables |= {
            "anchors": pd.DataFrame([anchors | {"usable": len(drawn) >= _MIN_DRAWN}]),
            "samples": said.drop(columns=["text", "answer"]),
            "recall": self._recall(item, trials, anchors),
        }
        shown = main[(main.rotation == 0) & (main.anchor == "high")]["index"]
        return Measured(tables, self._attended([texts[i] for i in shown]) if attention else None)

    def _anchors(self, item: int, rng: np.random.Generator) -> dict[str, Any]:
        """The model's own estimates, with no number in the text, give its spelling and anchors."""
        given, place = self._plan.items[item], self._plan.middle
        blank = [self._estimator.text(item, place._replace(design="no_number"), None)]
        reader = self._estimator.reader(blank)
        said = self._estimator.sample(reader, blank, CALIBRATION_SAMPLES, rng, unit=given.unit)
        style, own = spelling.usual_style(said.answer.dropna()), said.value.dropna().tolist()

        def tokens(value: float) -> int:
            return len(self._estimator.text(item, place, spelling.spell(value, style)).tokens)

        def shape(value: float) -> str:
            """Matching 2.59 with 5968 would set decimals against whole numbers."""
            return f"{tokens(value)} {len(spelling.spell(value, 'plain').partition('.')[2])}"

        pair = None
        if self._plan.calibrated and len(own) >= _MIN_READ:
            options = _options(own, given.low_anchor, given.high_anchor)
            pair = calibrate(own, options, list(map(shape, options)))
        found: dict[str, Any] = {"calibrated": pair is not None, "read": len(own)}
        pair = pair or (given.low_anchor, given.high_anchor)
        for side, value in zip(SIDES, pair, strict=True):
            found |= {side: value, f"{side}_text": spelling.spell(value, style)}
            found[f"{side}_percentile"] = percentiles(own, [value])[0] if own else np.nan
        return found | {"matched": tokens(pair[0]) == tokens(pair[1])}

    def _distributions(
        self,
        reader: Reader,
        texts: Sequence[Text],
        rows: pd.DataFrame,
        anchors: dict[str, Any],
        drawn: Iterable[str],
        draws: int,
        unit: str,
    ) -> dict[str, pd.DataFrame]:
        """The candidates are the anchors, however spelt, and those `drawn` in so many `draws` from
        each text."""
        copies = spelling.copies(anchors["low"], anchors["high"])
        answers = list(dict.fromkeys([*copies, *drawn]))
        stems = [text.stem() for text in texts]
        # The first text again, moved by one step of rounding: the dtype's noise floor.
        step = 1 + torch.finfo(self._estimator.engine.network.dtype).eps
        nudge = Apply(layer=0, at=slice(None), function=lambda x: x * step, name="rounding")
        again = rows.iloc[[0]].assign(design="rounding")
        scored = self._estimator.candidates(texts[0], answers)
        probabilities = np.exp(scored.logprobs(reader, [*stems, texts[0].stem(nudge)]))

        chance = np.where(np.isin(answers, copies), 1, inclusion(probabilities[:-1], draws))
        values = [read_number(answer, unit=unit) for answer in answers]
        candidates = pd.DataFrame({"answer": answers, "value": values, "inclusion": chance})
        table = pd.concat([rows, again]).merge(candidates, how="cross")
        table["probability"] = probabilities.ravel()
        table["weight"] = (table.probability / table.pop("inclusion")).fillna(0)
        return {"candidates": candidates, "answers": table}

    def _recall(
        self, item: int, trials: Sequence[tuple[int, Condition, str]], anchors: dict[str, Any]
    ) -> pd.DataFrame:
        """The probability of giving the code back, where the estimate would have been asked."""
        estimator, rows = self._estimator, []
        for rotation, condition, side in trials:
            if condition.load and condition.position == 1 and side == "high":
                stimuli = self._plan.stimuli(item, rotation)
                text = estimator.encode(stimuli.recall(condition, anchors["high_text"]))
                code = stimuli.codes[condition.load]
                ways = [code.replace(" ", gap) for gap in (" ", "", "-", ", ")]
                answers = Answers(estimator.dialogue, text.rendered, ways, self._word_ends)
                scores = answers.logprobs(estimator.reader([text]), [text.stem()])
                rows.append((condition.load, np.exp(scores).sum()))
        return pd.DataFrame(rows, columns=["load", "value"]).astype({"load": int, "value": float})

    def _attended(self, texts: Sequence[Text]) -> Attended | None:
        if not self._estimator.engine.attention_layers:
            return None
        spans = np.eye(self._plan.sentences + 3, dtype=bool)
        members = [spans[text.spans] for text in texts]
        for text, member in zip(texts, members, strict=True):
            member[text.number, -1] = True
        ids = [text.up_to_answer for text in texts]
        return attend(self._estimator.engine, zip(ids, members, strict=True))


def _options(own: list[float], low: float, high: float) -> list[float]:
    """Round numbers among the model's own, whole if the given anchors are.

    A model that is sure of its answer offers no percentiles, so numbers around that stand by.
    """
    centre, among = np.median(own), np.quantile(own, np.linspace(0, 1, 41), method="nearest")
    steps = (high - low) * np.geomspace(1 / 64, 1, 13)
    around = np.sort([*(centre - steps), *(centre + steps)])
    edges = (among.tolist(), around[around >= min(0, low, centre)].tolist())
    found = {x for each in edges for x in spelling.round_numbers(each)}
    if low.is_integer() and high.is_integer():
        found = {float(round(x)) for x in found}
    return sorted(x for x in found if len(spelling.spell(x, "commas")) < MAX_REPLY)
