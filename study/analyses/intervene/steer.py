"""`steer`: add the direction that encodes a belief."""

from collections.abc import Sequence

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.analyses.probe.probe import best_layer
from beliefprobe.study.common import limits
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.catalogue import OF_BUTTONS

from . import SteerOptions
from .refit import Condition, Conditions, Refit, feeds_logits


class Steer(Refit[SteerOptions]):
    """`toward` is a button, or a probability for each. A dose of 1 is one standard deviation of h
    along that belief. The controls are random directions of the same norm."""

    def prepare(self, run: Run, options: SteerOptions) -> SteerOptions:
        super().prepare(run, options)
        [site] = run.sites([options.site or run.task.answer_site])
        _belief(options.toward, run)
        if not options.doses or not np.isfinite(options.doses).all():
            raise InputError("Give at least one dose, each a finite number.")
        limits.check_count("The number of doses", len(options.doses), 1, limits.DOSES)
        return options.but(site=site, layer=best_layer(run, options.layer))

    def design(self, run: Run, options: SteerOptions) -> Conditions:
        from beliefprobe.experiments.directions import steering_vectors
        from beliefprobe.experiments.expectations import readout
        from beliefprobe.experiments.interventions import steering

        [site], layer = run.sites([str(options.site)]), best_layer(run, options.layer)
        direct = feeds_logits(run, [layer], [site])
        along, belief = _belief(options.toward, run)
        x, seed = run.activations(site, layer), run.seed(options.seed)
        vectors, unit = steering_vectors(run.latents(site), x, along, seed=seed)
        name = f"steering toward {belief} at the {site} token in layer {layer}"
        conditions = [
            Condition(
                f"random direction {i}" if i else name,
                steering(dose * vector, site=site, layer=layer),
                control=i > 0,
                dose=dose,
            )
            for i, vector in enumerate(vectors)
            for dose in sorted(set(options.doses))
        ]
        moves = along @ readout(run.belief, "h", run.history, run.belief.logits(run.history))
        # A memory's h has a column for each answer, and another task's h need not.
        shown = along if run.fitted.memory else moves / max(float(np.linalg.norm(moves)), 1e-300)
        # Only at the answer token is the shifted h the one that the answer is made from.
        known = run.fitted.identified and site == run.task.answer_site
        predicted = unit * float(moves @ shown) if known else None
        return Conditions(conditions, {"predicted": predicted, "last_layer": direct}, shown)


def _belief(toward: str | Sequence[float] | None, run: Run) -> tuple[np.ndarray, str]:
    """The unit vector in h from no belief toward this one, and its name."""
    h = run.known_belief.latent("h", run.history.take([0]), run.task.answer_site)
    letters = list(run.known_belief.columns(h.shape[2]))
    toward = letters[0] if toward is None else toward
    if isinstance(toward, str) and toward.upper() in letters:
        logits, name = np.eye(len(letters))[letters.index(toward.upper())], toward.upper()
        if run.settings.task not in OF_BUTTONS:  # This h need not sum to anything.
            return logits, f"column {name} of h"
    else:
        try:
            belief = np.array(toward.split(",") if isinstance(toward, str) else toward, dtype=float)
        except ValueError:
            belief = np.zeros(0)
        if (
            belief.shape != (len(letters),)
            or not ((belief > 0) & (belief < 1)).all()
            or not np.ptp(belief)
            or abs(belief.sum() - 1) > 0.02
        ):
            raise InputError(
                f"Steer toward one of {', '.join(letters)}, or toward {len(letters)} unequal "
                f"probabilities that sum to 1, separated by commas; not '{toward}'."
            )
        logits, name = np.log(belief), f"({', '.join(f'{p:g}' for p in belief)})"
    logits = logits - logits.mean()
    return logits / np.linalg.norm(logits), name
