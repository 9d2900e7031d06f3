"""A run as users open it: with its ladder, and the figures of its report."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from beliefprobe.study import registry
from beliefprobe.study.common.choosing import one_of
from beliefprobe.study.ladder.claims import ladder
from beliefprobe.study.reports.overview import overview
from beliefprobe.study.reports.sections import sections_of
from beliefprobe.study.store import run as store
from beliefprobe.study.store.experiment import open_finished
from beliefprobe.study.store.stored import Stored
from beliefprobe.study.sweeps.series.result import Series

if TYPE_CHECKING:
    from beliefprobe.study.pages.gallery import Picture


class Run(store.Run):
    """A run folder. A site's rows are in the order of game and round, in every method."""

    def claims(self, target: str = "h") -> pd.DataFrame:
        """The ladder for that latent, a row for each rung."""
        found = ladder(self.require_complete(), target=target)
        rungs = {name: x.summary() for name, x in found.items()}
        return pd.DataFrame.from_dict(rungs, orient="index")

    def analysis(
        self, name: str, *, hook: str = "resid_post", target: str = "h", estimator: Any = None
    ) -> Stored | None:
        """What the command of that name stored. None if nothing, or if a refit outdated it."""
        # Read afresh, as the caller may change the tables.
        if not (found := self.open(self).stored(self.folder_for(name, hook, target, estimator))):
            one_of("analysis", name, [*registry.commands(), "interventions"])
        return found

    def _repr_html_(self) -> str | None:
        if len(self.finished) < self.settings.games:
            return None
        with pd.option_context("display.max_colwidth", None):
            return f"<p>{escape(repr(self))}</p>{self.claims()[['verdict', 'sentence']].to_html()}"


def pictures(run: Any) -> dict[str, "Picture"]:
    """The figures of a folder's report, by name. Each shows in a notebook, and has its `data` and
    its matplotlib `figure`."""
    if isinstance(run, str | Path) and (series := Series.stored_in(Path(run))):
        from beliefprobe.study.sweeps.series import figures

        return figures.pictures(series)
    folder = open_finished(run)
    found = {name: picture for x in sections_of(folder) for name, picture in x.figures.items()}
    first = isinstance(folder, store.Run) and overview(folder)
    return ({"overview": first} if first else {}) | found
