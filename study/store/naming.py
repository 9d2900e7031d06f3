"""What runs are called: in a command's JSON, and in a report, which shows no local path."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from beliefprobe.study.store.run import Run


def run_names(runs: Sequence[Run], taken: Sequence[str] = ()) -> list[str]:
    """Each run goes by its model's name, or by its folder if something else has that name too."""
    models = [run.settings.model for run in runs]
    return [
        model if [*taken, *models].count(model) == 1 else str(run.path)
        for run, model in zip(runs, models, strict=True)
    ]


def public_name(name: str) -> str:
    """A path that can hold a user's name is cut to its last part. A hub name stays whole."""
    path = PureWindowsPath(name)  # It reads the paths of every system.
    local = path.root or path.parts[:1] in (("~",), ("..",))
    return (path.name or name) if local else name


def public_names(names: Sequence[str]) -> list[str]:
    """Those that come out alike are numbered."""
    public = list(map(public_name, names))
    return [
        name if public.count(name) == 1 else f"{name} ({public[: i + 1].count(name)})"
        for i, name in enumerate(public)
    ]


def short_names(names: Sequence[str]) -> list[str]:
    """Public, and also without their folders or owners if that leaves them distinct."""
    short = [PurePosixPath(public_name(name)).name or name for name in names]
    return short if len(set(short)) == len(names) else public_names(names)


def short_name(run: Run) -> str:
    """On a page: the one that the page has given it, or else its model's."""
    return run.name or short_names([run.settings.model])[0]


def in_public(message: str, name: str) -> str:
    """With the public form of that name."""
    return message.replace(name, public_name(name))


def by_public_name(named: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(public_names(list(named)), named.values(), strict=True))
