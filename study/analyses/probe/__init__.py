"""Where in a stored run's layers each latent can be read, beside its controls."""

from typing import Any

from beliefprobe.study.options import AnalysisOptions, Several, Solving, flag, free


class ProbeOptions(AnalysisOptions, Solving):
    """Probe every layer for the latents, beside the baselines."""

    command = "probe"
    sites: Several[str] | None = free(
        None, "decision, outcome or answer.  [default: all]", "--site"
    )
    targets: Several[str] = free(
        ["h", "p", "map"], "h, p, logp, pbar, dh, policy, entropy or map.", "--target"
    )
    own_targets: dict[Any, Any] | None = flag(None, None)
    hook: str = free("resid_post", "resid_post; or attn_out, mlp_out or z, if the run stored them.")
    save: Any = free(None, "Save each best layer's probe there.", metavar="FOLDER")
