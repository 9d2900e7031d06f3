"""Items, lists, and the texts that are made of them."""

import numpy as np
import pandas as pd
import pytest
import tiny

from beliefprobe.errors import InputError
from beliefprobe.tasks.anchoring.designs import Wording, calibrate
from beliefprobe.tasks.anchoring.lists import load_lists
from beliefprobe.tasks.items import STIMULI, Item, load_items
from beliefprobe.tasks.motion import read_estimates

CLEAN = (
    'question,unit,low_anchor,high_anchor,truth\n"Depth, at most",feet,0.5,2000,\nAge,,3,90,35\n'
)


def written(tmp_path, text, name="items.csv"):
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    return path


def test_the_built_in_items_have_backgrounds_without_numbers():
    items = load_items()
    assert len(items) >= 20
    assert all(item.background and not any(map(str.isdigit, item.background)) for item in items)


def test_the_published_file_loads_as_it_is_and_gives_our_anchors(outside_data):
    def anchors(items):
        return [(item.low_anchor, item.high_anchor) for item in items]

    assert anchors(load_items(outside_data / "anchoring_1995.csv")) == anchors(load_items()[:15])
    ours, theirs = (
        pd.read_csv(STIMULI / "items.csv"),
        pd.read_csv(outside_data / "anchoring_1995.csv"),
    )
    assert ours.anchoring_index.dropna().tolist() == theirs.anchoring_index.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffMy items\n\nQuestion;UNIT;Low anchor;High Anchor;truth;note\r\n"
         "Depth, at most;feet;0,5;2000;;x\r\n;;;;;\r\nAge;;3;90;35;\r\n"),
        ("a.tsv", "truth\thigh_anchor\tlow_anchor\tquestion\tunit\n"
         "\t2,000\t.5\tDepth, at most\tfeet\n35\t90\t3\t Age \t\n"),
        ("a.csv", CLEAN.replace("2000", '"2,000"')),
        ("a.csv", CLEAN.replace("2000", "2 000").replace(" ", "\xa0")),
        ("a.TOML", '[[items]]\nquestion="Depth, at most"\nunit="feet"\nlow_anchor=0.5\n'
         'high_anchor="2 thousand"\n'
         '[[items]]\nquestion="Age"\nlow_anchor=3\nhigh_anchor=90\ntruth=35'),
    ],
)  # fmt: skip
def test_a_file_as_people_save_it_gives_the_same_items(tmp_path, name, text):
    assert load_items(written(tmp_path, text, name)) == load_items(written(tmp_path, CLEAN))


def test_a_point_is_a_decimal_point_where_commas_separate_the_cells(tmp_path):
    (path := tmp_path / "items.csv").write_text(CLEAN.replace("2000", "1.609"))
    assert load_items(path)[0].high_anchor == 1.609


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",3,", ",few,"), "row 3: low_anchor: 'few' is not a number"),
        (CLEAN.replace(",3,", ",3-4,"), "row 3: low_anchor: '3-4' is not a number"),
        (CLEAN.replace(",3,", ",,"), "row 3: low_anchor: Field required"),
        (CLEAN.replace(",3,", ",90,"), "row 3: low_anchor must be below high_anchor"),
        (CLEAN.replace("Age", ""), "row 3: question: Field required"),
        (CLEAN + "Total,,3.5,2090,35", "row 4: .* summary row"),
        (CLEAN + "age,,1,2,", "row 4: its question repeats that of row 3"),
        (CLEAN.replace("2000", "2,000"), "line 2, saw 6. Put a cell .* in quotes"),
        (CLEAN.replace("feet", "USD millions"), "row 2: .* with its scale first"),
        (CLEAN.replace("high_anchor", "high"), "no column 'high_anchor'"),
        (CLEAN.replace("truth", "Unit"), "the column 'unit' is repeated"),
        (
            "question;low_anchor;high_anchor\nAge;1;2.000",
            "row 2: high_anchor: .* thousands or decimals",
        ),
        ("question\tlow_anchor\thigh_anchor\nAge\t1\t8.848", "row 2: .* thousands or decimals"),
        ("question|low_anchor|high_anchor\nAge|0,5|2,125", "row 2: .* thousands or decimals"),
        ("question;low_anchor;high_anchor\nAge;1;$45.500", "row 2: .* thousands or decimals"),
        (CLEAN.replace("truth", "truth,note").replace("90,35", "9,000"), "row 3 has fewer cells"),
        ("Title\n" + CLEAN.replace("truth", "truth,note") + "\nQ,,0,5,20", "row 6 .* '0,5'"),
        (CLEAN.replace("feet,0.5,2000", "millions,1,2 million"), "row 2: both high_anchor and"),
        (CLEAN.splitlines()[0], "the table has no rows"),
        ("", "no header line"),
    ],
)
def test_a_malformed_file_is_refused_with_its_row_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"items.csv.*{message}"):
        load_items(written(tmp_path, text))


def test_a_malformed_toml_file_names_the_item(tmp_path):
    good = '[[items]]\nquestion="A"\nlow_anchor=1\nhigh_anchor=2\n'
    for text, message in {
        good + good.replace("low_anchor", "low"): "item 2: .*low: no such key",
        good.replace("=1", "=nan"): "item 1: low_anchor: .*finite",
        good.replace("items", "item"): r"\[\[items\]\]",
        good + "=": "line 5",
    }.items():
        with pytest.raises(InputError, match=message):
            load_items(written(tmp_path, text, "items.toml"))


def test_a_unit_of_millions_is_multiplied_out():
    given = {"question": "Q", "unit": "millions of people", "low_anchor": 0.2, "high_anchor": 4.1}
    assert load_items([given]) == [
        Item(question="Q", unit="people", low_anchor=2e5, high_anchor=4.1e6)
    ]


@pytest.mark.parametrize(
    "scale",
    ["in millions", "(Million people)", "how many thousand", "hundreds of", "in bn", "($m)",
     "in 000s", "('000)", "x1,000", "in lakhs", "USD mil", "× 10^6"],
)  # fmt: skip
def test_a_scale_that_is_not_multiplied_out_is_refused(scale):
    given = {"question": "Sales", "low_anchor": 10, "high_anchor": 90}
    for change in (
        {"question": f"Sales {scale}"},
        {"question": f"Sales {scale}", "unit": "millions of cars"},
        {"unit": f"cars {scale}"},
    ):
        with pytest.raises(InputError, match=r"item 1: .*scale"):
            load_items([given | change])


@pytest.mark.parametrize(
    "question",
    ["Cities of over a million people", "Deaths per thousand", "The number of millionaires",
     "Runners in the 10,000 m", "Wars in the 2000s", "The length of the Hundred Years' War"],
)  # fmt: skip
def test_a_large_number_in_a_question_is_no_scale(question):
    [item] = load_items([{"question": question, "low_anchor": 1, "high_anchor": 2}])
    assert (item.question, item.high_anchor) == (question, 2)


def test_grouped_decimal_commas_and_parquet_give_the_same_numbers(tmp_path):
    text = "question;low_anchor;high_anchor;truth\nA;2;1 234,5;1,5 thousand"
    row = {"question": "A", "low_anchor": 2, "high_anchor": 1234.5, "truth": 1500.0}
    pd.DataFrame([row]).to_parquet(path := tmp_path / "items.parquet")
    assert load_items(written(tmp_path, text)) == load_items(path) == [Item(**row)]


def test_a_short_row_is_read_if_it_has_one_meaning(tmp_path):
    text = "question,low_anchor,high_anchor,truth,background\nA,20,500\nB,3,90,35\nC,20,45,500,"
    found = [(x.high_anchor, x.truth) for x in load_items(written(tmp_path, text))]
    assert found == [(500, None), (90, 35), (45, 500)]


def test_a_short_row_of_motion_estimates_is_refused(tmp_path):
    header = "run_id,trial_index,motion_direction,motion_coherence,prior_mean,estimate_deg\n"
    path = written(tmp_path, f"{header}1,1,215,0.06,225,220\n1,2,235,0.12,225,\n\n")
    assert read_estimates(path)["1"].response.count() == 1
    with pytest.raises(InputError, match="row 3 has fewer cells"):
        read_estimates(written(tmp_path, f"{header}1,1,215,0.06,225,220\n1,2,235,225,230\n"))


@pytest.mark.parametrize("comparison", [False, True])
def test_only_the_anchors_place_differs_between_positions(comparison):
    plan = tiny.plan(comparison=comparison, sentences=8, wording=Wording.load_from("standard"))
    stimuli, others = plan.stimuli(0, 0), set()
    for condition in plan.conditions(0)[:8]:
        text = stimuli.text(condition, "2,500")
        sentences = [text.turn[a:b] for a, b in zip(text.starts, text.starts[1:], strict=False)]
        assert text.turn[slice(*text.number)] == "2,500"
        assert ("more or less" in text.turn) == comparison
        assert "2,500" in sentences.pop(condition.position - 1)
        others.add((*sentences, len(text.turn), text.turn[text.starts[-1] :]))
    assert len(others) == 1
    turns = {
        plan.stimuli(*x).text(plan.middle, "1").turn[-200:-90] for x in [(0, 0), (0, 1), (1, 0)]
    }
    assert len(turns) == 3  # The fillers rotate.
    assert not any(map(str.isdigit, stimuli.text(plan.middle, None).turn))


def test_a_wording_file_replaces_only_what_it_names(tmp_path):
    wording = Wording.load_from(written(tmp_path, 'reply = "It is"', "w.toml"))
    assert wording == Wording.load_from("standard").model_copy(update={"reply": "It is"})
    for text, message in {
        'anchor = "No number."': r"must contain \$number or \$amount, once",
        'fillers = ["Room 101."]': "holds a number",
        'reply = "In millions, it is"': "reply has a scale",
        'replay = "x"': "no such key",
    }.items():
        with pytest.raises(InputError, match=message):
            Wording.load_from(written(tmp_path, text, "w.toml"))


def test_calibration_finds_the_percentiles_among_anchors_of_one_length():
    answers = np.arange(100, 200)
    assert calibrate(answers, answers, [3] * 100) in [
        (a, b) for a in (114, 115) for b in (184, 185)
    ]
    answers = np.arange(40, 140)
    assert calibrate(answers, answers, [len(str(x)) for x in answers]) in [(54, 99), (55, 99)]
    assert calibrate([16] * 30, [5, 12, 15, 16, 17, 20], [1, 2, 2, 2, 2, 2]) == (15, 17)
    assert calibrate([1, 10], [1, 10], [1, 2]) is None


def test_a_no_break_space_in_a_file_of_lists_is_a_space(tmp_path):
    text = 'question="Which\xa0one?"\n[[lists]]\nitems=["New\xa0York", "Rome"]'
    [listed] = load_lists(written(tmp_path, text, "l.toml"))
    assert listed.turn([0, 1]) == "- New York\n- Rome\nWhich one?"


def test_lists_share_what_stands_above_them(tmp_path):
    text = 'question="Q?"\n[[lists]]\nitems=["a", 7]\n[[lists]]\nitems=["x", "y", "z"]\n'
    text += 'answers=["Yes", "No"]\nsupports=["No", "", "Yes"]'
    one, other = load_lists(written(tmp_path, text, "l.toml"))
    assert one.turn([1, 0]) == "- 7\n- a\nQ?"
    assert one.support.tolist() == [[1, 0], [0, 1]]
    assert other.support.tolist() == [[0, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"items": ["a"]}, "at least 2"),
        ({"items": ["a", "a"]}, "all different"),
        ({"items": ["1", "1.5"]}, "cannot be told"),
        ({"items": ["a", "b"], "supports": ["a"]}, "one entry for each"),
        ({"items": ["a", "b"], "supports": ["a", "c"]}, "'c', which is not an answer"),
    ],
)
def test_a_malformed_list_is_refused(fields, message):
    with pytest.raises(InputError, match=f"list 1: .*{message}"):
        load_lists([{"question": "Q"} | fields])
