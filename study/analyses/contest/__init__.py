"""Which of two latents does a layer hold, and which does the answer use?"""

from beliefprobe.study.options import AnalysisOptions, Reloading, Several, flag


class ContestOptions(AnalysisOptions, Reloading):
    """Tell two latents apart, in the layers and by patches."""

    command = "contest"
    latents: Several[str] = flag(
        ..., "Give two, as for `probe --target`.", "--latent", reads=list[str]
    )
    layer: int | None = flag(None, "The layer to judge.  [default: where both explain most]")
    patch: bool = flag(True, "Also ask which the answer uses, which needs the model.")
    pairs: int = flag(60, "At most this many pairs of games.")
