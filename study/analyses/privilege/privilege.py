"""`privilege`: attention by layer, head and position, in every form that has been recorded."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.experiments.privilege import named_layers
from beliefprobe.study.analysis import Analysis, Pictures
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.common.tables import joined, records
from beliefprobe.study.store.experiment import RESULTS, open_finished
from beliefprobe.study.store.run import Run

from . import PrivilegeOptions
from .forms import in_forms, read_attended, top_heads
from .result import Privileged, shown_length
from .text import describe_forms, describe_privilege
from .texts import text_privilege

_NO_FORMS = "For the sink-free and value-weighted forms, first run `controls --only attention`."


class MeasurePrivilege(Analysis[PrivilegeOptions, Privileged]):
    """In place of a `run`, give `texts`: strings, or the `Path`s of files. They need a `model`."""

    needs, place = (), 78

    def call(self, options: PrivilegeOptions) -> Privileged:
        for_texts = options.model_fields_set - {"run", "texts", "seed"}
        if (options.run is None) == (not options.texts) or (options.run is not None and for_texts):
            raise InputError("Give a run folder alone, or --text FILE with --model MODEL.")
        if options.run is None:
            return text_privilege(options)
        if isinstance(folder := open_finished(options.run), Run):
            return self.ensure(folder, options)
        stored = Privileged.read(folder.results, folder.path / RESULTS)
        if options.seed not in (None, stored.seed):
            raise InputError("This run's privilege was drawn with its own seed; leave out --seed.")
        if not stored.forms:
            raise InputError(f"{folder.path} holds no attention.")
        return Privileged(forms=stored.forms, seed=stored.seed)

    def inputs(self, run: Run, options: PrivilegeOptions) -> dict[str, Any]:
        return {"forms": bool(run.attended.done)}

    def compute(self, run: Run, options: PrivilegeOptions) -> Privileged:
        if not (layers := run.manifest.subject.attention_layers):
            raise InputError(f"{run.path} has no attention weights, so it has no privilege.")
        from beliefprobe import probes

        seed, results, forms = run.seed(options.seed), {}, None
        with progress("Privilege", len(run.sources) * len(layers)) as advance:
            for source in run.sources:
                rows = run.readouts(source)
                attention = (run.attention(source, layer) for layer in counted(layers, advance))
                lengths, games = rows["round"].to_numpy(), rows.game.to_numpy()
                name = "answer" if source == run.task.answer_site else source
                results[name] = named_layers(
                    probes.privilege(attention, lengths, games, seed=seed), layers
                )
        tables = joined("source", results)
        if run.attended.done:
            attended, _ = read_attended(run.attended)
            lengths = run.history.rounds[: attended.tokens.text.nunique()]
            games = np.arange(len(lengths))
            forms, more = in_forms(attended, lengths, games, layers, unit="round", seed=seed)
            tables |= more
        found = {"shares": records(tables["ends"]), "heads": top_heads(tables["ranking"])}
        return Privileged.model_validate(found | {"forms": forms, "seed": seed, "tables": tables})

    def sentences(self, result: Privileged) -> Iterator[str]:
        if result.shares is not None:
            yield describe_privilege(result.shares)
        yield from describe_forms(result.forms) if result.forms else [_NO_FORMS]
        yield from result.precision()

    def figures(self, result: Privileged, folder: Any) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def section(self, result: Privileged | None, folder: Any) -> dict[str, Any]:
        return {
            "length": result and "spans" in result.tables and shown_length(result.tables["spans"])
        }
