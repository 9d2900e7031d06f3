import time

import numpy as np
import pytest

from beliefprobe.tasks import read_number
from beliefprobe.tasks.numbers import spelling
from beliefprobe.tasks.numbers.number_words import SCALES
from beliefprobe.tasks.numbers.numerals import GOES_ON

# The ways to write each value, with | between them.
READ = {
    2500: r"2,500| 2500.|2\,500|$2{,}500$|2'500|2’500|2_500|2.5k|2.5K|25 hundred|2.5e3|2,500 m"
    r"|\(2{,}500\)|\boxed{2500}|$2500\,\text{ft}$|2500ft|2500ish|2,500'|~2500|approx.2500|US$2,500"
    "|2\u202f500|2\xa0500|２５００|About 2,500 metres (8,202 ft).|2500 km²|2500 m^2|<b>2500</b>",
    2.7e6: "2.7 million|2.7  million|**2.7** million|2.7-million|2.7 M people|2.7M|2.7 MILLION"
    r"|2.7million|2.7 mn|$2.7m|2.7m people|27 lakh|27,00,000|2.7 \times 10^6|2.7×10⁶|2.7*10^6"
    r"|$2.7 \cdot 10^{6}$|2.7E+6|2.7 x 10<sup>6</sup>|2.7 million, as of 2020|2,700 thousand"
    r"|$2.7\text{ million}$|27 Hundred thousand|I would say $2.7 million.|2.7 million m",
    3e9: "3 000 000 000|## 3 bn|3 bn|3B|3BN|$3b|3 billions|3 thousand million",
    1e6: "10⁶|10^6|$10^{6}$|$$10^{6}$$",
    0.001: "10⁻³|10^-3|1e-3|.001|0.001",
    -5: " -5 degrees|−5 °C| **-5**|$-5|-$5|minus 5|Answer: -5|(-5)",
    45: "45 years old|a 45-year-old|about 45%|45 per cent|45 percent|45 per thousand|45th|45mm"
    r"|45 per 100,000|45\%|45 to be safe|45 m tall|45 m/s|45 wombats|45 millimetres|x = 45|+45"
    "|I'm not sure, maybe 45?|45 - just a guess|just over 45|45\n\nThat is all"
    "|45 years. Born in 1980",
    1876: " 1876, when|In 1876.|March 1876|c. 1876|1876 AD|1876 (I think)",
    3.142: "3.142",
}
UNREAD = {
    "no digits": "|many|two|minus-one, or 7",
    "marks": "2,5|1,2345|1.2.3|2 500|35, 000|0,500|45.500|1,000'000|007|5,ooo|2ooo|...5|about.5",
    "ranges": "3-4|3 to 4|40%–50%|10‑15|10~15|10—15|between 100 and 200|2 million to 3 million"
    "|10 miles to 15|10 or maybe 15|10, 15|3 to four|two or 3|10 ± 2|10 (or 15)|1875 or in 1876",
    "bounds": "more than 100|<100|100+|100 or more|9 and more|at least 5|not 100|over 100|5 plus"
    "|20 something|a few 100|100 max|upwards of 100|3 and change|5 miles at most",
    "parts": r"1/2|1 ½|½|2 and a half million|\frac{1}{2}|\sqrt{2}|half of 10|3 fourths"
    "|2 point five",
    "compounds": "5'10\"|5 ft 10|5 feet 10 inches|2 million 500 thousand|2 hours and 30 minutes",
    "sums": "5 x 10|2^10|5 + 3|5 squared|8848¹|2 million thousand|1e400|" + "9" * 400,
    "scales": "2.5 mil|2.5 mill|2.7m|330 m|300 K|5MM|5 grand|2 milion|2 Millionen|2 millones|2 mll"
    "|3 thosand|3 milliard|in millions: 45|45 (million)|45 (M)|45 people, in thousands|5 (000s)",
    "times": "3:30|5 pm|5pm|5 o'clock|March 5|5 March|5th of May|2020-01-05|1870s|19th century"
    "|300 BC|300 B.C.|In 2020 it was 2.7 million|1. It is 40",
    "signs": "- 5|Answer-5|5 below zero|5 degrees below zero|5-|±5",
    "scripts": "5万|5 万|3 млн|минус 5|2 मिलियन|5‰",
    "names": "B52|COVID-19|4x4|3D|'76|Question 1: no idea",
}


@pytest.mark.parametrize("value", READ)
def test_what_is_understood_is_read(value):
    texts = READ[value].split("|")
    assert {text: read_number(text) for text in texts} == dict.fromkeys(texts, value)


@pytest.mark.parametrize("kind", UNREAD)
def test_what_is_in_doubt_is_not_read(kind):
    texts = UNREAD[kind].split("|")
    assert {text: read_number(text) for text in texts} == dict.fromkeys(texts)


def test_the_unit_that_was_asked_for_settles_a_letter():
    assert read_number("330 m", unit="metres") == read_number("330M", unit="m") == 330
    assert read_number("300K", unit="kelvin") == 300
    assert read_number("2M", unit="miles") == 2e6


def values(count):
    rng = np.random.default_rng(0)
    pairs = zip(rng.integers(-99999, 99999, count), rng.integers(-6, 10, count), strict=True)
    return [float(f"{digits}e{exponent}") for digits, exponent in pairs]


def test_every_spelling_reads_back_in_any_dress():
    dresses = ["{}", " {} miles.", "About **{}**, I think", r"\boxed{{{}}}", "Answer: {}\n"]
    for i, value in enumerate(values(500)):
        for style in ("plain", "commas", "words", "usual"):
            assert read_number(dresses[i % 5].format(spelling.spell(value, style))) == value


def test_two_numbers_are_never_read_as_one_of_them():
    rng = np.random.default_rng(1)
    marks = [*"-‐‑‒–—―~〜/\\:;+*&|=>\t\n", " to ", " bis ", " ft ", "**", "}{", " or about "]
    for a, b in rng.integers(11, 99, (20, 2)):
        for mark in marks:
            assert read_number(f"{a}{mark}{b}") is read_number(f"{a} {mark} {b}") is None, mark


def test_a_mistyped_scale_is_never_dropped():
    rng = np.random.default_rng(2)
    for word, scale in list(SCALES.items()) * 200:
        at, letter = rng.integers(len(word)), chr(rng.integers(97, 123))
        typo = word[:at] + letter * rng.integers(2) + word[at + rng.integers(2) :]
        text = f"2.7{' ' * rng.integers(3)}{rng.choice([typo, typo.upper(), typo.title()])}"
        assert read_number(text) in (None, *(float(f"{2.7 * x:.0f}") for x in SCALES.values()))
        assert typo != word or read_number(text) == round(2.7 * scale)


def test_any_text_gives_a_finite_number_or_none():
    rng = np.random.default_rng(3)
    pieces = [*"0159.,'-−$^²⁻⁺ ekmMKıİſ(){}*\\٣\n", "10", "mıllıon", "thouſand", " x ", "bn"]
    for _ in range(5000):
        value = read_number("".join(rng.choice(pieces, rng.integers(1, 7))))
        assert value is None or np.isfinite(value)


@pytest.mark.parametrize(
    "piece", ["1", "1,", "1,00", " ", "$", "\\$", "<a", "(1 a", "m", "-", "il"]
)
def test_a_long_text_takes_no_quadratic_time(piece):
    start = time.process_time()
    for text in (piece * 20_000 + " 5", "5 " + piece * 20_000, "5 m" + piece * 20_000):
        read_number(text)
    assert time.process_time() - start < 3  # Quadratic time would be minutes.


def test_only_a_token_that_leaves_the_number_alone_ends_it():
    ends = [" miles", " people", " The", "\n", ".\n", "%", ")", "<|im_end|>", "</s>", "[EOS]"]
    goes_on = ["0", " 000", ",", ".", " ", "k", "g", " m", " mil", " milion", " la", " quad", " to"]
    goes_on += ["'", "{", "\\", " \\", "**", "⁶", "\ufffd", " \ufffd", "~", "‑", " half", " ("]
    assert [x for x in ends if GOES_ON.match(x)] == []
    assert [x for x in goes_on if not GOES_ON.match(x)] == []


def test_a_model_is_shown_its_own_style():
    assert spelling.usual_style(["1876,", "1900.", "2,000", "40"]) == "plain"
    assert spelling.usual_style(["2.7 million", "3M.", "500", "8848m"]) == "words"
    assert [spelling.spell(x, spelling.usual_style([])) for x in (1850, 45500)] == [
        "1850",
        "45,500",
    ]


def test_round_numbers_are_the_roundest_between_their_edges():
    edges = [-47, -33, 0, 0, 0.0012, 0.0017, 73, 1873, 1884, 1884]
    assert spelling.round_numbers(edges) == [-40, 0, 0.0014, 40, 1000, 1880, 1884]
