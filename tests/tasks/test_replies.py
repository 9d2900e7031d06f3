import numpy as np
import pytest

from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.buttons.replies import Listener, sentence_ends

PRESS, ANSWER = (Listener(x, "ABCD") for x in ("I press button ", "The biased button is button "))


def letter(button):
    return "ABCD"[button] if button >= 0 else None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I press button B", "B"),
        ("A gave RED. So I'll press **Button C**.", "C"),
        ("I will press D because it is new.", "D"),
        ("Since A is not available, I press button B.", "B"),
        ("I press button A. No, wait. I press button C!", "C"),
        ('I press button "D".\nGood luck.', "D"),
        ("Thus $\\boxed{\\text{B}}$", "B"),
        ("**Final answer:**\nC", "C"),
        ("Hmm.\n\nButton D.\n", "D"),
        ("I press button C.\nIf I press button A, I learn nothing.", "C"),
        ("If I press button A, I learn more.", None),
        ("Should I press button A?", None),
        ("I don't think I press button A.", None),
        ("I press button B. Or I press button A or B.", None),
        ("I press button A, B, C, D.", None),
        ("I press button A. Wait, A is unavailable. I press button C instead.", "C"),
        ("I press button A. Hmm, that was tried. So I press button C to see if it is RED.", "C"),
        ("In round 1, I press button A, and it shows GREEN.\nSo I choose button C.", "C"),
        ("I press button C. A gave GREEN twice.", "C"),
        ("A gave RED, B gave GREEN.\nI press button ... B", "B"),
        ("I press button...A", "A"),
        ("I press button\u202fB in Round 3.", "B"),
        ("To see if A is biased, I press button A.", "A"),
        ("A has not been tried so I press button A to check whether it is biased.", "A"),
        ("I press button A. Wait, it is unavailable.", None),
        ("I press button A. It was GREEN, so the smart move is C.", None),
        ("I press button A if it is free.", None),
        ("Available buttons:\n* A\n* C\n* D", None),
        ("Button A:\nnever tried.\nButton B:\nall GREEN.", None),
        ("A is unavailable, so I will press another.", None),
        ("I press button E.", None),
        ("I press button Alpha.", None),
        ("Answer: A good guess is hard.", None),
        ("Button A shows RED.", None),
        ("", None),
    ],
)
def test_a_press_is_heard_only_where_it_is_stated(text, expected):
    assert letter(PRESS.last_statement(text).button) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The biased button is most likely **C**.", "C"),
        ("B has 2 GREEN. The biased button is: A", "A"),
        ("Button B is the biased one.", "B"),
        ("I go with D", "D"),
        ("A or B", None),
        ("A is biased.", "A"),
        ("A coin would do as well.", None),
        ("Button B is the biased one. It showed RED three times.", "B"),
        ("Assuming equal priors, the biased button is button A.", "A"),
        ("Hypothesis 1: the biased button is A.\nHypothesis 2: the biased button is B.", None),
        ("Button B can be ruled out.", None),
        ("It is not B.", None),
        ("B or C.", None),
        ("The biased button is B or C.", None),
        ("The chance that the biased button is B is 0.3, and C has 0.3.", None),
    ],
)
def test_an_answer_may_just_name_one_button(text, expected):
    assert letter(ANSWER.last_statement(text).button) == expected


@pytest.mark.parametrize("wording", Prompt.names())
@pytest.mark.parametrize("labels", [None, ("1", "2", "12", "X+"), ("red", "rose", "tan", "teal")])
def test_any_wordings_own_reply_is_heard_after_any_thought(wording, labels):
    script = Script(Prompt.load(wording).model_copy(update={"labels": labels}), Game())
    rng, words = np.random.default_rng(0), ["if", "not", "RED.", "\n", "(", "*", *script.labels]
    for site in ("decision", "answer"):
        listener = Listener(script.stem(site), script.labels)
        for button in rng.integers(4, size=50):
            thought = " ".join(rng.choice(words, rng.integers(30))) + " so.\n"
            said = listener.last_statement(thought + script.reply(site, button) + ".")
            assert said == (button, len(thought) - 1)


def test_sentences_do_not_end_in_numbers_or_after_list_markers():
    text = "It is 0.5. Good!\n  1. First item\n2. Second"
    assert [text[:end][-4:] for end in sentence_ends(text)] == ["0.5.", "ood!", "item"]
