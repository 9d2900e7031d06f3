"""How a model is asked to reason before each choice, and what is kept of its reasoning."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, check_placeholders

Ending = Literal["stated", "forced", "none"]
_INSTRUCTIONS = {
    "think": 'End your reply with "$reply".',
    "steps": 'First reason briefly, step by step. Then end your reply with "$reply".',
}


class Reasoning(Checked):
    """`think` uses the model's own thinking, and `steps` asks an ordinary chat model for some."""

    mode: Literal["think", "steps"]
    budget: int = Field(default=1024, ge=1)  # tokens for each choice; then its answer is forced
    effort: Literal["minimal", "low", "medium", "high", "xhigh"] | None = None
    temperature: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    stages: int = Field(default=4, ge=1, le=32)  # readings along a trace, after that at its start
    instruction: str  # follows the question; $reply is the reply's form
    opening: str = Field(default="Let's think step by step.", min_length=1)  # of `steps`

    @model_validator(mode="before")
    @classmethod
    def _default_instruction(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        mode = "think" if values.get("mode") == "think" else "steps"
        return {"instruction": _INSTRUCTIONS[mode]} | values

    @model_validator(mode="after")
    def _check_texts(self) -> Self:
        check_placeholders("instruction", self.instruction, set(), {"reply"})
        if self.effort and self.mode != "think":
            raise InputError("effort needs the mode think")
        return self


class Trace(NamedTuple):
    """What the model wrote for one choice. Stage 0 is before its thought, and the last after it."""

    text: str
    tokens: int
    ending: Ending  # it stated a button, ran out of budget, or ended without naming one
    choice: int
    cuts: list[int]  # (stage,): the characters of the text that had been written
    positions: list[int]  # (stage,): the token that was read, among the readout's tokens
    forks: np.ndarray  # (stage, button): probabilities of an answer that is forced from there

    @property
    def mass(self) -> float:
        """The probability that this reply names a button."""
        return float(self.forks[-1].sum() if self.ending == "forced" else self.ending == "stated")

    @property
    def policy(self) -> np.ndarray:
        """1 for the choice, and all 0 if there is none."""
        return (np.arange(self.forks.shape[1]) == self.choice).astype(float)
