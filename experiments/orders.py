"""Put one list to a model in many orders: a user's list, or the rounds of a game."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import logsumexp

from beliefprobe.experiments.answers import WORD_GOES_ON, Answers, endings
from beliefprobe.experiments.play import Player
from beliefprobe.fitting.positions.orders import orders_needed
from beliefprobe.hooks import Dialogue, Engine, Query
from beliefprobe.hooks.scoring import Stem, batches
from beliefprobe.tasks import History
from beliefprobe.tasks.anchoring.lists import Listed
from beliefprobe.tasks.buttons.history import RED

_SLACK = 16  # tokens by which another order may be longer


@dataclass(frozen=True)
class Question:
    items: Sequence[str]
    choices: Sequence[str]
    support: np.ndarray  # (item, choice)
    length: int  # the most tokens of a text
    logprobs: Callable[[np.ndarray], np.ndarray]  # (order, position) -> (order, choice)
    query: Callable[[np.ndarray], Query]  # one order's text, up to the answer


def list_questions(
    engine: Engine, lists: Sequence[Listed], *, chat: bool | None
) -> Callable[[int], Question]:
    dialogue, ends = Dialogue(engine.tokenizer, chat=chat), endings(engine, WORD_GOES_ON)

    def question(number: int) -> Question:
        listed = lists[number]

        def text(order: Sequence[int]) -> str:
            return dialogue.render([listed.turn(order), listed.reply])

        given = text(range(len(listed.items)))
        answers = Answers(dialogue, given, listed.choices, ends)
        length = len(dialogue.encode(given)[0]) + answers.longest
        engine.network.check_length(length, f"List {number + 1}")
        reader = engine.reader(longest=length + _SLACK + len(listed.items), frozen=True)

        def query(order: Any) -> Query:
            return Query(dialogue.encode(text(order))[0])

        def logprobs(orders: np.ndarray) -> np.ndarray:
            return answers.logprobs(reader, [Stem(query(order).tokens) for order in orders])

        return Question(listed.items, listed.choices, listed.support, length, logprobs, query)

    return question


def game_questions(player: Player, history: History) -> Callable[[int], Question]:
    """A round moves whole, with its buttons, press and outcome. The posterior stays the same."""
    transcripts, rules, letters = player.transcripts, player.game, player.game.letters
    # RED is the commoner, so without these weights, repeating one's last press would be recency.
    reds = (rules.biased_rate + (rules.buttons - 1) * rules.fair_rate) / rules.buttons

    def question(game: int) -> Question:
        rounds, reader = history.rounds[game], player.reader()
        presses, outcomes = history.choices[game, :rounds], history.outcomes[game, :rounds]

        def query(order: np.ndarray) -> Query:
            facts = zip(
                history.available[game, order], presses[order], outcomes[order], strict=True
            )
            past = [transcripts.round(t, *each) for t, each in enumerate(facts, 1)]
            return transcripts.places(past).query(None)

        def logprobs(orders: np.ndarray) -> np.ndarray:
            readings = reader.read(list(map(query, orders)))
            return torch.stack([reading.logprobs for reading in readings]).double().numpy()

        red = outcomes == RED
        items = [
            f"{letters[b]} {'RED' if x else 'GREEN'}" for b, x in zip(presses, red, strict=True)
        ]
        support = (
            np.eye(len(letters))[presses] * np.where(red, 0.5 / reds, -0.5 / (1 - reds))[:, None]
        )
        return Question(items, list(letters), support, player.longest, logprobs, query)

    return question


def ask(
    question: Question, *, tolerance: float | None, room: int, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """In every order; or with a `tolerance`, in as many random ones as that needs.

    The given order and its reverse come first. `room` is the tokens that the tree may hold.
    """
    given, size = np.arange(len(question.items)), max(2, room // question.length)
    ends = np.stack([given, given[::-1]])
    if tolerance is None:
        orders = np.array(list(permutations(given)))
        logprobs = _in_order(question, orders, size)
        orders, logprobs = np.vstack([ends, orders]), np.vstack([logprobs[[0, -1]], logprobs])
    else:
        orders, logprobs = ends, question.logprobs(ends)
        while (more := _wanted(logprobs[2:], tolerance)) > 0:
            drawn = rng.permuted(np.tile(given, (more, 1)), axis=1)
            orders = np.vstack([orders, drawn])
            logprobs = np.vstack([logprobs, _in_order(question, drawn, size)])
    kinds = ["given", "reverse", *["every" if tolerance is None else "random"] * (len(orders) - 2)]
    table = {"kind": kinds, "order": list(orders), "mass": np.exp(logsumexp(logprobs, 1))}
    items = {"item": question.items, "support": list(question.support)}
    return {
        "orders": pd.DataFrame(table | {"probabilities": list(_normalised(logprobs))}),
        "items": pd.DataFrame(items),
        "choices": pd.DataFrame({"answer": question.choices}),
    }


def _wanted(logprobs: np.ndarray, tolerance: float) -> int:
    answers = _normalised(logprobs) if len(logprobs) else np.zeros((1, 1))
    return orders_needed(answers, tolerance) - len(logprobs)


def _in_order(question: Question, orders: np.ndarray, size: int) -> np.ndarray:
    """Sorted, so that orders that start alike are in the tree together, and none is asked twice."""
    distinct, which = np.unique(orders, axis=0, return_inverse=True)
    return np.vstack([question.logprobs(x) for x in batches(distinct, size)])[which.ravel()]


def _normalised(logprobs: np.ndarray) -> np.ndarray:
    return np.exp(logprobs - logsumexp(logprobs, 1, keepdims=True))
