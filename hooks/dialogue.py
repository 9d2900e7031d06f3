"""Turns of a dialogue to text and tokens, exactly as the model's own template would give them."""

import hashlib
import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np
from jinja2 import TemplateError

# Templates that print today's date would give other tokens tomorrow.
_DATE = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class Dialogue:
    """Chat models get their template; base models get the turns, one to a line.

    There is no system turn, since templates may reject or drop it.
    """

    def __init__(self, tokenizer: Any, *, chat: bool | None = None) -> None:
        if chat and not tokenizer.chat_template:
            raise ValueError("This tokenizer has no chat template; play it as a base model.")
        self.chat = bool(tokenizer.chat_template) if chat is None else chat
        self._tokenizer = tokenizer
        template = tokenizer.get_chat_template() if self.chat else ""
        self._template = _TODAY.sub(lambda call: repr(_DATE.strftime(call[2])), template)
        # A template writes its own BOS; a base model gets the tokenizer's.
        sample = tokenizer("A", return_special_tokens_mask=True)
        self._opening = sample.input_ids[: 0 if self.chat else sample.special_tokens_mask.index(0)]
        self._boundary = _boundary(tokenizer)
        self._encode_piece = lru_cache(maxsize=4096 if self.chat else 0)(self._tokenise)

    def render(self, turns: Sequence[str]) -> str:
        """User and assistant turns in alternation, left open at the end of the last reply."""
        if not self.chat:
            return "\n".join(turns)
        roles = cycle(["user", "assistant"])
        try:
            return self._tokenizer.apply_chat_template(
                [{"role": next(roles), "content": turn} for turn in turns],
                chat_template=self._template,
                tokenize=False,
                continue_final_message=True,
                enable_thinking=False,
            )
        except TemplateError as error:
            raise ValueError(f"The model's chat template refused the text: {error}") from error

    def encode(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The text's ids, and the character at which each token starts.

        No token spans a special token, so the pieces between them are tokenised once each.
        """
        opening = np.array(self._opening, dtype=np.int64)
        ids, starts, offset = [opening], [np.zeros_like(opening)], 0
        for piece in filter(None, self._boundary.split(text)):
            piece_ids, piece_starts = self._encode_piece(piece)
            ids.append(piece_ids)
            starts.append(piece_starts + offset)
            offset += len(piece)
        return np.concatenate(ids), np.concatenate(starts)

    def digest(self) -> str:
        """A hash of a sample's tokens, which changes with the tokenizer or its template."""
        ids = self.encode(self.render(["How far is it?", "About 12,345.6 miles"]))[0]
        return hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()[:16]

    def _tokenise(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in encoded.offset_mapping]
        return np.array(encoded.input_ids, dtype=np.int64), np.array(starts, dtype=np.int64)


def _boundary(tokenizer: Any) -> re.Pattern[str]:
    """Matches before each special token that is cut out whatever stands to its left."""
    safe = [
        re.escape(token.content)
        for token in tokenizer.added_tokens_decoder.values()
        if token.special and not (token.lstrip or token.normalized or token.single_word)
    ]
    return re.compile(f"(?={'|'.join(safe)})" if safe else "(?!)")
