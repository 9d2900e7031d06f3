"""The pages of `fit` and `recover`, whose parts a run's report also shows."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from beliefprobe.study import fit_figures
from beliefprobe.study.pages.figures import Chart
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.pages.rendering import write_page
from beliefprobe.study.space import comparable, placed, space_picture
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.study.store.naming import by_public_name, in_public
from beliefprobe.tasks import Game

from .figures import recovery
from .result import Fits, Recovery


def write_fits(path: Path, outputs: Outputs, result: Fits, games: Mapping[str, Game]) -> None:
    fits, games = by_public_name(result.agents), by_public_name(games)
    values = {
        "agents": [(name, fit, games[name], pictures(fit)) for name, fit in fits.items()],
        "left_out": [(in_public(x.reason, name), x) for name, x in result.not_fitted.items()],
        "spaces": spaces_of(fits, games),
    }
    write_page(path, "analyses/fit/page", outputs, values)


def write_recovery(path: Path, outputs: Outputs, result: Recovery, sentences: list[str]) -> None:
    values = {"result": result, "sentences": sentences, "image": Picture(recovery, result)}
    write_page(path, "analyses/fit/recover", outputs, values)


def pictures(fit: Fitted) -> dict[str, Picture]:
    kinds: dict[str, Callable[[Fitted], Chart]] = {"behaviour": fit_figures.behaviour}
    if fit.memories:
        kinds["memories"] = fit_figures.memories
    if fit.success_by_rounds:
        kinds["success"] = fit_figures.success_and_losses
    if fit.rivals:
        kinds["game"] = fit_figures.one_game
        kinds["rivals"] = fit_figures.rivals_and_profile
    found = {name: Picture(draw, fit) for name, draw in kinds.items()}
    if fit.predictive:
        found["predictive"] = Picture(fit_figures.predictive, fit, fit.predictive)
    return found


def spaces_of(fits: Mapping[str, Fitted], games: Mapping[str, Game]) -> list[dict[str, Any]]:
    """One cognitive space for each game that was played, and not only watched."""
    spaces, fits = [], {name: fit for name, fit in fits.items() if fit.kappa_s}
    for game in dict.fromkeys(games[name] for name in fits):
        own = {name: fit for name, fit in fits.items() if games[name] == game}
        spaces.append(
            {
                "game": game,
                "comparable": comparable(game),
                "unplaced": [name for name, fit in own.items() if not placed(fit)],
                "image": space_picture(own, game),
            }
        )
    return spaces
