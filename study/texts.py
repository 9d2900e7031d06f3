"""Attention privilege in users' own texts."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.study import forms
from beliefprobe.study.jobs import Job
from beliefprobe.study.models import name_of
from beliefprobe.study.page import report
from beliefprobe.study.progress import counted, progress
from beliefprobe.study.records import Experiment, Settings
from beliefprobe.study.storage import locked
from beliefprobe.tasks.sheets import reading

PARTS = 8  # of equal length, into which a text is cut
MIN_TOKENS, MAX_BYTES = 2 * PARTS, 1_000_000


def text_privilege(
    texts: Sequence[str | Path],
    *,
    model: Any = None,
    out: str | Path | None = None,
    seed: int,
    **loading: Any,
) -> dict[str, Any]:
    if model is None:
        raise ValueError("Texts need a model: give it with --model.")
    from beliefprobe.experiments.attention import attend

    given = [texts] if isinstance(texts, str | Path) else list(texts)
    contents = [_read(text) if isinstance(text, Path) else text for text in given]
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in contents]
    if len(set(hashes)) < len(hashes):
        raise ValueError("A text is given twice, which would make the intervals too narrow.")
    settings = Settings(experiment="text", model=name_of(model), plan={"texts": hashes})
    job = Job(model, out, settings, chat=False, **loading)
    if todo := job.missing("texts", len(contents)):
        engine, tokens = job.engine, {}
        if not engine.attention_layers:
            raise ValueError(f"{settings.model} gives no attention weights.")
        for i in todo:
            name = str(given[i]) if isinstance(given[i], Path) else f"Text {i + 1}"
            tokens[i] = np.array(engine.tokenizer.encode(contents[i], verbose=False))
            engine.network.check_length(len(tokens[i]), name, "Shorten it.")
            if len(tokens[i]) < MIN_TOKENS:
                raise ValueError(f"{name} has {len(tokens[i])} tokens; it needs {MIN_TOKENS}.")
        stage = job.begin().stage("texts")
        with locked(job.folder), progress("Texts", len(todo)) as advance:
            for i in counted(todo, advance):
                parts = 1 + np.arange(len(tokens[i])) * PARTS // len(tokens[i])
                member = np.eye(PARTS + 1, dtype=bool)[parts]
                forms.write_attended(stage, i, attend(engine, [(tokens[i], member)]))

    stored = Experiment.open(job.folder)
    attended, groups = forms.read_attended(stored.stage("texts"))
    layers = stored.manifest.subject.attention_layers
    found, tables = forms.summarise(
        attended,
        np.full(len(groups), PARTS),
        groups,
        layers,
        unit="eighth",
        headline="path",
        seed=seed,
    )
    summary = {"run": str(stored.path), "forms": found, "seed": seed}
    stored.store(summary, tables)
    return summary | report(stored)


def _read(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"There is no text file at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it"):
        return path.read_text(encoding="utf-8-sig")
