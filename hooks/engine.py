"""A loaded, checked model, and the readers that run it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from beliefprobe.errors import InputError
from beliefprobe.hooks import gradients, profiles, scoring
from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.checks import selfcheck
from beliefprobe.hooks.circuits import direct
from beliefprobe.hooks.circuits.interchange import Interchange, Pair, batched
from beliefprobe.hooks.devices import Limits, free_memory
from beliefprobe.hooks.dialogue import opening_of
from beliefprobe.hooks.edits import Edit
from beliefprobe.hooks.foreign import Foreign
from beliefprobe.hooks.generation import Draw, Written, write
from beliefprobe.hooks.network import Network
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.pool import Task, pooled
from beliefprobe.hooks.precision import Precision, Rounding, name_of
from beliefprobe.hooks.queries import Query, Reader, Reading, Rows
from beliefprobe.hooks.tree.reader import Tree
from beliefprobe.hooks.unembedding import unembedded

Ids = Sequence[int] | np.ndarray | torch.Tensor


class Engine:
    """Made by `load`. It changes the model only for the duration of a call."""

    def __init__(self, model: Any, tokenizer: Any, products: torch.dtype | None = None) -> None:
        if not hasattr(model, "generate") or model.config.is_encoder_decoder:
            raise InputError(f"{type(model).__name__} is not a causal language model.")
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise InputError(
                f"The tokenizer is a {type(tokenizer).__name__}. "
                "Give one from `AutoTokenizer.from_pretrained`."
            )
        if not tokenizer.encode("A B", add_special_tokens=False):
            name = tokenizer.name_or_path
            raise InputError(f"{name} has no tokenizer files; save them beside it.")
        self.model = model
        self.tokenizer: Any = tokenizer
        self.revision: str | None = None  # the hub commit, if `load` fetched the model
        self.bits: int | None = None  # of the weights, if `load` cut them down
        self.rounding: dict[str, Rounding] = {}  # by precision: each that `load` measured
        self.network = Network(model, products)
        self._tokens = selfcheck.sample_tokens(tokenizer.encode(selfcheck.SAMPLE_TEXT))
        if self._tokens.max() >= self.network.vocabulary:
            raise InputError(
                f"The tokenizer has {len(tokenizer):,} tokens, but the model has only "
                f"{self.network.vocabulary:,}. Give the model's own tokenizer."
            )
        self.anatomy = Anatomy(self.network, self._tokens)
        self.attention_layers = self.anatomy.attention_layers
        # Sizes, dtype and device come from activations: weights may be quantised or offloaded.
        self.sample: Reading = Plain(self.anatomy, n_spans=1).read([Query(self._tokens)])[0]
        self.dtype = name_of(self.network.dtype)
        self.device = self.network.device
        self.limits = Limits.on(self.device)
        selfcheck.check_hooks(self.anatomy, self._tokens)
        self.verdict = selfcheck.check_tree(self.anatomy, self.limits, self._tokens)
        self._foreign = Foreign(self.network, self._tokens)

    @property
    def precision(self) -> str:
        """The `dtype` argument that would load it again."""
        return str(Precision(self.network.dtype, self.network.mixed is not None, self.bits))

    @property
    def rounding_facts(self) -> dict[str, dict[str, Any]]:
        """`rounding`, as JSON."""
        return {
            name: x._asdict() | {"negligible": x.negligible} for name, x in self.rounding.items()
        }

    def computing_in(self, products: torch.dtype | None) -> "Engine":
        """The same weights, checked anew with products in another dtype, or in their own."""
        engine = Engine(self.model, self.tokenizer, products)
        engine.revision, engine.bits = self.revision, self.bits
        return engine

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of plain texts, after any BOS of the tokenizer's, and without its EOS."""
        opening = opening_of(self.tokenizer)
        encoded = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)
        return [opening + ids for ids in encoded.input_ids]

    def verify(self, tokens: np.ndarray) -> None:
        """Repeat the check at load on a long text. After a fault, the plain path is taken."""
        if not self.plain_reason(len(tokens)):
            verdict = selfcheck.check_length(self.anatomy, self.limits, tokens)
            self.verdict = verdict if verdict.fault else self.verdict

    def plain_reason(self, length: int = 0) -> str | None:
        """Why texts of this length take the plain path, or None if they take the tree."""
        limit = _packable_length(self.network.config)
        if self.verdict.fault is None and limit is not None and length > limit:
            return f"past {limit} tokens, its position encoding depends on the whole batch"
        return self.verdict.fault or self._foreign.fault(length)

    def _guard(self, longest: int) -> None:
        self._foreign.refuse_if_changed()
        if fault := self._foreign.fault(longest):
            raise InputError(f"This reader cannot go on: {fault}. A new one takes the plain path.")

    def reader(
        self,
        *,
        longest: int,
        n_spans: int = 0,
        reserve: int = 0,
        hooks: Sequence[str] = (),
        patching: bool = False,
        frozen: bool = False,
    ) -> Reader:
        """A reader for texts of up to `longest` tokens, which keeps its tree between calls.

        It reads resid_post, and any other `hooks`. Room for `reserve` tokens is set aside at once,
        which saves copying as the tree grows. `patching` suits many edits of the same texts: each
        clean text is computed once, and an edit recomputes nothing below its layer. `frozen`
        promises that the weights stay as they are while it lives, so that it may copy them.
        """
        options: dict[str, Any] = {"n_spans": n_spans, "hooks": hooks}
        self._foreign.refuse_if_changed()
        if self.plain_reason(longest):
            return Plain(self.anatomy, can_cache=lambda: self._can_cache, **options)
        options |= {"reserve": reserve, "patching": patching and self._can_skip, "frozen": frozen}
        guard = partial(self._guard, longest)
        return Tree(self.anatomy, self.limits, longest=longest, guard=guard, **options)

    def read(
        self,
        queries: Sequence[Query],
        *,
        edits: Sequence[Edit] = (),
        n_spans: int = 0,
        hooks: Sequence[str] = (),
    ) -> list[Reading]:
        """Read once, computing what the queries share only once. `edits` apply to all of them."""
        queries = [replace(query, edits=[*query.edits, *edits]) for query in queries]
        texts = [query.text()[0] for query in queries]
        repeated = len({text.tobytes() for text in texts}) <= len(texts) / 2
        return self.reader(
            longest=max(map(len, texts), default=0),
            n_spans=n_spans,
            hooks=hooks,
            patching=repeated and any(query.placed for query in queries),
        ).read(queries)

    def differentiate(
        self,
        texts: Sequence[Ids],
        candidates: Any,
        *,
        hooks: Sequence[str] = (),
        relative: bool = False,
    ) -> gradients.Graph:
        """Score the `candidates` for each text's next token in one pass, which keeps torch's graph.

        They are one list, or one for each text. `relative` normalises among them alone. Gradients
        reach the weights that require them, and the states at the `hooks`. Dropout is off.
        """
        tokens, wanted = list(map(_one_text, texts)), np.atleast_2d(candidates)
        if not (
            tokens and all(map(len, tokens)) and wanted.size and len(wanted) in (1, len(tokens))
        ):
            raise InputError(
                "Give texts of at least one token, and candidates for all or for each."
            )
        wanted, longest = np.resize(wanted, (len(tokens), wanted.shape[1])), max(map(len, tokens))
        self.network.check_length(longest, "A text")
        self.network.check_ids(np.concatenate([*tokens, wanted.ravel()]))
        self._foreign.refuse_if_changed()
        if not (reason := self.plain_reason(longest)):
            taps = {hook: self.anatomy.taps(hook) for hook in hooks}
            return gradients.on_the_tree(self.network, tokens, wanted, taps, relative)
        if hooks:
            raise InputError(f"Gradients at hooks need the token tree, but {reason}.")
        return gradients.one_by_one(self.network, tokens, wanted, relative)

    def interchanges(self, pairs: Iterable[Pair], most: int | None = None) -> Iterator[Interchange]:
        """The pairs in batches of `most`, or else of as many as a pass with gradients has room for.

        A batch holds its states, so let go of it before asking for the next.
        """
        for batch in batched(pairs, self._gradient_rows(), most):
            texts = [text for pair in batch for text in (*pair.real, *pair.other)]
            self.network.check_length(longest := max(map(len, texts)), "A text")
            self._foreign.refuse_if_changed()
            if reason := self.plain_reason(longest):
                raise InputError(f"Circuits need the token tree, but {reason}.")
            yield Interchange(self.anatomy, self.limits, batch, can_skip=self._can_skip)

    def heads_per_key(self) -> list[int]:
        """By layer: how many neighbouring heads share their keys and values."""
        groups: dict[int, int] = {}

        def note(rows: Rows) -> None:
            groups[rows.layer] = len(rows.weights if rows.values is None else rows.values)

        self.reader(longest=1).watch(self._tokens[:1], note)
        return [self.anatomy.heads // count for count in groups.values()]

    def _gradient_rows(self) -> int:
        """A token's part of torch's graph is some forty times its residual stream in float32."""
        free = min(map(free_memory, set(self.network.devices)))
        return min(self.limits.pack_tokens // 4, free // 2 // (40 * 4 * self.sample.resid.numel()))

    def direct_effects(
        self, real: Sequence[Query], other: Sequence[Query], weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How much more `other` has of `weights` (text, candidate) times the log-probabilities,
        (text,); and each part's direct share of that, (text, part). They need not be aligned."""
        self._require_unembedding()
        readings = self.read(
            [replace(x, relative=True) for x in (*real, *other)], hooks=direct.HOOKS
        )
        both = readings[: len(real)], readings[len(real) :]
        before, after = (np.array([x.logprobs.numpy() for x in own], float) for own in both)
        parts = direct.direct_effects(self.anatomy, *both, real[0].candidates, weights)
        return np.vecdot(after - before, weights), parts

    def unembed(self, states: Any, candidates: Sequence[int]) -> np.ndarray:
        """The logit lens: (row, d_model) states of any layer go through the model's final norm and
        head. Gives log-probabilities among the candidates, (row, candidate)."""
        states, width = torch.as_tensor(states).detach(), self.anatomy.width("resid_post")
        if states.shape[1:] != (width,):
            raise InputError(f"The states must be (row, {width}), not {tuple(states.shape)}.")
        self.network.check_ids(tokens := np.array(candidates))
        self._require_unembedding()
        parts = states.split(self.limits.pack_tokens)
        return torch.cat([unembedded(self.network, x, tokens) for x in parts]).double().numpy()

    def generate(
        self,
        prompts: Sequence[Ids],
        *,
        max_tokens: int | Sequence[int],
        temperature: float = 0.0,
        stops: Collection[int] | None = None,
        capture: bool = False,
        hooks: Sequence[str] = (),
        seed: int = 0,
    ) -> list[Written]:
        """Continue each prompt until one of `stops`, by default the model's own, or `max_tokens`.

        Temperature 0 is greedy. With `capture`, every layer's resid_post and `hooks` are kept.
        """
        if np.shape(max_tokens) not in ((), (1,), (len(prompts),)):
            raise InputError("Give one max_tokens, or one for each prompt.")
        texts, limits = list(map(_one_text, prompts)), np.broadcast_to(max_tokens, len(prompts))
        if temperature < 0 or seed < 0 or (limits < 1).any():
            raise InputError("temperature and seed must be at least 0, and max_tokens at least 1.")
        longest = int((limits + list(map(len, texts))).max(initial=1))
        self.network.check_length(longest, "A prompt with its max_tokens")
        ends, found = self.stops if stops is None else stops, {}

        def start(i: int) -> Task[None]:
            luck = np.random.default_rng([seed, i]).random(limits[i])
            query = Query(texts[i], states=capture)
            found[i], _ = yield from write(query, luck, ends, Draw(temperature))

        starts = [partial(start, i) for i in range(len(texts))]
        reader = partial(self.reader, longest=longest, hooks=hooks, frozen=True)
        for _ in pooled(starts, lambda _: reader(), self.writers(longest)):
            pass
        return [found[i] for i in range(len(texts))]

    @cached_property
    def stops(self) -> set[int]:
        """The tokens with which the model ends a text."""
        config = getattr(self.model, "generation_config", None)
        given: list[Any] = [getattr(config, "eos_token_id", None), self.tokenizer.eos_token_id]
        return {int(token) for token in np.hstack(given) if token is not None}

    def writers(self, longest: int, n_spans: int = 0) -> int:
        """How many texts of this length to generate at once. Each adds but one token to a pass."""
        if self.plain_reason(longest):
            return 1
        return max(1, min(self.limits.writers, self._room(n_spans) // longest))

    @cached_property
    def _can_cache(self) -> bool:
        """Whether the plain path can generate with the model's own cache."""
        return _packable_length(self.network.config) is None and selfcheck.cache_is_exact(
            self.anatomy, self._tokens
        )

    def reading_bytes(self, hooks: Sequence[str]) -> int:
        """The size of one token's activations."""
        layers, size = len(self.network.blocks), self.sample.resid.element_size()
        return layers * size * sum(map(self.anatomy.width, {"resid_post", *hooks}))

    def _require_unembedding(self) -> None:
        if not self._can_unembed:
            raise InputError(
                "This model's logits do not follow from its last block's output alone."
            )

    @cached_property
    def _can_unembed(self) -> bool:
        return selfcheck.lens_is_exact(self.anatomy, self._tokens)

    @cached_property
    def _can_skip(self) -> bool:
        """Not if blocks hand each other more than the residual stream."""
        return not selfcheck.check_tree(
            self.anatomy, self.limits, self._tokens, patching=True
        ).fault

    def attention_received(self, ids: Ids) -> np.ndarray:
        """(layer, head, pos): attention summed over queries, for the `attention_layers`."""
        tokens = _one_text(ids)
        return profiles.received(self.reader(longest=len(tokens)), tokens)

    def attention_profile(self, ids: Ids, *, guess: Sequence[int] = (0,)) -> profiles.Profile:
        """The same in every form, beside its null. A right `guess` of the sinks saves a pass."""
        tokens = _one_text(ids)
        return profiles.profile(self.reader(longest=len(tokens)), tokens, guess)

    def logprobs(self, context: str, continuations: Sequence[str]) -> np.ndarray:
        """log P(context + continuation) − log P(context) for each, with no chat template.

        Each text is tokenised whole, so a token may span the boundary.
        """
        if isinstance(continuations, str):
            raise InputError("Give a list of continuations, not one string.")
        texts = self.encode([context, *(context + x for x in continuations)])
        shared = scoring.shared_length(texts)
        if shared == 0:
            raise InputError("The context must have at least one token of its own.")
        # What all texts start with cancels, so it is read but not scored.
        stem, tails = texts[0][:shared], [ids[shared:] for ids in texts]
        reader = self.reader(longest=max(map(len, texts)))
        [scores] = scoring.Continuations(tails).score(reader, [scoring.Stem(stem)])
        return scores[1:] - scores[0]

    def attention_bytes(self, n_spans: int) -> int:
        """The size of one token's `Attention`."""
        return n_spans * sum(part.nbytes for part in self.sample.attention or ())

    def live_tokens(self, n_spans: int = 0, *, patching: bool = False) -> int:
        """How many tokens a tree should hold: where speed levels off, or half the free memory."""
        return min(self.limits.live_tokens, self._room(n_spans, patching=patching))

    def _room(self, n_spans: int, *, patching: bool = False) -> int:
        per_token = self.verdict.bytes_per_token + self.attention_bytes(n_spans)
        if patching:
            per_token += self.sample.resid.nbytes
        # A block's keys and values lie on its own device, so the tightest device sets the limit.
        devices = self.network.devices
        free = min(free_memory(x) * len(devices) // devices.count(x) for x in set(devices))
        return free // 2 // max(per_token, 1)


def _one_text(ids: Ids) -> np.ndarray:
    tokens = np.asarray(ids.cpu() if isinstance(ids, torch.Tensor) else ids)
    if tokens.ndim != 1:
        raise InputError(f"Give the ids of one text, not an array of shape {tokens.shape}.")
    return tokens


def _packable_length(config: Any) -> int | None:
    """The length past which a model reads positions off the batch, unseen by a short check."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    if getattr(config, "attn_temperature_tuning", False):
        return 0  # It scales queries by their index in the packed sequence.
    return None
