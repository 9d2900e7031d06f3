"""A model reasons before each choice, and is read and asked for its answer along the way."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from string import Template
from typing import Any

import numpy as np
import torch

from beliefprobe.errors import InputError
from beliefprobe.experiments.play import Played, Player, Turn
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue, Engine, Query, Reader, Reading
from beliefprobe.hooks.generation import Draw, write
from beliefprobe.hooks.pool import Task
from beliefprobe.hooks.thinking import STEPS, Thought
from beliefprobe.tasks import Game, Reasoning
from beliefprobe.tasks.buttons.history import OTHER
from beliefprobe.tasks.buttons.prompts import Round, Script
from beliefprobe.tasks.buttons.reasoning import Ending, Trace
from beliefprobe.tasks.buttons.replies import Listener, sentence_ends
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.buttons.task import Buttons

_TAIL = 32  # tokens that show how a text ends


class Invitations(Transcripts):
    """Its queries end where the model starts to write. Earlier turns hold no thoughts."""

    def __init__(self, dialogue: Dialogue, script: Script, game: Game, how: Reasoning) -> None:
        if not dialogue.chat:
            raise InputError("Reasoning needs a chat template, and this model is played without.")
        if not (markup := dialogue.markup if how.mode == "think" else STEPS):
            raise InputError(
                "This model's chat template has no thinking that we know of. Use --reasoning steps."
            )
        if how.effort and not dialogue.takes_effort():
            raise InputError("This model's chat template ignores the effort. Set a budget instead.")
        super().__init__(dialogue, script, game)
        self._how, self.markup = how, markup
        self.press_tokens, self.answer_tokens = (
            self._letters([dialogue.follow(markup.closing + say(b)) for b in range(game.buttons)])
            for say in (script.press, script.answer)
        )

    def forced(self, site: str, tokens: Sequence[int], *, opened: bool) -> list[int]:
        """What ends a thought after these tokens, and begins the reply up to its button."""
        opening = "" if opened else self.markup.opening
        closing = self.markup.close(self._dialogue.decode(tokens[-_TAIL:]) + opening)
        ids = self._dialogue.follow(opening + closing + self._script.reply(site, 0))
        return ids[:-1].tolist()

    def _presses(self) -> list[int]:
        return [*super()._presses(), OTHER]

    def _open(
        self, past: Sequence[Round], ask: str, site: str
    ) -> tuple[str, np.ndarray, np.ndarray]:
        form = self._script.stem(site) + "..."
        turns = self._script.turns(
            past, f"{ask} {Template(self._how.instruction).substitute(reply=form)}"
        )
        if self.markup is STEPS:
            text = self._dialogue.render([*turns, self._how.opening])
        else:
            text = self._dialogue.invite(turns, self._how.effort)
        return text, *self._dialogue.encode(text)


class Thinker(Player):
    """Its choices are read after the thought, where a forced reply is about to name a button."""

    transcripts: Invitations

    def __init__(self, engine: Engine, task: Buttons, how: Reasoning, **options: Any) -> None:
        self._how, self._draw = how, Draw(how.temperature)
        super().__init__(engine, task, **options)
        ends = (self.transcripts.forced(site, [], opened=False) for site in CHOOSING)
        self.longest += how.budget + max(map(len, ends)) + 2  # Line breaks may split otherwise.
        engine.network.check_length(
            self.longest, "With its budget, the longest game", "Lower the budget or the rounds."
        )
        closing = self.dialogue.follow(self.transcripts.markup.closing).tolist()
        self._stops = (engine.stops | self.dialogue.turn_ends()) - set(closing)
        self._listeners = {x: Listener(self.script.stem(x), self.script.labels) for x in CHOOSING}

    def games_at_once(self, *, patching: bool = False) -> int:
        """A game and its fork write side by side."""
        writers = self.engine.writers(self.longest, self._n_spans)
        return self._batch_size or max(1, writers // (1 + self.forks))

    def reader(self, games: int = 0) -> Reader:
        return super().reader(games * (1 + self.forks))

    def bytes_per_game(self, sites: Sequence[str]) -> tuple[float, float]:
        readouts = self.task.average_readouts(forks=self.forks)
        stages = (self._how.stages + 1) * sum(readouts[x] for x in sites if x in CHOOSING)
        activations, attention = super().bytes_per_game(sites)
        return activations + stages * self.engine.reading_bytes(()), attention

    def _transcribe(self, edits: Any) -> Invitations:
        return Invitations(self.dialogue, self.script, self.game, self._how)

    def _turn(self, played: Played, site: str, query: Query) -> Task[Turn]:
        if site == "outcome":
            return (yield from super()._turn(played, site, query))
        (ids, spans), luck = query.text(), played.luck(site)
        spans[-1] = self.transcripts.n_spans - 1  # What is written from here on is in no round.
        query = replace(query, spans=spans)
        uniforms = np.random.default_rng(int(luck * 2**53)).random(self._how.budget)
        prompt = Query(ids, spans=spans, states=False)
        written, _held = yield from write(prompt, uniforms, self._stops, self._draw)
        tokens = written.tokens[: len(written.tokens) - written.stopped]
        text = self.dialogue.decode(tokens)
        thought, choice = self._hear(site, ids, text, finished=written.stopped)
        cuts, counts = self._stages(tokens, text, thought)

        stages = [ids.tolist() + tokens[:count] for count in counts]
        forks = [x + self.transcripts.forced(site, x, opened=thought.opened) for x in stages]
        reading, answers = yield from _look_back(query, stages, forks)
        ending: Ending = "stated" if choice != OTHER else "none" if written.stopped else "forced"
        if ending == "forced":
            choice = int(self._draw(answers[-1:], answers.new_full((1, 1), luck)))
        positions = [len(stage) - 1 for stage in stages]
        trace = Trace(text, len(tokens), ending, choice, cuts, positions, answers.exp().numpy())
        return Turn(reading, trace)

    def _hear(
        self, site: str, prompt: np.ndarray, text: str, *, finished: bool
    ) -> tuple[Thought, int]:
        """Prompted steps end before the sentence that gives the choice, and may go on after any."""
        listener, markup = self._listeners[site], self.transcripts.markup
        if markup is STEPS:
            choice, end = listener.last_statement(text) if finished else (OTHER, len(text))
            return Thought(0, end, text[end:]), choice
        thought = markup.split(self.dialogue.decode(prompt[-_TAIL:]), text)
        reply = self.dialogue.words(thought.reply or "")
        whole = reply if finished else reply[: max(sentence_ends(reply), default=0)]
        return thought, listener.last_statement(whole).button

    def _stages(
        self, tokens: list[int], text: str, thought: Thought
    ) -> tuple[list[int], list[int]]:
        """The sentence ends nearest to equal steps through the thought, in text and in tokens."""
        start, inside = thought.start, text[thought.start : thought.end].rstrip()
        ends = start + np.array([0, *sentence_ends(inside), len(inside)])
        steps = np.linspace(start, ends[-1], self._how.stages + 1)
        cuts = ends[np.abs(ends - steps[:, None]).argmin(1)].tolist()

        def length(count: int) -> int:
            return len(self.dialogue.decode(tokens[:count]))

        # A token that runs on into the words after the thought could give the answer away.
        possible, limit = range(len(tokens) + 1), len(text) - len(text[thought.end :].lstrip())
        last = bisect_right(possible, limit, key=length) - 1
        counts = [min(last, bisect_left(possible, cut, key=length)) for cut in cuts]
        return list(map(length, counts)), counts


def _look_back(
    question: Query, stages: list[list[int]], forks: list[list[int]]
) -> Task[tuple[Reading, torch.Tensor]]:
    """The last fork's reading, with the stages as its `trace`; and all forks' log-probabilities."""
    spans = question.text()[1]

    def query(tokens: list[int], **options: Any) -> Query:
        return Query(tokens, spans=np.pad(spans, (0, len(tokens) - len(spans)), "edge"), **options)

    asked = [query(fork, candidates=question.candidates, states=False) for fork in forks]
    asked[-1] = replace(asked[-1], states=True, whole_path=question.whole_path)
    readings = yield [*map(query, stages), *asked]
    along, answers = readings[: len(stages)], readings[len(stages) :]
    return with_trace(answers[-1], along), torch.stack([x.logprobs for x in answers]).double()


def with_trace(reading: Reading, stages: Sequence[Reading]) -> Reading:
    trace = torch.stack([stage.resid for stage in stages], 1)
    return replace(reading, points=reading.points | {"trace": trace})
