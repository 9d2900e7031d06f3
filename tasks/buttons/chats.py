"""Games as chats, in the format that TRL and most other trainers read."""

import json
from collections.abc import Iterator
from itertools import cycle

import numpy as np

from beliefprobe.tasks.buttons.history import History
from beliefprobe.tasks.buttons.prompts import Script


def chats(history: History, script: Script) -> Iterator[str]:
    """A line of JSON for each answer, with the turns that `play` gives a model's chat template."""
    for game, asked in enumerate(history.asked):
        past = script.past(history, game)
        for column in np.flatnonzero(asked).tolist():
            turns = script.turns(past[: column + 1], script.question)
            turns.append(script.answer(history.answers[game, column]))
            roles = zip(cycle(["user", "assistant"]), turns)
            yield json.dumps({"messages": [{"role": x, "content": y} for x, y in roles]}) + "\n"
