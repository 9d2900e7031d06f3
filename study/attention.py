"""`privilege`: summarise a stored run's attention, beside its null."""

from pathlib import Path
from typing import Any

from beliefprobe.study.folder import SOURCES, Analysis, Run
from beliefprobe.study.progress import counted, progress
from beliefprobe.study.tables import joined, records


def privilege(run: str | Path | Run, *, seed: int | None = None) -> dict[str, Any]:
    """Attention privilege by layer, head and round, beside its uniform null."""
    run = Run.open(run).require_complete()
    if not (layers := run.manifest.subject.attention_layers):
        raise ValueError(f"{run.settings.model} gave no attention weights, so it has no privilege.")
    from beliefprobe import probes

    seed, results = run.seed(seed), {}
    with progress("Privilege", len(SOURCES) * len(layers)) as advance:
        for source in SOURCES:
            rows = run.readouts(source)
            attention = (run.attention(source, layer) for layer in counted(layers, advance))
            lengths, games = rows["round"].to_numpy(), rows.game.to_numpy()
            results[source] = vars(probes.privilege(attention, lengths, games, seed=seed))
    tables = joined("source", results)
    tables["heads"]["layer"] = tables["heads"].layer.map(dict(enumerate(layers)))
    summary = {"shares": records(tables["ends"]), "seed": seed}
    run.store("privilege", Analysis(summary, tables))
    return summary
