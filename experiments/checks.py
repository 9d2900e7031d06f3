"""Our numbers against plain transformers, on a whole game with the user's own model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from beliefprobe.experiments.interventions import nudge
from beliefprobe.experiments.places import Places
from beliefprobe.experiments.play import Played, Player
from beliefprobe.hooks import Engine
from beliefprobe.hooks.checks.reference import Reference
from beliefprobe.hooks.checks.tolerance import agreement, difference
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import Match

_GENERATED = 12


class Check(NamedTuple):
    name: str
    ok: bool
    finding: str
    error: float | None = None


class Inspection:
    """One game of the most rounds, with random presses, and every choice that it puts."""

    def __init__(self, player: Player, *, seed: int) -> None:
        self._player, self._engine, game = player, player.engine, player.game
        dealt = replace(deal(game, [0], seed=seed), rounds=np.array([game.max_rounds]))
        played = Played(Match(dealt))
        for _ in range(game.max_rounds):
            player.press(played, np.full(game.buttons, 1 / game.buttons))
        played.history.asked[0, [0, -1]] = True
        self._past = played.past
        self._choices = [x.forks[0] for x in player.transcripts.questions(played.history, 0)]

    def numbers(self) -> Iterator[Check]:
        """The first choice and the last two are compared, but all share the tree, as in play."""
        network = self._engine.network
        rounding = partial(Reference.rounding, network, self._choices[-1].tokens)
        errors, limit, conditions = agreement(network, self._errors, rounding)
        for name, error in errors.items():
            finding = f"relative difference {error:.1e}, where {limit:.2g} is allowed"
            yield Check(name, error <= limit, ", ".join([finding, *conditions]), error)

    def _errors(self) -> dict[str, float]:
        engine, errors = self._engine, dict[str, float]()
        readings = engine.read([places.query() for places in self._choices])
        for i in (0, -2, -1):
            places = self._choices[i]
            reference = Reference.of(engine.network, places.tokens)
            for name, error in reference.errors(readings[i], places.letters).items():
                errors[name] = max(errors.get(name, 0), error)
        if engine.attention_layers and reference.received is not None:
            ours = torch.from_numpy(engine.attention_received(places.tokens))
            errors["attention"] = difference(ours, reference.received)
        return errors | {"generation": _generation_error(engine, self._choices[:3])}

    def texts(self) -> Iterator[Check]:
        player, tokenizer, final = self._player, self._engine.tokenizer, self._choices[-1]
        text = player.transcripts.render(self._past, player.script.question, "answer", 0)
        whole = tokenizer(
            text, add_special_tokens=not player.dialogue.chat, verbose=False
        ).input_ids
        same = whole[: len(final.tokens) + 1] == [*final.tokens, final.letters[0]]
        yield Check("tokens", same, f"{len(final.tokens)} ids, against the tokenizer's own")
        rules = player.dialogue.decode(final.tokens).count(player.script.rules)
        openings = int((final.tokens[:2] == tokenizer.bos_token_id).sum())
        finding = f"copies of the rules in those ids: {rules}; BOS tokens at the start: {openings}"
        yield Check("template", rules == 1 and openings < 2, finding)

        for name, places in (("presses", self._choices[0]), ("answers", final)):
            shown = [player.dialogue.decode([token]) for token in places.letters]
            pairs = zip(player.script.labels, shown, strict=True)
            right = all(x.strip() and label.endswith(x.strip()) for label, x in pairs)
            mass = float(self._engine.read([places.query()])[0].logprobs.exp().sum())
            yield Check(name, right, f"scored as {shown}, which get {mass:.1%} of the probability")

    def template(self) -> dict[str, bool]:
        dialogue, (first, *_, last) = self._player.dialogue, self._choices
        return {
            "chat": dialogue.chat,
            "rewrites earlier turns": not np.array_equal(
                first.tokens, last.tokens[: len(first.tokens)]
            ),
            "prints the date, which is pinned": dialogue.dated,
            "has thinking": dialogue.markup is not None,
            "takes an effort": dialogue.chat and dialogue.takes_effort(),
        }

    def noise(self) -> dict[str, Any]:
        """How far a choice's probabilities move when the first layer moves by its last digit."""
        edits = (None, nudge(self._engine.network.dtype))
        readings = self._engine.read([places.query(x) for x in edits for places in self._choices])
        clean, nudged = torch.stack([x.logprobs for x in readings]).double().softmax(1).chunk(2)
        moves = (clean - nudged).abs().amax(1)
        return {"median": float(moves.median()), "most": float(moves.max())}


def _generation_error(engine: Engine, prompts: list[Places]) -> float:
    """Of the states along a greedy text, and of its tokens' probability below the likeliest's."""
    room = (engine.network.context_length or np.inf) - max(len(x.tokens) for x in prompts)
    texts, errors = [x.tokens for x in prompts], []
    # The last text ends alone, so that steps are checked in company and without.
    counts = np.clip([_GENERATED] * (len(texts) - 1) + [_GENERATED + 4], 1, max(room, 1))
    written = engine.generate(texts, max_tokens=counts.astype(int).tolist(), stops=(), capture=True)
    for text, own in zip(texts, written, strict=True):
        count = len(own.tokens)
        reference = Reference.of(engine.network, np.append(text, own.tokens)[:-1], scored=count)
        states, chances = own.points["resid_post"], reference.logprobs.exp()
        errors += [reference.state_error(x, i - count) for i, x in enumerate(states)]
        errors += (chances.amax(1) - chances[range(count), own.tokens]).tolist()
    return max(errors)
