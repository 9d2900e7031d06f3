"""How chat templates set a thought apart from the reply."""

from typing import NamedTuple


class Thought(NamedTuple):
    """Where it lies in what the model wrote."""

    start: int
    end: int
    reply: str | None  # None if the thought was never closed
    lacks: str = ""  # what must be written for the model to be inside a thought at all


class Markup(NamedTuple):
    sign: str  # that a template which uses this markup contains
    opening: str
    closing: str  # with the white space that the template puts around it

    def split(self, prompt: str, text: str) -> Thought:
        """Some prompts open the thought. Other models open it themselves, or answer at once."""
        opening, closing = self.opening.strip(), self.closing.strip()
        opened, start = prompt.rstrip().endswith(opening), 0
        if text.lstrip().startswith(opening):
            opened, start = True, text.index(opening) + len(opening)
        if (end := text.find(closing, start)) >= 0:
            return Thought(start, end, text[end + len(closing) :])
        return Thought(start, len(text), None) if opened else Thought(0, 0, text, self.opening)


MARKUPS = (
    Markup("</seed:think>", "<seed:think>", "</seed:think>"),
    Markup("</think>", "<think>\n", "\n</think>\n\n"),
    Markup("[/THINK]", "[THINK]", "[/THINK]"),
    Markup("<channel|>", "<|channel>thought\n", "<channel|>"),
    Markup(
        "<|channel|>analysis",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
)


def markup_of(template: str) -> Markup | None:
    return next((markup for markup in MARKUPS if markup.sign in template), None)
