"""A folder's report has a section for each analysis that the registry knows."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from beliefprobe.study.analysis import Reported, analyses_of, results_of
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.run import Run


@dataclass(frozen=True)
class Section:
    command: Reported[Any, Any]
    folder: Run | Experiment
    result: Any  # None if the analysis has not been run
    name: str  # of its template

    @property
    def template(self) -> str:
        """NAME.html.jinja beside the command's class, or else its sentences and figures."""
        own = Path(inspect.getfile(type(self.command))).with_name(f"{self.name}.html.jinja")
        return str(own) if own.is_file() else "reports/section.html.jinja"

    @property
    def sentences(self) -> Iterator[str]:
        if self.result:
            yield from self.command.sentences(self.result)

    @property
    def more(self) -> dict[str, Any]:
        return self.command.section(self.result, self.folder)

    @cached_property
    def figures(self) -> dict[str, Picture]:
        return self.command.figures(self.result, self.folder) if self.result else {}


def sections_of(folder: Run | Experiment) -> list[Section]:
    if isinstance(folder, Run):
        return [Section(x, folder, x.read(folder), x.Result.folder) for x in analyses_of(folder)]
    command, result = results_of(folder)
    return [Section(command, folder, result, folder.settings.experiment)]
