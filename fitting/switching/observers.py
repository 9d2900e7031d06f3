"""Switching in motion estimates, with the check that keeps mere noise from passing for it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.fitting.switching.angles import Angles, LooseAngles
from beliefprobe.fitting.switching.chain import Chain
from beliefprobe.fitting.switching.comparison import Switching, untested
from beliefprobe.fitting.switching.search import held_out, search
from beliefprobe.fitting.switching.strategies import Mixture, Trials, WeightedMean
from beliefprobe.stats import stream

RIVAL = "a blend with guesses, and noise by coherence"


@one_thread()
def switching_in_estimates(
    rows: pd.DataFrame, *, seed: int = 0
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary; and each trial's session, run, number and posterior of the `evidence` state.

    With one κ, the blend loses to any mixture of a narrow and a broad state. So the two meet once
    more, when both have `LooseAngles`.
    """
    found, rng = Switching.of(angle_trials(rows), seed=seed), stream(seed, "switching checks")
    loose = replace(found.trials, emission=LooseAngles(*_radians(rows), rows.coherence.to_numpy()))
    mixture, blend = fits = [search(model(loose), rng) for model in (Mixture, WeightedMean)]
    if len(found.training):
        gain = found.gain(*(held_out(x.without(found.training), found.training) for x in fits))
    else:
        value = (mixture.log_likelihood - blend.log_likelihood) / found.responses.sum()
        gain = untested(float(value), reliable=mixture.bic() < blend.bic())
    skipped = int((rows.groupby(["session", "run"]).trial.diff() - 1).sum())
    summary = found.summary(None if gain["reliable"] else "single strategy")
    summary |= {"data": "estimates", "rival": {"name": RIVAL, **gain}, "skipped": skipped}
    return summary, rows[["session", "run", "trial"]].assign(evidence=found.posterior)


def angle_trials(rows: pd.DataFrame) -> Trials:
    """From one subject's table, as `read_estimates` gives it."""
    stimulus, response = _radians(rows)
    return Trials(
        Chain(rows.groupby(["session", "run"], sort=False).ngroup().to_numpy()),
        Angles(stimulus, response),
        {"coherence": rows.coherence.to_numpy(), "distance": np.abs(stimulus)},
        responded=np.isfinite(response),
        even_start=True,
    )


def _radians(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return np.radians(rows.stimulus.to_numpy()), np.radians(rows.response.to_numpy())
