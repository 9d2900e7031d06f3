"""A GPT-2 for `watch` whose every weight is set by hand, so that its circuit is known.

    0.0    tells each colour its button. That is the same whatever the colour
    0.1    copies the colour, which MLP 0 passes on
    0.2    flags a red
    1.0    adds up the asked button's colours, all alike, from MLP 0
    1.1    looks at the last line if that is the asked button's red. The colour reaches it only
           through its key, and its attention is saturated both ways
    1.2    looks at the first line if that is the asked button's
    1.3    the decoy: it sums the asked button's evidence, and writes that where nothing reads it

Two huge, constant features make every layer norm all but the identity.
"""

import numpy as np
import tiny
import torch

from beliefprobe.tasks import Game

GAME = Game(min_rounds=5, max_rounds=5)
TRUE = {(0, 1), (0, None), (0, 2), (1, 0), (1, 1), (1, 2)}
DECOY, RECENCY, PRIMACY = (1, 3), (1, 1), (1, 2)
FLAT, LAST, FIRST = 0.6, 1.5, 0.8  # what each of the three writers adds to d for a flip

_WIDTH, _HEAD, _POSITIONS, _HUGE = 64, 16, 64, 1000.0
_FEATURES = "huge small sink one start colour red opening cos sin copy passed flag out unread"
_AT = {name: i for i, name in enumerate(_FEATURES.split())}
_OWN, _PRESSED = 20, 24  # four features each: a token's own button, and a colour's
_TURN = 2 * np.pi / _POSITIONS


def tokenizer():
    words = tiny.tokenizer(template=None)
    words.add_tokens([" red", " green", " nothing"])
    return words


def _vector(**features):
    vector = torch.zeros(_WIDTH)
    for name, value in features.items():
        vector[_AT[name]] = value
    return vector


def _unit(index):
    return torch.eye(_WIDTH)[index]


def _written(vector):
    """With a mean of 0, which a layer norm would otherwise take from all features."""
    return vector - vector.sum() * _vector(sink=1)


def _wire(block, head, scores, values):
    """`scores` are (query, key) pairs of features, and `values` are (read, write) pairs."""
    qkv, start = block.attn.c_attn.weight.data, head * _HEAD
    for i, (query, key) in enumerate(scores, start):
        qkv[:, i], qkv[:, _WIDTH + i] = query * _HEAD**0.5, key
    for i, (read, write) in enumerate(values, start):
        qkv[:, 2 * _WIDTH + i], block.attn.c_proj.weight.data[i] = read, _written(write)


def _back(steps, sharpness):
    """The token so many steps back gets a score that is at least `sharpness` above any other's."""
    size, angle = sharpness / (1 - np.cos(_TURN)), steps * _TURN
    cos, sin = size * np.cos(angle), size * np.sin(angle)
    return [
        (_vector(cos=cos, sin=sin), _vector(cos=1)),
        (_vector(cos=-sin, sin=cos), _vector(sin=1)),
    ]


def model():
    words = tokenizer()
    sizes = {"vocab_size": len(words), "hidden_size": _WIDTH, "n_positions": _POSITIONS}
    built = tiny.model(
        "gpt2", **sizes, scale_attn_by_inverse_layer_idx=False, tie_word_embeddings=False
    )
    for name, weight in built.named_parameters():
        weight.data.fill_(_HUGE * (2 / _WIDTH) ** 0.5 if "ln_" in name and "weight" in name else 0)
    _embed(built.transformer, words)

    (first, second), one = built.transformer.h, _vector(one=1)
    _wire(first, 0, _back(1, 30), [(_unit(_OWN + b), _unit(_PRESSED + b)) for b in range(4)])
    _wire(first, 1, _back(0, 30), [(_vector(red=1), _vector(copy=1))])
    _wire(first, 2, _back(0, 30), [(_vector(red=0.5, colour=0.5), _vector(flag=1))])
    for unit, sign in enumerate((1, -1)):  # gelu(x) − gelu(−x) = x
        first.mlp.c_fc.weight.data[:, unit] = _vector(copy=sign)
        first.mlp.c_proj.weight.data[unit] = _written(_vector(passed=sign))

    same = [(30 * _unit(_OWN + b), _unit(_PRESSED + b)) for b in range(4)]
    summing = [*same, (one, _vector(start=34))]  # Each match gets e⁻⁴ of the start token's weight.
    _wire(second, 0, summing, [(_vector(passed=1), _vector(out=FLAT / 2 * np.e**4))])
    evidence = _vector(
        red=np.log(9) / 2, colour=np.log(0.36) / 2
    )  # log 1.8 for red, log 0.2 for green
    _wire(second, 3, summing, [(evidence, _vector(unread=np.e**4))])
    latest = [*same, *_back(2, 60), (one, _vector(flag=60, start=75 + 60 / (1 - np.cos(_TURN))))]
    _wire(second, 1, latest, [(_vector(colour=1), _vector(out=LAST))])
    opening = [*same, (one, _vector(opening=30, start=45))]
    _wire(second, 2, opening, [(_vector(passed=1), _vector(out=FIRST / 2))])

    [red], [green] = (words.encode(x, add_special_tokens=False) for x in (" red", " green"))
    built.lm_head.weight.data[[red, green]] = torch.stack([_vector(one=12, out=1), _vector(one=12)])
    return built


def _embed(body, words):
    tokens = {"<s>": _vector(start=1), " red": _vector(colour=1, red=1)}
    tokens |= {" green": _vector(colour=1, red=-1)}
    tokens |= {letter: _unit(_OWN + b) for b, letter in enumerate("ABCD")}
    for text, vector in tokens.items():
        [token] = words.encode(text, add_special_tokens=False)
        body.wte.weight.data[token] = _written(vector)
    for at in range(_POSITIONS):
        angle = {"cos": np.cos(at * _TURN), "sin": np.sin(at * _TURN)} if at else {}
        own = _written(_vector(one=1, opening=at == 2, **angle))
        body.wpe.weight.data[at] = own + _vector(huge=_HUGE, small=-_HUGE)


def saved(folder):
    model().save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder
