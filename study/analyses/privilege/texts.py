"""Attention privilege in users' own texts."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study import forms
from beliefprobe.study.jobs import Job, missing
from beliefprobe.study.models import name_of
from beliefprobe.study.records import Experiment, Settings
from beliefprobe.study.tables import Analysis
from beliefprobe.tasks.reading.sheets import reading

PARTS = 8  # of equal length, into which a text is cut
MIN_TOKENS, MAX_BYTES, MAX_TEXTS = 2 * PARTS, 1_000_000, 1000
_TRIED = 3  # texts, on which the precision is chosen


def text_privilege(
    texts: Sequence[str | Path],
    *,
    model: Any = None,
    out: str | Path | None = None,
    seed: int,
    **loading: Any,
) -> dict[str, Any]:
    if model is None:
        raise InputError("Texts need a model: give it with --model.")
    from beliefprobe.experiments.privilege import attend
    from beliefprobe.hooks.loading.rounding import reworded

    given = [texts] if isinstance(texts, str | Path) else list(texts)
    if len(given) > MAX_TEXTS:
        raise InputError(f"Give at most {MAX_TEXTS:,} texts, not {len(given):,}.")
    contents = [_read(text) if isinstance(text, Path) else text for text in given]
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in contents]
    if len(set(hashes)) < len(hashes):
        raise InputError("A text is given twice, which would make the intervals too narrow.")
    settings = Settings(experiment="text", model=name_of(model), plan={"texts": hashes})
    job = Job(model, out, settings, reworded(*contents[:_TRIED]), chat=False, **loading)
    engine, tokens = job.engine, []
    if not engine.attention_layers:
        raise InputError(f"{settings.model} gives no attention weights.")
    for number, (source, content) in enumerate(zip(given, contents, strict=True), 1):
        name = str(source) if isinstance(source, Path) else f"Text {number}"
        tokens.append(ids := np.array(engine.encode([content])[0]))
        engine.network.check_length(len(ids), name, "Shorten it.")
        if len(ids) < MIN_TOKENS:
            raise InputError(f"{name} has {len(ids)} tokens; it needs {MIN_TOKENS}.")
    with job.writing() as stored:
        for i in missing(stage := stored.stage("texts"), len(tokens), "Texts"):
            parts = 1 + np.arange(len(tokens[i])) * PARTS // len(tokens[i])
            member = np.eye(PARTS + 1, dtype=bool)[parts]
            forms.write_attended(stage, i, attend(engine, [(tokens[i], member)]))
        return job.finish(stored, partial(_analyse, seed=seed))


def _analyse(stored: Experiment, seed: int) -> Analysis:
    attended, texts = forms.read_attended(stored.stage("texts"))
    layers, lengths = stored.manifest.subject.attention_layers, np.full(len(texts), PARTS)
    found, tables = forms.summarise(
        attended, lengths, texts, layers, unit="eighth", headline="path", seed=seed
    )
    return Analysis({"run": str(stored.path), "forms": found, "seed": seed}, tables)


def _read(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"There is no text file at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it"):
        return path.read_text(encoding="utf-8-sig")
