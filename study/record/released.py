"""Folders of the formats that hold only a sample of their model's weights, and no config.

The sample misses a small edit, so more is asked before anything is added to such a folder.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from beliefprobe.study.store.identity import Loaded
from beliefprobe.study.store.models import modified_since
from beliefprobe.study.store.run import Run

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine

CONTRADICTED = "the model does not give the stored activations again"
_TOLERANCE = 5e-3  # of an activation's length; far above float32's rounding in any model


def is_exact(run: Run) -> bool:
    """Whether its activations can tell a changed model from rounding."""
    return run.manifest.subject.dtype == "float32" and bool(run.finished)


def contradicts(run: Run, engine: "Engine") -> bool:
    """Whether such a run stored other activations than the model gives, in its longest game."""
    if run.manifest.subject.identity or not is_exact(run):
        return False
    from beliefprobe.hooks import Query

    rows, layer = run.readouts("answer"), run.manifest.layers[-1]
    row = rows["round"].idxmax()
    tokens = run.tokens("answer", rows.game[row], rows["round"][row])
    [reading] = engine.read([Query(np.array(tokens))])
    ours, stored = reading.resid[layer].float().cpu().numpy(), run.activations("answer", layer)[row]
    return bool(np.linalg.norm(ours - stored) > _TOLERANCE * np.linalg.norm(stored))


def refuse_if_changed(manifest: Path, stored: Loaded, model: str, revision: str | None) -> None:
    """Go by the hub's commit, or by the dates of a model folder's files."""
    moved_on = stored.revision and revision and stored.revision != revision
    if moved_on or modified_since(model, manifest):
        raise FileExistsError(
            f"{manifest.parent} was made by an earlier version, which kept too little of its model "
            f"to tell whether {model} is still the same, and that has been written to since. Its "
            "results can still be read and analysed. Choose another folder with --out."
        )
