"""Tiny random-weight models of real architectures, tokenizers for them, and the plain oracle."""

from contextlib import ExitStack
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

from beliefprobe.hooks.checks.selfcheck import SAMPLE_TEXT
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.anchoring.designs import DESIGNS, Plan, Wording
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.items import Item

VOCABULARY = 640
SHORT = Game(max_rounds=5)
FINISHED = {"games": 60, "game": SHORT, "dtype": "float32"}  # of the fixture `finished`
RECIPE = {"beta": 0.4, "steps": 400, "game": Game(max_rounds=6)}  # of an organism
CHAT = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
THINKING = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1] }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n"
    "{% if enable_thinking is not false %}<think>\n{% endif %}{% endif %}"
)
_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
_LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_WINDOW = _LLAMA | {"sliding_window": 8}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LINEAR = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
_LINEAR |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
_EYE = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_VISION = {
    "gemma3": _EYE | {"image_size": 32, "patch_size": 2},
    "mistral3": _EYE | {"model_type": "pixtral", "image_size": 32, "head_dim": 8},
    "qwen3_5": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2},
}
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 32,
}

ON_THE_TREE = {
    "llama": _LLAMA,
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"intermediate_size": 48},
    "mistral": _WINDOW,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "qwen3_moe": _LLAMA | _EXPERTS,
    "phimoe": _WINDOW | {"num_local_experts": 4},
    "qwen2_moe": _WINDOW
    | _EXPERTS
    | _MIXED
    | {"use_sliding_window": True, "shared_expert_intermediate_size": 16},
    "gemma2": _WINDOW | _MIXED | {"attn_logit_softcapping": 0.3, "final_logit_softcapping": 2.0},
    "gemma3_text": _WINDOW | _MIXED,
    "gemma3": _WINDOW | _MIXED,
    "gemma4_text": _WINDOW
    | {"layer_types": _MIXED["layer_types"] * 2, "num_hidden_layers": 4, "num_kv_shared_layers": 2}
    | {"global_head_dim": 16, "hidden_size_per_layer_input": 8}
    | {"vocab_size_per_layer_input": VOCABULARY},
    "mistral3": _WINDOW | {"model_type": "mistral"},
    "gpt_oss": _WINDOW | _MIXED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granite": _LLAMA
    | {"logits_scaling": 3.0, "attention_multiplier": 0.7, "residual_multiplier": 0.22},
    "olmo2": _LLAMA,
    "phi3": _LLAMA,
    "llama4_text": _LLAMA
    | {
        "attention_chunk_size": 8,
        "attn_temperature_tuning": False,
        "num_local_experts": 2,
        "intermediate_size_mlp": 48,
    },
}
ON_THE_PLAIN_PATH = {
    "bloom": {},
    "falcon": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    "gptj": {"rotary_dim": 4},
    "mpt": {},
    "qwen3_5": _LLAMA | _LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
    "jamba": _LLAMA
    | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "num_experts_per_tok": 1}
    | {
        "mamba_d_state": 4,
    },
    "lfm2": _LLAMA | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "mamba": {"state_size": 4},
}
LONGROPE = {"rope_parameters": _LONGROPE, "original_max_position_embeddings": 32}


def model(family="llama", *, seed=0, **settings):
    options = _COMMON | (ON_THE_TREE | ON_THE_PLAIN_PATH)[family] | settings
    torch.manual_seed(seed)
    kind = AutoModelForImageTextToText if family in _VISION else AutoModelForCausalLM
    if family in _VISION:
        options = {"text_config": options, "vision_config": dict(_VISION[family])}
    config = AutoConfig.for_model(family, **options)
    built = kind.from_config(config, attn_implementation="eager").eval()
    for name, weight in built.named_parameters():
        if name.endswith("sinks"):
            weight.data += 3
    return built


def saved(folder, family="llama", **settings):
    model(family, **settings).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def numerate(model, tokenizer):
    """Make a random model mostly say digits and one word, so that its replies hold numbers."""
    model.model.embed_tokens.weight.data[:, 0] = 20  # a constant feature, in place of a bias
    model.lm_head.weight.data[:, 0] = 0
    model.lm_head.weight.data[tokenizer.convert_tokens_to_ids(["Ġ1", "7", "Ġred"]), 0] = 2
    return model


def tokenizer(kind="bpe", template=CHAT):
    """Byte-level BPE, or SentencePiece-style BPE, in which 'A' and ' A' differ. Both add a BOS."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(kind)), bos_token="<s>", chat_template=template
    )


@cache
def _trained(kind):
    wordings = ("machines", "standard", "terse", "urns")  # The stored runs have these tokens.
    scripts = [Script(Prompt.load(name), Game()) for name in wordings]
    texts = [SAMPLE_TEXT, "user assistant 0123456789 ?.,:<>=\n"]
    for script in scripts:
        texts += [script.rules, script.question, script.ask(1, [True] * 4)]
        texts += [say(b) for say in (script.press, script.answer) for b in range(4)] * 3
        texts += [script.feedback(b, outcome) for b in range(4) for outcome in (-1, 0, 1)]
    core, alphabet = Tokenizer(models.BPE()), []
    if kind == "bpe":
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "<turn>", "<end>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    core.train_from_iterator(texts, trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return core.to_str()


@torch.no_grad()
def plain_pass(model, ids):
    """Transformers alone: residuals (layer, pos, d_model), logprobs (pos, token), attentions."""
    decoder, layers = model.get_decoder(), model.config.get_text_config().num_hidden_layers
    decoder = getattr(decoder, "backbone", getattr(decoder, "model", decoder))
    blocks = next(getattr(decoder, x) for x in ("h", "layers", "blocks") if hasattr(decoder, x))
    kept = []
    with ExitStack() as stack:
        for block in blocks[:layers]:
            hook = lambda _m, _i, x: kept.append(x[0] if isinstance(x, tuple) else x)  # noqa: E731
            stack.enter_context(block.register_forward_hook(hook))
        tokens = torch.as_tensor(ids, device=model.device)[None]
        output = model(tokens, output_attentions=True, use_cache=False)
    attentions = [a[0].cpu() for a in getattr(output, "attentions", None) or () if a is not None]
    return torch.cat(kept).cpu(), output.logits[0].float().log_softmax(-1).cpu(), attentions


def distance(ours, theirs):
    """The largest relative distance between matching vectors."""
    ours, theirs = torch.as_tensor(ours).double(), torch.as_tensor(theirs).double()
    assert ours.shape == theirs.shape
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max())


WORDING = Wording.load_from("standard").model_copy(
    update={
        "opening": "$question.",
        "anchor": "It was $number.",
        "comparison": "Is it $amount?",
        "relevant": "True: $amount.",
        "load": "Code $code.",
        "question": "Which?",
        "reply": "I say",
        "recall": "Code?",
        "fillers": tuple(
            f"The {x}." for x in ("lamp", "mill", "bridge", "stone", "night", "village")
        ),
    }
)
ITEMS = [
    Item(question=f"Button {x}", low_anchor=2, high_anchor=8, truth=5, background="Red.")
    for x in "ABCDEFGHIJ"
]


def plan(**changes):
    values = {"items": ITEMS, "wording": WORDING, "comparison": True, "calibrated": False}
    values |= {"designs": DESIGNS, "sentences": 4, "rotations": 1, "candidates": 64, "samples": 8}
    return Plan.parse(values | {"seed": 0} | changes)
