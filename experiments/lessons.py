"""An agent's games as training data: the text before each reply, and the agent's logits for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.experiments.logs import LogTexts
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue
from beliefprobe.tasks import Agent, History
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.memories import centred
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.buttons.simulation import Policy, play_out
from beliefprobe.tasks.protocol import LogTask

_DEALT = 1600  # games at once
_SURVEYED, _CHECKED = 256, 4  # games: for the logits' variance, and for the tokens
_NEVER = 1e-3  # A probability of 0 has no logit, and is taught as this one.


class Lesson(NamedTuple):
    """One game. Its replies are any presses, and then the answer after each round."""

    texts: list[np.ndarray]  # by reply
    logits: np.ndarray  # (reply, option), centred


class Lessons(ABC):
    """A game's length is hidden, so the longest games hold all the shorter ones."""

    scored: np.ndarray  # (reply, option): the tokens
    answers: slice  # of the replies

    def __init__(self, task: Any) -> None:
        longest = task.game.model_copy(update={"min_rounds": task.game.max_rounds})
        self._task = replace(task, game=longest)

    @abstractmethod
    def taught(self, games: range, seed: int) -> tuple[Any, np.ndarray]:
        """New games, and the agent's logits in them, (game, reply, option)."""

    @abstractmethod
    def texts(self, history: Any) -> Iterator[list[np.ndarray]]:
        """By game and reply."""

    def of(self, games: range, *, seed: int) -> Iterator[Lesson]:
        for start in range(0, len(games), _DEALT):
            history, logits = self.taught(games[start : start + _DEALT], seed)
            yield from map(Lesson, self.texts(history), centred(logits))

    @cached_property
    def variance(self) -> np.ndarray:
        """(reply,): how much there is to learn of its logits."""
        found = self._spread(centred(self.taught(range(_SURVEYED), 0)[1]))
        return found.clip(min=1e-4 * found.max() if found.max() > 1e-12 else 1)

    @abstractmethod
    def _spread(self, logits: np.ndarray) -> np.ndarray:
        """(reply,). An answer's is about its mean, so that a bias alone earns no fidelity."""


class PlayLessons(Lessons):
    """Rendering every reply's text afresh would take longer than teaching a small model. So each
    kind of round is rendered once, and games are put together from those."""

    def __init__(self, agent: Policy, task: Any, dialogue: Dialogue) -> None:
        super().__init__(task)
        game, script = task.game, Script(task.prompt, task.game)
        self._agent, self._everything = agent, np.ones(game.buttons, dtype=bool)
        self._transcripts = transcripts = Transcripts(dialogue, script, game)
        tokens = [transcripts.press_tokens, transcripts.answer_tokens]
        self.scored, self.answers = np.repeat(tokens, game.max_rounds, 0), np.s_[game.max_rounds :]
        numbered = script.ask(2, self._everything) != script.ask(3, self._everything)
        self._kinds = [done if numbered else min(done, 1) for done in range(game.max_rounds)]
        self._pieces = cache(self._tokenise)
        self._check()

    def taught(self, games: range, seed: int) -> tuple[History, np.ndarray]:
        dealt = self._task.deal(games, seed=seed)
        history = play_out(self._agent, self._task.game, dealt, forks=True)
        probabilities = np.hstack([history.sample_probs, history.answer_probs])
        return history, np.log(np.where(probabilities > 0, probabilities, _NEVER))

    def texts(self, history: History) -> Iterator[list[np.ndarray]]:
        for game in np.dstack([history.available, history.choices, history.outcomes]).tolist():
            so_far, presses, answers = np.zeros(0, dtype=np.int64), [], []
            for done, facts in zip(self._kinds, game, strict=True):
                ask, round, question = self._pieces(done, *facts)
                presses.append(np.concatenate([so_far, ask]))
                so_far = np.concatenate([so_far, round])
                answers.append(np.concatenate([so_far, question]))
            yield presses + answers

    def _spread(self, logits: np.ndarray) -> np.ndarray:
        presses, answers = np.split(logits, 2, axis=1)
        return np.append(np.square(presses).mean((0, 2)), answers.var(0).mean(1))

    def _tokenise(self, done: int, *facts: int) -> list[np.ndarray]:
        """What follows so many rounds: up to the next press, that whole round, and the question."""
        *offered, button, outcome = facts
        transcripts, available = self._transcripts, np.array(offered, dtype=bool)
        past = [transcripts.round(t + 1, self._everything, 0, RED) for t in range(done)]
        asked = transcripts.places([*past, transcripts.round(done + 1, available, button, outcome)])
        start, end = np.append(0, asked.feedback[:, 1])[-2:]
        pressing = transcripts.places(past, available)
        return [pressing.tokens[start:], asked.tokens[start:end], asked.tokens[end:]]

    def _check(self) -> None:
        history, _ = self.taught(range(_CHECKED), 0)
        for game, ours in enumerate(self.texts(history)):
            played = [x.forks[0].tokens for x in self._transcripts.questions(history, game)]
            if not all(map(np.array_equal, ours, played[::2] + played[1::2])):
                raise InputError(
                    "With this tokenizer and template, a round's tokens depend on the other "
                    "rounds, so the model cannot be taught. Try --no-chat, or another --prompt."
                )


class LogLessons(Lessons):
    """The `teacher` gives the answer's logits for some games, (game, round, answer)."""

    def __init__(self, teacher: Callable[[Any], np.ndarray], task: Any, dialogue: Dialogue) -> None:
        super().__init__(task)
        self._teacher, self._texts = teacher, LogTexts(dialogue, task)
        replies = task.game.max_rounds * len(self._texts.cues)
        self.scored, self.answers = np.tile(self._texts.answer_tokens, (replies, 1)), np.s_[:]

    def taught(self, games: range, seed: int) -> tuple[Any, np.ndarray]:
        history = self._task.deal(games, seed=seed)
        logits = self._teacher(history)
        if len(self._texts.cues) > 1:  # Each is the log-odds of the first answer on its fork.
            logits = np.stack([logits, 0 * logits], -1)
        return history, logits.reshape(len(logits), *self.scored.shape)

    def texts(self, history: Any) -> Iterator[list[np.ndarray]]:
        for lines in self._task.lines(history):
            whole = self._texts.places(lines)
            logs = (whole.tokens[:end] for end in whole.feedback[:, 1].tolist())
            yield [np.concatenate([log, cue]) for log in logs for cue in self._texts.cues]

    def _spread(self, logits: np.ndarray) -> np.ndarray:
        cues = len(self._texts.cues)
        return logits.var(0).reshape(-1, cues * logits.shape[2]).mean(1).repeat(cues)


def lessons_of(agent: Any, task: Any, dialogue: Dialogue) -> Lessons:
    """Without an `agent`, they are those of the task's ideal observer."""

    def teacher(games: Any) -> np.ndarray:
        if not isinstance(agent, Agent):
            return np.log(games.ideal)
        return agent.answer_logits(agent.states(Seen.of(games, task.game)))

    if isinstance(task, LogTask):
        return LogLessons(teacher, task, dialogue)
    return PlayLessons(agent, task, dialogue)
