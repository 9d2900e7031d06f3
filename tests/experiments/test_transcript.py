from datetime import datetime
from itertools import cycle
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
from transformers.utils import chat_template_utils

from beliefprobe.errors import InputError
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.prompts import Script

ALL = np.ones(4, dtype=bool)
THINKS_IN_THE_LAST_TURN = tiny.CHAT.replace(
    "{{ m.content }}", "{% if loop.last %}<think></think>{% endif %}{{ m.content }}"
)
NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + tiny.CHAT
)


def setup(tokenizer, prompt=None):
    script = Script(prompt or Prompt.load("standard"), Game())
    transcripts = Transcripts(Dialogue(tokenizer), script, Game())
    past = [transcripts.round(1, ALL, 2, 1), transcripts.round(2, ~np.eye(4, dtype=bool)[0], 0, -1)]
    return script, transcripts, past


@pytest.mark.parametrize("wording", Prompt.names())
@pytest.mark.parametrize("template", [tiny.CHAT, THINKS_IN_THE_LAST_TURN, NO_SYSTEM, None])
@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
def test_scored_ids_are_those_of_the_rendered_reply(kind, template, wording):
    tokenizer = tiny.tokenizer(kind, template)
    script, transcripts, past = setup(tokenizer, Prompt.load(wording))
    query, _ = transcripts.answer(past)
    (ask_1, press_1, feedback_1), (ask_2, press_2, feedback_2) = past
    turns = [f"{script.rules}\n\n{ask_1}", press_1, f"{feedback_1}\n{ask_2}", press_2]
    for button, token in enumerate(query.candidates):
        whole = [*turns, f"{feedback_2}\n{script.question}", script.answer(button)]
        roles = cycle(["user", "assistant"])
        chat = [{"role": next(roles), "content": turn} for turn in whole]
        ids = (
            tokenizer.apply_chat_template(chat)["input_ids"]
            if template
            else tokenizer.encode("\n".join(whole))
        )
        assert ids[: len(query.tokens) + 1] == [*query.tokens, token]
    assert list(query.tokens).count(tokenizer.bos_token_id) == 1
    assert tokenizer.decode(query.tokens).count(script.rules) == 1


@pytest.mark.parametrize("template", [tiny.CHAT, None])
def test_sites_and_spans_lie_where_the_text_says(template):
    tokenizer = tiny.tokenizer("bpe", template)
    script, transcripts, past = setup(tokenizer)
    (answer, outcome), (decision, same) = transcripts.answer(past), transcripts.decision(past, ALL)
    assert list(outcome.tokens) == list(same.tokens)
    assert tokenizer.decode(outcome.tokens).endswith("A is unavailable.")
    assert tokenizer.decode(decision.tokens).endswith("I press button")

    def span(query, number):
        return tokenizer.decode(query.tokens[query.spans == number])

    assert span(answer, 1).startswith("Round 1.")
    assert span(answer, 1).endswith("C shows RED.\n")
    assert span(answer, 2).startswith("Round 2. Available: B, C, D.")
    assert span(answer, 16).startswith(script.question)
    assert span(decision, 3).startswith("Round 3.")


def test_a_template_that_prints_the_date_gives_the_same_ids_on_any_day(monkeypatch):
    digests = set()
    for day in (datetime(2026, 3, 4), datetime(2031, 11, 25)):
        monkeypatch.setattr(chat_template_utils, "datetime", Mock(now=Mock(return_value=day)))
        tokenizer = tiny.tokenizer(template="{{ strftime_now('%d %Y') }}" + tiny.CHAT)
        chat = [{"role": "user", "content": "x"}]
        assert str(day.year) in tokenizer.apply_chat_template(chat, tokenize=False)
        digests.add(setup(tokenizer)[1].digest())
    assert len(digests) == 1


def test_labels_of_several_tokens_are_refused():
    prompt = Prompt.load("standard").model_copy(update={"labels": ("A", "B", "C", "Zyxw")})
    with pytest.raises(InputError, match="one token each"):
        setup(tiny.tokenizer(), prompt)


def test_a_template_that_drops_earlier_turns_is_refused():
    _, transcripts, past = setup(
        tiny.tokenizer(template=tiny.CHAT.replace("messages", "messages[-2:]"))
    )
    with pytest.raises(InputError, match="drops or alters"):
        transcripts.answer(past)
