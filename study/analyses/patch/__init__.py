"""In which layers and tokens does the evidence reach the answer?"""

from beliefprobe.study.options import AnalysisOptions, Reloading, Several, Window, flag, free


class PatchOptions(AnalysisOptions, Reloading):
    """Patch layers, sites and rounds from counterfactual games."""

    command = "patch"
    layers: Window = free(None, "Such as 4, 4-8, 4- or 0,4-8.", metavar="4-8", reads=str)
    sites: Several[str] | None = free(
        None, "outcome, decision, answer, prediction or span.  [default: all]", "--site"
    )
    hook: str = free("resid_post", "Or z for single heads, attn_out, or mlp_out.")
    target: str = flag("h", "The latent whose subspace is patched, as for `probe`.")
    pairs: int = flag(100, "At most this many pairs of games.")
    lag: int = flag(3, "Ask from 0 to this many rounds later.")
