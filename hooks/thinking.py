"""How chat templates set a thought apart from the reply."""

from typing import NamedTuple


class Thought(NamedTuple):
    """Where it lies in what the model wrote."""

    start: int
    end: int
    reply: str | None  # None if the thought was never closed
    opened: bool = True


class Markup(NamedTuple):
    sign: str  # that a template which uses this markup contains
    opening: str  # both with the line breaks that the template puts around them
    closing: str
    # What ends a thought and what starts a reply, where the model may write more between them.
    end: str = ""
    lead: str = ""

    def split(self, prompt: str, text: str) -> Thought:
        """Some prompts open the thought. Other models open it themselves, or answer at once."""
        opening, closing, start = self.opening.strip(), self.closing.strip(), 0
        if text.lstrip().startswith(opening):
            start = text.index(opening) + len(opening)
        elif not (prompt.rstrip().endswith(opening) or closing in text):
            return Thought(0, 0, text, opened=False)
        if (end := text.find(self.end or closing, start)) < 0:
            return Thought(start, len(text), None)
        _, led, reply = text[end:].rpartition(self.lead or closing)
        return Thought(start, end, reply if led else "")

    def close(self, text: str) -> str:
        """What ends a thought after this text, without repeating the line breaks that it has."""
        body = text.rstrip("\n")
        breaks = self.opening.count("\n") if body.endswith(self.opening.strip()) else 0
        closing = self.closing.lstrip("\n")
        breaks += len(self.closing) - len(closing) - (len(text) - len(body))
        return "\n" * breaks + closing


STEPS = Markup("", "", "\n\n")  # of prompted reasoning, which only a blank line ends
MARKUPS = (
    Markup("</seed:think>", "<seed:think>", "</seed:think>"),
    Markup("</think>", "<think>\n", "\n</think>\n\n"),
    Markup("[/THINK]", "[THINK]", "[/THINK]"),
    Markup("<channel|>", "<|channel>thought\n", "<channel|>"),
    Markup(
        "<|channel|>analysis",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        end="<|end|>",
        lead="<|message|>",
    ),
)


def markup_of(template: str) -> Markup | None:
    return next((markup for markup in MARKUPS if markup.sign in template), None)
