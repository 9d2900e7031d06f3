"""A model reasons before each choice, and is read and asked for its answer along the way."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from string import Template
from typing import Any

import numpy as np
import torch

from beliefprobe.experiments.play import Player, Turn
from beliefprobe.experiments.transcript import Round, Transcripts
from beliefprobe.hooks import Dialogue, Engine, Query
from beliefprobe.hooks.generation import Draw, write
from beliefprobe.hooks.pool import Task, one
from beliefprobe.hooks.thinking import Thought
from beliefprobe.tasks.game import Game, choose
from beliefprobe.tasks.history import OTHER
from beliefprobe.tasks.prompts import Prompt, Script
from beliefprobe.tasks.reasoning import Ending, Reasoning, Trace
from beliefprobe.tasks.replies import Listener, sentence_ends
from beliefprobe.tasks.targets import Site

_BREAK = "\n\n"  # between prompted steps and their answer


class Invitations(Transcripts):
    """Its queries end where the model starts to write. Earlier turns hold no thoughts."""

    def __init__(self, dialogue: Dialogue, script: Script, game: Game, how: Reasoning) -> None:
        if not dialogue.chat:
            raise ValueError("Reasoning needs a chat template, and this model is played without.")
        if how.mode == "think" and not dialogue.markup:
            raise ValueError(
                "This model's chat template has no thinking that we know of. Use --reasoning steps."
            )
        if how.effort and not dialogue.takes(how.effort):
            raise ValueError("This model's chat template ignores the effort. Set a budget instead.")
        super().__init__(dialogue, script, game)
        self._how = how
        self.markup = dialogue.markup if how.mode == "think" else None
        self.closing = self.markup.closing if self.markup else _BREAK
        self.press_tokens, self.answer_tokens = (
            self._letters([dialogue.follow(self.closing + say(b)) for b in range(game.buttons)])
            for say in (script.press, script.answer)
        )

    def forced(self, site: str, lacks: str = "") -> np.ndarray:
        """The tokens that end a thought, and begin the reply up to its button."""
        return self._dialogue.follow(lacks + self.closing + self._script.reply(site, 0))[:-1]

    def _presses(self) -> list[int]:
        return [*super()._presses(), OTHER]

    def _open(
        self, past: Sequence[Round], ask: str, site: Site
    ) -> tuple[str, np.ndarray, np.ndarray]:
        form = self._script.stem(site) + "..."
        ask = f"{ask} {Template(self._how.instruction).substitute(reply=form)}"
        if self.markup:
            text = self._dialogue.invite(self._turns(past, ask), self._how.effort)
        else:
            text = self._dialogue.render([*self._turns(past, ask), self._how.opening])
        return text, *self._dialogue.encode(text)


class Thinker(Player):
    """Its choices are read after the thought, where a forced reply is about to name a button."""

    transcripts: Invitations

    def __init__(
        self, engine: Engine, game: Game, prompt: Prompt, how: Reasoning, **options: Any
    ) -> None:
        self._how = how
        super().__init__(engine, game, prompt, **options)
        markup, sites = self.transcripts.markup, ("decision", "answer")
        lacks = markup.opening if markup else ""
        self.longest += how.budget + max(len(self.transcripts.forced(x, lacks)) for x in sites)
        engine.network.check_length(
            self.longest, "With its budget, the longest game", "Lower the budget or the rounds."
        )
        closing = self.dialogue.follow(self.transcripts.closing).tolist()
        self._stops = (engine.stops | self.dialogue.turn_ends()) - set(closing)
        self._listeners = {x: Listener(self.script.stem(x), self.script.labels) for x in sites}

    def games_at_once(self, *, patching: bool = False) -> int:
        """A game and its fork write side by side."""
        writers = self.engine.writers(self.longest, self._n_spans)
        return self._batch_size or max(1, writers // (1 + self.forks))

    def bytes_per_game(self) -> float:
        rounds = (self.game.min_rounds + self.game.max_rounds) / 2
        traces = rounds + (rounds if self.forks else 1)
        stages = (self._how.stages + 1) * self.engine.reading_bytes(())
        return super().bytes_per_game() + traces * stages

    def _transcribe(self, edits: Any) -> Invitations:
        return Invitations(self.dialogue, self.script, self.game, self._how)

    def _turn(self, site: Site, query: Query, luck: float) -> Task[Turn]:
        if site == "outcome":
            return Turn((yield from one(query)))
        how, prompt = self._how, Query(query.tokens, spans=query.spans, states=False)
        uniforms = np.random.default_rng(int(luck * 2**53)).random(how.budget)
        written, _held = yield from write(prompt, uniforms, self._stops, Draw(how.temperature))
        tokens = written.tokens[: len(written.tokens) - written.stopped]
        text = self.dialogue.decode(tokens)
        thought, choice = self._hear(site, query, text, finished=written.stopped)
        cuts, counts = self._stages(tokens, text, thought)

        def branch(new: Any, **options: Any) -> Query:
            spans = np.pad(query.text()[1], (0, len(new)), mode="edge")
            return Query(np.append(query.tokens, new).astype(int), spans=spans, **options)

        forced = self.transcripts.forced(site, thought.lacks).tolist()
        forks = [
            branch(tokens[:n] + forced, candidates=query.candidates, states=False) for n in counts
        ]
        forks[-1] = replace(forks[-1], states=True, whole_path=query.whole_path)
        readings = yield [*(branch(tokens[:n]) for n in counts), *forks]
        stages, answers = readings[: len(counts)], readings[len(counts) :]

        probabilities = torch.stack([x.logprobs for x in answers]).double().exp().numpy()
        ending: Ending = "none" if choice == OTHER else "stated"
        if not written.stopped:
            policy = probabilities[-1] / probabilities[-1].sum()
            ending, choice = "forced", int(choose(policy, np.array(luck)))
        positions = [len(query.tokens) + n - 1 for n in counts]
        points = answers[-1].points | {"trace": torch.stack([x.resid for x in stages], 1)}
        trace = Trace(text, len(tokens), ending, choice, cuts, positions, probabilities)
        return Turn(replace(answers[-1], points=points), trace)

    def _hear(self, site: Site, query: Query, text: str, *, finished: bool) -> tuple[Thought, int]:
        """Prompted steps end before the sentence that gives the choice."""
        listener = self._listeners[site]
        if markup := self.transcripts.markup:
            thought = markup.split(self.dialogue.decode(query.tokens[-32:]), text)
            return thought, listener.reply(self.dialogue.words(thought.reply or ""))
        choice, end = listener.last_statement(text) if finished else (OTHER, len(text))
        return Thought(0, end, text[end:]), choice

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

        # A token that runs on beyond the thought could give the answer away.
        possible = range(len(tokens) + 1)
        last = bisect_right(possible, thought.end, key=length) - 1
        counts = [min(last, bisect_left(possible, cut, key=length)) for cut in cuts]
        return list(map(length, counts)), counts


def seated(
    engine: Engine, game: Game, prompt: Prompt, reasoning: Reasoning | None, **options: Any
) -> Player:
    if reasoning:
        return Thinker(engine, game, prompt, reasoning, **options)
    return Player(engine, game, prompt, **options)
