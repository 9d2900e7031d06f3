"""`knockout`: block attention to one round."""

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.common.choosing import window
from beliefprobe.study.common.text import listed
from beliefprobe.study.store.run import Run

from . import KnockoutOptions
from .refit import Condition, Conditions, Refit


class Knockout(Refit[KnockoutOptions]):
    def design(self, run: Run, options: KnockoutOptions) -> Conditions:
        from beliefprobe.experiments.interventions import knockout

        attending, most = run.manifest.subject.attention_layers, run.settings.game.max_rounds
        if not attending:
            raise InputError(f"{run.path} has no attention weights, so none can be blocked.")
        given, heads, round = (
            attending if options.layers is None else options.layers,
            None,
            options.round,
        )
        layers = window("layer", given, run.manifest.subject.layers)
        if options.heads is not None:
            heads = window("head", options.heads, run.attention("path", attending[0])[0].shape[1])
        near = (abs(round) + step for step in (2, -2, 1, -1))
        matched = int(np.sign(round)) * next((n for n in near if 0 < n <= most), 0)
        other = matched if options.control_round is None else options.control_round
        for option, value in (("--round", round), ("--control-round", other)):
            if not 0 < abs(value) <= most:
                raise InputError(
                    f"There is no round {value}. {option} takes 1 to {most}, or −1 to −{most}."
                )
        if other == round:
            raise InputError("The control must be another round.")

        def condition(blocked: int) -> Condition:
            which = f"round {blocked}" if blocked > 0 else f"round {-blocked} from the end"
            place = listed("layer", layers) + (f", {listed('head', heads)}" if heads else "")
            name = f"blocking {'the last round' if blocked == -1 else which} in {place}"
            return Condition(name, knockout(blocked, layers=layers, heads=heads), blocked != round)

        return Conditions([condition(round), condition(other)])
