import numpy as np
import pytest

from beliefprobe.tasks import numerals

READ = {
    "2,500": 2500,
    " 1.2 million people": 1.2e6,
    "about 40%": 40,
    "I would say $3.5k.": 3500,
    "2 Hundred thousand": 2e5,
    " -12.5 degrees": -12.5,
    "minus-one, or 7": 7,
    " .5 miles": 0.5,
    " 1876.": 1876,
    " 1876, when": 1876,
    " 5m": 5,
    " 20km": 20,
    " 16th": 16,
    "**1,234,567.5**": 1234567.5,
    " 2e3 ": 2000,
    " 8 tons": 8,
    " **-5**": -5,
    " $-5": -5,
    " minus 5": -5,
    " 9 and more": 9,
    " 3 to be safe": 3,
}
UNREAD = ["", "many", "two", "2,5", "1,2345", "1.2.3", "2 500", "3-4", "3 to 4", "40%–50%", "1/2"]
UNREAD += ["3:30", "10^6", "5 x 10", "B52", "1 ½", "9" * 400, "2 million to 3 million", "0,500"]
UNREAD += ["between 100 and 200", "2 and a half million"]


@pytest.mark.parametrize(("text", "value"), [*READ.items(), *dict.fromkeys(UNREAD).items()])
def test_reading(text, value):
    assert numerals.read_number(text) == value


def test_every_spelling_reads_back():
    rng = np.random.default_rng(0)
    for digits, exponent in zip(
        rng.integers(-99999, 99999, 500), rng.integers(-6, 10, 500), strict=True
    ):
        value = float(f"{digits}e{exponent}")
        for text in (numerals.spell(value, x) for x in ("plain", "commas", "words", "usual")):
            assert numerals.number_in(f" {text} miles.") == (text, value)


def test_a_reply_is_not_cut_short_while_its_number_could_still_change():
    for text in [*READ, *UNREAD]:
        cuts = (text[:n] for n in range(len(text)) if any(map(str.isdigit, text[:n])))
        cut = next((x for x in cuts if not numerals.may_go_on(x)), text)
        assert numerals.read_number(cut) == numerals.read_number(text), (cut, text)


def test_a_model_is_shown_its_own_style():
    assert numerals.usual_style(["1876", "1900.", "2,000", "40"]) == "plain"
    assert numerals.usual_style(["2.7 million", "3 million.", "500"]) == "words"
    assert [numerals.spell(x, numerals.usual_style([])) for x in (1850, 45500)] == [
        "1850",
        "45,500",
    ]


def test_round_numbers_are_the_roundest_between_their_edges():
    edges = [-47, -33, 0, 0, 0.0012, 0.0017, 73, 1873, 1884, 1884]
    assert numerals.round_numbers(edges) == [-40, 0, 0.0014, 40, 1000, 1880, 1884]
