"""Turns of a dialogue to text and tokens, exactly as the model's own template would give them."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cached_property, lru_cache
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.hooks.thinking import markup_of

# Templates that print today's date would give other tokens tomorrow.
_DATE = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_SAMPLE = ("How far is it?", "About 12,345.6 miles")
_WITHOUT_TEMPLATE = "Correct the template, or pass --no-chat to go without it."


class Dialogue:
    """Chat models get their template; base models get the turns, one to a line.

    There is no system turn, since templates may reject or drop it.
    """

    def __init__(self, tokenizer: Any, *, chat: bool | None = None) -> None:
        if chat and not tokenizer.chat_template:
            raise InputError("This tokenizer has no chat template; play it as a base model.")
        self.chat = bool(tokenizer.chat_template) if chat is None else chat
        if not tokenizer.is_fast:
            raise InputError(
                f"{type(tokenizer).__name__} does not tell where its tokens lie in a text. "
                "Give the model a tokenizer with a tokenizer.json."
            )
        templates = tokenizer.chat_template
        if self.chat and isinstance(templates, dict) and "default" not in templates:
            raise InputError(f"No chat template is named 'default'. {_WITHOUT_TEMPLATE}")
        self._tokenizer = tokenizer
        template = tokenizer.get_chat_template() if self.chat else ""
        self._template = _TODAY.sub(lambda call: repr(_DATE.strftime(call[2])), template)
        self.markup, self.dated = markup_of(template), self._template != template
        # A template writes its own BOS; a base model gets the tokenizer's.
        opening = [] if self.chat else opening_of(tokenizer)
        self._opening = np.array(opening, dtype=np.int64), np.zeros(len(opening), dtype=np.int64)
        self.opened = len(opening)
        # Some never add theirs, as GPT-2's. Without it, a text's first word is the attention sink.
        lacking = [] if self.chat or opening else [tokenizer.bos_token_id]
        self.lacking_start = np.array([x for x in lacking if x is not None], dtype=np.int64)
        self._special = {i: x for i, x in tokenizer.added_tokens_decoder.items() if x.special}
        self._markers = re.compile(_any_of(self._special.values()))
        # These are cut out whatever stands to their left.
        safe = [
            x for x in self._special.values() if not (x.lstrip or x.normalized or x.single_word)
        ]
        self._boundary = re.compile(_any_of(safe))
        self._encode_piece = lru_cache(maxsize=4096 if self.chat else 0)(self._tokenise)

    def render(self, turns: Sequence[str]) -> str:
        """User and assistant turns in alternation, left open at the end of the last reply."""
        if not self.chat:
            return "\n".join(turns)
        return self._continued(turns) if self._continues_as_it_opens else self._prompted(turns)

    def _continued(self, turns: Sequence[str]) -> str:
        return self._apply(turns, continue_final_message=True, enable_thinking=False)

    def _prompt(self, turns: Sequence[str]) -> str:
        return self._apply(turns, add_generation_prompt=True, enable_thinking=False)

    def _prompted(self, turns: Sequence[str]) -> str:
        """The generation prompt and the reply. A thought that the prompt opens is closed first."""
        prompt = self._prompt(turns[:-1])
        if self.markup and prompt.rstrip().endswith(self.markup.opening.strip()):
            prompt += self.markup.close(prompt)
        return prompt + turns[-1]

    @cached_property
    def _continues_as_it_opens(self) -> bool:
        """Some templates store a reply without the opening that the model writes it after."""
        texts = self._continued(_SAMPLE), self._prompt(_SAMPLE[:1])
        stored, invited = (text.rpartition(_SAMPLE[0])[2] for text in texts)
        return stored.startswith(invited)

    @cached_property
    def _wants_parts(self) -> bool:
        """Some templates of multimodal models drop, or trip over, a turn that is a plain string."""

        def shows(parts: bool) -> bool:
            try:
                text = self._fill(_SAMPLE, parts=parts)
            except InputError:
                return False
            return all(turn in text for turn in _SAMPLE)

        return not shows(False) and shows(True)

    def invite(self, turns: Sequence[str], effort: str | None = None) -> str:
        """Turns that end with the user's, up to where the model starts to think."""
        options = {"reasoning_effort": effort} if effort else {}
        return self._apply(
            turns, add_generation_prompt=True, enable_thinking=True, thinking=True, **options
        )

    def takes_effort(self) -> bool:
        return self.invite(["Hi"], "low") != self.invite(["Hi"], "high")

    def turn_ends(self) -> set[int]:
        """The special token with which the template ends the model's turn, if it has one."""
        ending = self._apply(["Hi", "Hello"]).rpartition("Hello")[2]
        return set([x for x in self.follow(ending).tolist() if x in self._special][:1])

    def follow(self, text: str) -> np.ndarray:
        """The ids of a text that comes after others, and so gets no BOS and no space before it."""
        for anchor in "a.0":
            start, ids = self._tokenise(anchor)[0], self._tokenise(anchor + text)[0]
            if np.array_equal(ids[: len(start)], start):
                return ids[len(start) :]
        raise InputError(f"This tokenizer merges {text[:20]!r} with whatever stands before it.")

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return self._tokenizer.decode(list(map(int, ids)), clean_up_tokenization_spaces=False)

    def words(self, text: str) -> str:
        """With a line break for each special token."""
        return self._markers.sub("\n", text)

    def _apply(self, turns: Sequence[str], **options: Any) -> str:
        return self._fill(turns, parts=self._wants_parts, **options)

    def _fill(self, turns: Sequence[str], *, parts: bool, **options: Any) -> str:
        roles = cycle(["user", "assistant"])
        contents = [[{"type": "text", "text": turn}] if parts else turn for turn in turns]
        try:
            return self._tokenizer.apply_chat_template(
                [{"role": next(roles), "content": content} for content in contents],
                chat_template=self._template,
                tokenize=False,
                **options,
            )
        except Exception as error:  # A template is the model's own code, and can fail in any way.
            raise InputError(
                f"The model's chat template refused the text: {error}. {_WITHOUT_TEMPLATE}"
            ) from error

    def encode(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The text's ids, and the character at which each token starts.

        No token spans a special token, so the pieces between them are tokenised once each.
        """
        cuts = [0, *(found.start() for found in self._boundary.finditer(text)), len(text)]
        pieces = (self._encode_piece(text[start:end]) for start, end in pairwise(cuts))
        ids, starts = zip(self._opening, *pieces, strict=True)
        offsets = np.repeat([0, *cuts[:-1]], list(map(len, ids)))
        return np.concatenate(ids), np.concatenate(starts) + offsets

    def digest(self) -> str:
        """A hash of a sample's tokens, which changes with the tokenizer or its template."""
        ids = self.encode(self.render(_SAMPLE))[0]
        return hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()[:16]

    def _tokenise(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in encoded.offset_mapping]
        return np.array(encoded.input_ids, dtype=np.int64), np.array(starts, dtype=np.int64)


def opening_of(tokenizer: Any) -> list[int]:
    """The special tokens that it puts before a text."""
    sample = tokenizer("A", return_special_tokens_mask=True)
    return sample.input_ids[: sample.special_tokens_mask.index(0)]


def _any_of(tokens: Iterable[Any]) -> str:
    return "|".join(re.escape(token.content) for token in tokens) or "(?!)"
