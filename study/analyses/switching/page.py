"""The page of `switching`, whose parts a run's report also shows."""

from collections.abc import Mapping
from pathlib import Path

from beliefprobe.study.common.record import only
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.pages.rendering import write_page
from beliefprobe.study.store.naming import by_public_name, in_public

from . import figures
from .result import Switcher, Switchers


def write_switching(
    path: Path, outputs: Outputs, result: Switchers, each: Mapping[str, Switchers]
) -> None:
    each = by_public_name(each)
    values = {
        "result": result,
        "reasons": [in_public(reason, name) for name, reason in result.not_fitted.items()],
        "subjects": [(name, only(x.subjects), pictures(x)) for name, x in each.items()],
        "overview": overview(by_public_name(result.subjects)),
    }
    write_page(path, "analyses/switching/page", outputs, values)


def overview(subjects: Mapping[str, Switcher]) -> Picture:
    return Picture(figures.comparison, subjects)


def pictures(one: Switchers) -> dict[str, Picture]:
    found = {"states": Picture(figures.posterior, one.tables["states"], only(one.subjects))}
    if "layers" in one.tables:
        found["state_probes"] = Picture(figures.probes, one.tables)
    return found
