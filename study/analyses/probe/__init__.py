"""Where in a stored run's layers each latent can be read, beside its controls."""

from typing import Any

from beliefprobe.study.options import AnalysisOptions, Several, Solving, flag, free


class ProbeOptions(AnalysisOptions, Solving):
    """Probe every layer for the latents, beside the baselines."""

    command = "probe"
    sites: Several[str] | None = free(
        None, "decision, outcome, answer or prediction.  [default: all]", "--site"
    )
    targets: Several[str] | None = free(
        None, "Any latent of the task, such as logp or leak=0.5.  [default: h, p, map]", "--target"
    )
    own_targets: dict[Any, Any] | None = flag(None, None)
    estimator: Any = flag(None, None)
    hook: str = free("resid_post", "resid_post; or attn_out, mlp_out or z, if the run stored them.")
    save: Any = free(None, "Save each best layer's probe there.", metavar="FOLDER")
