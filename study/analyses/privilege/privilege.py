"""`privilege`: where attention goes, beside its null: in a stored run, or in any texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study import forms
from beliefprobe.study.folder import SOURCES, Run
from beliefprobe.study.progress import counted, progress
from beliefprobe.study.records import Experiment, is_experiment
from beliefprobe.study.tables import Analysis, joined, records


def privilege(
    run: str | Path | Run | Experiment | None = None,
    *,
    texts: Sequence[str | Path] = (),
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Attention privilege by layer, head and position, in every form that has been recorded.

    In place of a `run`, give `texts`: strings, or the `Path`s of files. They need a `model` and
    take `out`, `tokenizer`, `device`, `dtype` and `trust_remote_code`, as `play` does.
    """
    if (run is None) == (not texts) or (run is not None and options):
        raise InputError("Give a run folder alone, or --text FILE with --model MODEL.")
    if run is None:
        from beliefprobe.study.texts import text_privilege

        return text_privilege(texts, seed=seed or 0, **options)
    if not is_experiment(run):
        return _of_games(Run.open(run).require_complete(), seed)  # type: ignore[arg-type]
    experiment = Experiment.open(run).require_sound()  # type: ignore[arg-type]
    if seed not in (None, experiment.results.summary["seed"]):
        raise InputError("This run's privilege was drawn with its own seed; leave out --seed.")
    if not (found := experiment.results.summary.get("forms")):
        raise InputError(f"{experiment.path} holds no attention.")
    return {"forms": found, "seed": experiment.results.summary["seed"]}


def _of_games(run: Run, seed: int | None) -> dict[str, Any]:
    if not (layers := run.manifest.subject.attention_layers):
        raise InputError(f"{run.path} has no attention weights, so it has no privilege.")
    from beliefprobe import probes

    seed, results = run.seed(seed), {}
    with progress("Privilege", len(SOURCES) * len(layers)) as advance:
        for source in SOURCES:
            rows = run.readouts(source)
            attention = (run.attention(source, layer) for layer in counted(layers, advance))
            lengths, games = rows["round"].to_numpy(), rows.game.to_numpy()
            results[source] = vars(probes.privilege(attention, lengths, games, seed=seed))
    tables = forms.named_layers(joined("source", results), layers)
    ranking = tables["ranking"]
    summary: dict[str, Any] = {
        "shares": records(tables["ends"]),
        "heads": records(ranking[ranking["rank"] <= forms.TOP_HEADS]),
        "forms": None,
        "seed": seed,
    }
    if (stage := forms.of_games(run)).done:
        attended, _ = forms.read_attended(stage)
        lengths = run.history.rounds[: attended.tokens.text.nunique()]
        summary["forms"], more = forms.summarise(
            attended, lengths, np.arange(len(lengths)), layers, unit="round", seed=seed
        )
        tables |= more
    run.store("privilege", Analysis(summary, tables))
    return summary
