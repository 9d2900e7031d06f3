"""Attention privilege in users' own texts."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.record.experiment import Session, missing
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.models import name_of
from beliefprobe.tasks.reading.sheets import reading

from . import PrivilegeOptions
from .forms import in_forms, read_attended
from .result import Privileged

PARTS = 8  # of equal length, into which a text is cut
MIN_TOKENS, MAX_BYTES, MAX_TEXTS = 2 * PARTS, 1_000_000, 1000
_TRIED = 3  # texts, on which the precision is chosen


def text_privilege(options: PrivilegeOptions) -> Privileged:
    if options.model is None:
        raise InputError("Texts need a model: give it with --model.")
    from beliefprobe.experiments.privilege import attend
    from beliefprobe.hooks.loading.rounding import reworded

    texts = options.texts
    given = [texts] if isinstance(texts, str | Path) else list(texts)
    if len(given) > MAX_TEXTS:
        raise InputError(f"Give at most {MAX_TEXTS:,} texts, not {len(given):,}.")
    contents = [_read(text) if isinstance(text, Path) else text for text in given]
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in contents]
    if len(set(hashes)) < len(hashes):
        raise InputError("A text is given twice, which would make the intervals too narrow.")
    session = Session(options, "text", {"texts": hashes}, reworded(*contents[:_TRIED]))
    engine, tokens = session.engine, []
    if not engine.attention_layers:
        raise InputError(f"{name_of(options.model)} gives no attention weights.")
    for number, (source, content) in enumerate(zip(given, contents, strict=True), 1):
        name = str(source) if isinstance(source, Path) else f"Text {number}"
        tokens.append(ids := np.array(engine.encode([content])[0]))
        engine.network.check_length(len(ids), name, "Shorten it.")
        if len(ids) < MIN_TOKENS:
            raise InputError(f"{name} has {len(ids)} tokens; it needs {MIN_TOKENS}.")
    with session.writing() as stored:
        for i in missing(work := stored.stage("texts"), len(tokens), "Texts"):
            parts = 1 + np.arange(len(tokens[i])) * PARTS // len(tokens[i])
            member = np.eye(PARTS + 1, dtype=bool)[parts]
            attended = attend(engine, [(tokens[i], member)])
            work.write(i, {"tokens": attended.tokens}, attended.spans)
        return session.finish(stored, partial(_analyse, seed=options.seed or 0))


def _analyse(stored: Experiment, seed: int) -> Privileged:
    attended, texts = read_attended(stored.stage("texts"))
    layers, lengths = stored.manifest.subject.attention_layers, np.full(len(texts), PARTS)
    found, tables = in_forms(
        attended, lengths, texts, layers, unit="eighth", headline="path", seed=seed
    )
    return Privileged.model_validate(
        {"run": str(stored.path), "forms": found, "seed": seed, "tables": tables}
    )


def _read(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"There is no text file at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it"):
        return path.read_text(encoding="utf-8-sig")
