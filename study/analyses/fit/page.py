"""The pages of `fit`, `switching` and `recover`, whose parts a run's report also shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beliefprobe.study import fit_figures, switching_figures
from beliefprobe.study.gallery import Picture
from beliefprobe.study.naming import by_public_name, public_name
from beliefprobe.study.outputs import Outputs
from beliefprobe.study.rendering import write_page
from beliefprobe.study.sentences import Summary
from beliefprobe.study.space import cognitive_space, comparable
from beliefprobe.study.tables import Tables
from beliefprobe.tasks import Game


def write_fits(
    path: Path, outputs: Outputs, result: Summary, games: Mapping[str, Game]
) -> dict[str, Any]:
    fits, games = by_public_name(result["agents"]), by_public_name(games)
    sections = [
        {"name": name, "fit": fit, "game": games[name], "images": fit_images(fit)}
        for name, fit in fits.items()
    ]
    left_out = {
        name: metrics | {"reason": _public_reason(metrics["reason"], name)}
        for name, metrics in result.get("not_fitted", {}).items()
    }
    spaces = spaces_of(fits, games)
    return write_page(path, "fits", outputs, sections=sections, left_out=left_out, spaces=spaces)


def write_switching(
    path: Path, outputs: Outputs, result: Summary, tables: Mapping[str, Tables]
) -> dict[str, Any]:
    subjects, tables = by_public_name(result["subjects"]), by_public_name(tables)
    reasons = {name: _public_reason(x, name) for name, x in result["not_fitted"].items()}
    return write_page(
        path,
        "switchers",
        outputs,
        result=result | {"subjects": subjects, "not_fitted": reasons},
        sections=[switching_section(name, x, tables[name]) for name, x in subjects.items()],
        overview=Picture(switching_figures.comparison, subjects),
    )


def write_recovery(path: Path, outputs: Outputs, result: Summary) -> dict[str, Any]:
    image = Picture(fit_figures.recovery, result)
    return write_page(path, "recovery", outputs, result=result, image=image)


def _public_reason(reason: str, name: str) -> str:
    return reason.replace(name, public_name(name))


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
