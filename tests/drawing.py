"""Figures take most of a report's time, so they are blank unless a test asks for them."""

from contextlib import contextmanager
from functools import cached_property
from unittest.mock import patch

from beliefprobe.study.pages.figures import Chart
from beliefprobe.study.pages.gallery import Picture

_BUILD, _RENDER = Picture.figure.func, Picture.drawn
_BLANK = Chart(1)
_BLANK.grid(1, 1)[0].curve([0, 1], [0, 1])


@contextmanager
def drawing(*names, rendered=True):
    """Make the figures whose names start with one of `names`, or by default all of them.

    Unless `rendered`, they are built with their data, but their files are stand-ins. Use this
    around a block, or as a test's decorator.
    """
    made = set()

    def wanted(picture):
        matching = {name for name in names or [""] if picture.name.startswith(name)}
        made.update(matching)
        return bool(matching)

    with _only(wanted, rendered):
        yield
    assert made == set(names or [""]), "A figure that the test asks for was never made."


def blank_figures():
    return _only(lambda picture: False, rendered=False)


def _only(wanted, rendered):
    def build(picture):
        return _BUILD(picture) if wanted(picture) else _BLANK

    def render(picture, kind, **options):
        if picture.figure is _BLANK or not rendered:
            return f"{picture.name}.{kind}".encode()
        return _RENDER(picture, kind, **options)

    figure = cached_property(build)
    figure.__set_name__(Picture, "figure")
    return patch.multiple(Picture, figure=figure, drawn=render)
