from pathlib import Path

import pytest
from command_line import command_names, parse


@pytest.fixture(autouse=True)
def speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks/speed")


def test_every_command_is_timed_with_options_that_it_has():
    import commands

    calls = [*commands.with_model(1), *commands.without_model(1)]
    assert {name for name, _, _ in calls} == command_names()
    for call in calls:
        parse(*commands.words(call))


def test_a_peer_that_got_part_of_the_input_is_scaled_and_checked():
    from timing import OURS, Case, Cost, Way

    checked, times = [], iter([3, 1, 2])
    part = Way(lambda: Cost(5, 70), checked.append, share=0.25)
    case = Case("Path", "input", {OURS: Way(lambda: Cost(next(times), 9)), "peer": part})
    case.run(3)
    assert case.row("model") == "| Path | model | input | 2 (1–3) | 9 | peer **10** (70) |"
    assert checked == [Cost(5, 70)]
