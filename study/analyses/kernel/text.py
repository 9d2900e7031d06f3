"""The kernels in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.text import estimate, percent

from .result import Encoding, Kernels, Shape

_CODES = {
    "last observation": "holds little but the last observation",
    "separate rounds": "keeps the rounds that it holds apart",
    "counts": "adds the rounds up with equal weights, as counts would",
    "accumulator": "holds one accumulator, which weighs the rounds by their order",
    "undetermined": "has no code that these games can name",
}
_UNATTENDED = {
    True: ": too few answers attend to two rounds or more",
    False: ", as this run recorded no attention",
    None: "",
}


def describe_kernels(result: Kernels) -> Iterator[str]:
    if behavioural := result.behavioural:
        flip = "Turning a GREEN into a RED moves its button's logit"
        if not result.memory:
            flip = (
                "Changing one symbol moves the log-odds, in the direction that it first suggests,"
            )
        yield f"{flip} by {estimate(behavioural.mean)} on average.{_shape(behavioural)}"
    else:
        yield "There is no behavioural kernel: too few outcomes were flipped, or none."
    if encoded := result.encoded:
        yield f"Layer {result.layer} {_code(encoded)}"
    else:
        yield "No round has enough varied games for an encoded kernel."
    if attended := result.attentional:
        yield f"Attention is not influence, and has a kernel of its own.{_shape(attended)}"
    else:
        yield f"There is no attentional kernel{_UNATTENDED[result.attention]}."


def _code(encoded: Encoding) -> str:
    share = f"the evidence explains {percent(encoded.variance)} of its variance"
    if encoded.code == "nothing":
        return f"shows no clear kernel: {share}."
    return (
        f"{_CODES[encoded.code]}; {share}. The rank-one share is {estimate(encoded.rank_one)}, and "
        f"the alignment of neighbouring rounds {estimate(encoded.alignment)}.{_shape(encoded)}"
    )


def _shape(kernel: Shape) -> str:
    if kernel.misfit is None:
        return ""
    miss = f"misses the intervals by {kernel.misfit:.0%}"
    if kernel.leak is None:
        return f" No single leak describes it: the closest {miss}."
    return f" The closest leak is {estimate(kernel.leak)}, and {miss}."
