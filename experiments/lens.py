"""The logit lens on a task's answers: what the model would answer if it stopped at a layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.hooks import Engine
from beliefprobe.probes.directions import within
from beliefprobe.probes.scores import resampled_means
from beliefprobe.stats.bootstrap import named_columns
from beliefprobe.tasks.buttons.memories import centred
from beliefprobe.tasks.protocol import LogTask, Task


class Lens:
    """For a model's answers in some games. `tokens` are those that are scored."""

    def __init__(self, task: Task, history: Any, tokens: Sequence[int], *, seed: int) -> None:
        self._task, self._tokens, self._seed = task, tokens, seed
        self._games, self._rounds = np.nonzero(history.asked)
        ideal = belief_model(task).ideal().logits(history)
        answer = np.log(history.answer_probs.clip(min=np.finfo(float).tiny))
        self._marks = {"answer": answer[history.asked], "ideal": ideal[history.asked]}

    def logits(self, engine: Engine, x: np.ndarray) -> np.ndarray:
        """One layer at the site of the answer, (row, d_model) -> (answer, option)."""
        logprobs = engine.unembed(x, self._tokens)
        if not isinstance(self._task, LogTask):
            return logprobs
        by_answer = logprobs.reshape(len(self._games), -1, len(self._tokens))
        return np.array(list(map(self._task.logits, by_answer)))

    def scores(self, logits: np.ndarray) -> dict[str, float]:
        """r and kl, against the final `answer` and the `ideal` observer's, with their intervals.

        r is the correlation of the centred logits within rounds. An early layer's constant bias
        can swamp kl, the divergence from that mark in nats, but it leaves r alone.
        """
        found: dict[str, Any] = {}
        for name, mark in self._marks.items():
            x, y = (within(centred(each), self._rounds) for each in (logits, mark))
            ours, theirs = log_softmax(logits, 1), log_softmax(mark, 1)
            terms = [x * y, x * x, y * y, np.exp(theirs) * (theirs - ours)]
            cross, *squares, kl = resampled_means(np.sum(terms, 2).T, self._games, self._seed).T
            r = cross / np.sqrt(np.prod(squares, 0)).clip(min=1e-12)
            for key, samples in ((f"r_{name}", r), (f"kl_{name}", kl)):
                found |= named_columns(key, samples)
        return {key: float(x) for key, x in found.items()}
