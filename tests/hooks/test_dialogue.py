"""Templates and tokenizers that are easy to misread."""

import pytest
import tiny
from tokenizers import processors

from beliefprobe import hooks
from beliefprobe.hooks import Dialogue
from beliefprobe.hooks.loading import checkpoints

TURNS = ["One?", "Two.", "Three?", "I say"]
EARLIER = "<s><turn>user\nOne?<end>\n<turn>assistant\nTwo.<end>\n<turn>user\nThree?<end>\n"


def opening_with(text):
    return tiny.CHAT.replace("assistant\n{% endif %}", f"assistant\n{text}{{% endif %}}")


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (tiny.CHAT, ""),
        # As Gemma-4 with thinking off: only the generation prompt has an empty thought.
        (opening_with("<|channel>thought\n<channel|>"), "<|channel>thought\n<channel|>"),
        # As the R1 distils: it always opens a thought, and stored replies lose theirs.
        ("{# </think> #}" + opening_with("<think>\n"), "<think>\n\n</think>\n\n"),
        # As gpt-oss: the model itself writes what stands before its reply.
        (
            tiny.CHAT.replace("{{ m.content", "{{ 'final:' if loop.index == 4 }}{{ m.content"),
            "final:",
        ),
    ],
)
def test_a_reply_opens_as_the_generation_prompt_does(template, opening):
    rendered = Dialogue(tiny.tokenizer(template=template)).render(TURNS)
    assert rendered == f"{EARLIER}<turn>assistant\n{opening}I say"


@pytest.mark.parametrize(
    "content",
    [
        "{% for part in m.content %}{{ part.text }}{% endfor %}",
        "{{ '' + m.content[0]['text'] }}",
        "{{ raise_exception('Give parts') if m.content is string else m.content[0].text }}",
    ],
)
def test_a_template_that_wants_a_list_of_parts_gets_one(content):
    dialogue = Dialogue(tiny.tokenizer(template=tiny.CHAT.replace("{{ m.content }}", content)))
    assert dialogue.render(TURNS) == f"{EARLIER}<turn>assistant\nI say"
    assert dialogue.invite(TURNS[:3]) == f"{EARLIER}<turn>assistant\n"


def test_logprobs_are_the_same_if_the_tokenizer_appends_eos():
    ending = tiny.tokenizer()
    ending.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A <end>", special_tokens=[("<s>", 0), ("<end>", 2)]
    )
    assert ending.encode("A")[-1] == 2
    plain, ended = (
        hooks.load(tiny.model(), x).logprobs("The lamp was", [" red", " green", " old stone"])
        for x in (tiny.tokenizer(), ending)
    )
    assert ended.tolist() == plain.tolist()


def test_mistrals_own_tokenizer_is_never_asked_for(model_folder, monkeypatch):
    """With mistral-common installed, transformers prefers it unless it is told not to."""
    load, asked = checkpoints.AutoTokenizer.from_pretrained, {}
    monkeypatch.setattr(
        checkpoints.AutoTokenizer,
        "from_pretrained",
        lambda name, **options: asked.update(options) or load(name, **options),
    )
    hooks.load(model_folder)
    assert asked["mistral_format"] is False
