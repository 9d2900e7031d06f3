"""`erase`: remove h from some layers."""

from beliefprobe.study.analyses.probe.probe import best_layer
from beliefprobe.study.common.text import listed
from beliefprobe.study.store.run import Run

from . import EraseOptions
from .refit import Condition, Conditions, Refit, feeds_logits


class Erase(Refit[EraseOptions]):
    """By default, from h's best layer onward."""

    def prepare(self, run: Run, options: EraseOptions) -> EraseOptions:
        super().prepare(run, options)
        layers, stored = options.layers, run.manifest.layers
        if layers is None:
            layers = stored[stored.index(best_layer(run, None)) :]
        return options.but(sites=run.sites(options.sites), layers=run.window(layers))

    def design(self, run: Run, options: EraseOptions) -> Conditions:
        from beliefprobe.experiments.directions import erasers_of
        from beliefprobe.experiments.interventions import erasure

        sites, layers = run.sites(options.sites), run.window(options.layers)
        facts = {"last_layer": feeds_logits(run, layers, sites)}
        latents = [run.latents(site) for site in sites]
        own, random = erasers_of(latents, run.activations, layers, seed=run.seed(options.seed))
        at = (
            "at every site"
            if len(sites) == len(run.task.sites)
            else f"at the {' and '.join(sites)} token"
        )
        conditions = [
            Condition(f"erasing h {at} in {listed('layer', layers)}", erasure(own)),
            Condition("erasing random subspaces of equal rank", erasure(random), control=True),
        ]
        return Conditions(conditions, facts)
