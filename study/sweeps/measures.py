"""The headline figures of any finished folder, a row for each."""

from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.study.analysis import analyses_of, results_of
from beliefprobe.study.common.record import exact
from beliefprobe.study.ladder.claims import ladder
from beliefprobe.study.store.experiment import Experiment, open_finished

COLUMNS = ["measure", "value", "low", "high", "verdict"]


def measures(path: Path) -> list[dict[str, Any]]:
    verdicts = {}
    if isinstance(folder := open_finished(path), Experiment):
        command, result = results_of(folder)
        found = command.measures(result, folder)
    else:
        share = len(folder.manifest.layers) / folder.manifest.subject.layers
        found = {"games": exact(folder.settings.games), "stored_share_of_layers": exact(share)}
        if folder.stored("fit"):
            for name, claim in ladder(folder).items():
                found[name], verdicts[name] = claim.estimate, claim.verdict
            for analysis in analyses_of(folder):
                if result := analysis.read(folder):
                    found |= analysis.measures(result, folder)
    return [
        dict(zip(COLUMNS, [name, *(x or exact(np.nan)), verdicts.get(name)], strict=True))
        for name, x in found.items()
    ]
