"""The pages of `fit`, `switching` and `recover`, whose parts a run's report also shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beliefprobe.study import fit_figures, switching_figures
from beliefprobe.study.gallery import Picture
from beliefprobe.study.rendering import write_page
from beliefprobe.study.sentences import Summary
from beliefprobe.study.space import cognitive_space, comparable
from beliefprobe.study.tables import Tables
from beliefprobe.tasks import Game


def write_fits(path: Path, result: Summary, games: Mapping[str, Game]) -> dict[str, Any]:
    fits, left_out = result["agents"], result.get("not_fitted", {})
    sections = [
        {"name": name, "fit": fit, "game": games[name], "images": fit_images(fit)}
        for name, fit in fits.items()
    ]
    return write_page(
        path, "fits", sections=sections, left_out=left_out, spaces=spaces_of(fits, games)
    )


def write_switching(path: Path, result: Summary, tables: Mapping[str, Tables]) -> dict[str, Any]:
    sections = [switching_section(name, x, tables[name]) for name, x in result["subjects"].items()]
    overview = Picture(switching_figures.comparison, result["subjects"])
    return write_page(path, "switchers", result=result, sections=sections, overview=overview)


def write_recovery(path: Path, result: Summary) -> dict[str, Any]:
    return write_page(path, "recovery", result=result, image=Picture(fit_figures.recovery, result))


def switching_section(name: str, subject: Summary, tables: Tables) -> dict[str, Any]:
    return {
        "name": name,
        "subject": subject,
        "posterior": Picture(switching_figures.posterior, tables["states"], subject),
        "probes": "layers" in tables and Picture(switching_figures.probes, tables),
    }


def fit_images(fit: Summary) -> dict[str, Picture]:
    """A run's fit may hold the cognitive model alone."""
    kinds = {"behaviour": fit_figures.behaviour}
    if fit.get("success_by_rounds"):
        kinds["success"] = fit_figures.success_and_losses
    if "rivals" in fit:
        kinds["game"] = fit_figures.one_game
        kinds["rivals"] = fit_figures.rivals_and_profile
        kinds["predictive"] = fit_figures.predictive
    return {name: Picture(draw, fit) for name, draw in kinds.items()}


def spaces_of(fits: Mapping[str, Summary], games: Mapping[str, Game]) -> list[dict[str, Any]]:
    """One cognitive space for each game that was played."""
    spaces = []
    for game in dict.fromkeys(games.values()):
        own = {name: fit for name, fit in fits.items() if games[name] == game}
        spaces.append(
            {
                "game": game,
                "comparable": comparable(game),
                "unplaced": [name for name, fit in own.items() if not fit["identified"]],
                "image": Picture(cognitive_space, own, game),
            }
        )
    return spaces
