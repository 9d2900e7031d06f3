"""The one way in which tests call the command line. No other test knows its parser."""

import io
import json
import runpy
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch


class Done(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def command(*words):
    """`beliefprobe WORDS...`, in this process. An error that it does not handle is raised."""
    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    arguments = patch.object(sys, "argv", ["beliefprobe", *map(str, words)])
    with arguments, redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            runpy.run_module("beliefprobe.study", run_name="__main__")
        except SystemExit as ending:
            exit_code = ending.code or 0
    return Done(exit_code, stdout.getvalue(), stderr.getvalue())


def text_of(*words):
    """What a command prints. It must succeed."""
    done = command(*words)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def json_of(*words):
    """What a command prints with --json. It must succeed."""
    return json.loads(text_of(*words, "--json"))


def command_names():
    return set(_parsers())


def parse(name, *words):
    """Raise if the command does not take these words. Nothing is run."""
    _parsers()[name].make_context(name, list(words))


def _parsers():
    from typer.main import get_command

    from beliefprobe.study.cli import app

    return get_command(app).commands
