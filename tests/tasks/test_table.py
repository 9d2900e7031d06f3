import numpy as np
import pytest
from numpy.testing import assert_allclose

from beliefprobe.errors import InputError
from beliefprobe.tasks import Agent, Game, from_table, read_games, simulate, to_table

GAME = Game()
CLEAN = """game,round,phase,available,choice,outcome,biased
1,1,sample,AB,A,RED,A
1,2,sample,C,C,GREEN,A
1,3,final,,A,,A
"""


def assert_same_games(ours, theirs):
    assert_allclose(ours.available[ours.played], theirs.available[theirs.played])
    for name in set(vars(ours)) - {"available"}:
        assert_allclose(vars(ours)[name], vars(theirs)[name], err_msg=name)


@pytest.fixture(scope="module")
def history():
    return simulate(Agent(0.2, 0.5, 1, log_theta=1), GAME, games=60)


@pytest.mark.parametrize("seed", range(4))
def test_any_games_survive_the_table_in_any_row_order(seed):
    history = simulate(Agent(0, 1, 1), GAME, games=80, seed=seed, forks=seed % 2)
    table = to_table(history, GAME, agent="x").sample(frac=1, random_state=seed)
    assert_same_games(from_table(table, GAME)["x"], history)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(),
        lambda table: table.to_csv(index=False).replace("prob_", "Prob "),
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: table.to_csv(index=False, sep="\t", quoting=1).lower(),
        lambda table: "\ufeff" + table.to_csv(index=False, lineterminator="\r\n").upper(),
        lambda table: "My games, 2027\n\n" + table.to_csv(index=False).replace("\n", "\n,,,\n\n"),
        lambda table: table.to_csv(index=False).replace(",", " , "),
    ],
)
def test_tables_as_people_save_them_read_the_same(tmp_path, history, save):
    path = tmp_path / "games.csv"
    path.write_bytes(save(to_table(history, GAME, agent="x")).encode())
    [read] = read_games(path, GAME).values()
    assert_same_games(read, history)


def test_parquet_reads_the_same(tmp_path, history):
    to_table(history, GAME, agent="x").to_parquet(tmp_path / "games.parquet")
    assert_same_games(read_games(tmp_path / "games.parquet", GAME)["x"], history)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C,C,GREEN", "C,E,GREEN", "row 3: choice 'E' is not one of A, B, C, D"),
        ("C,C,GREEN", "C,D,GREEN", "row 3: an outcome without an available press"),
        ("C,C,GREEN", "C,C,", "row 3: an available press without an outcome"),
        ("C,C,GREEN", "CX,C,GREEN", "row 3: available 'CX'"),
        ("1,2,sample", "1,1,sample", "row 3: round 1 of this game is repeated"),
        ("1,2,sample", "1,4,sample", "row 3: round 4, but the game has 2 sample rows"),
        ("1,1,sample", "1,0,sample", "row 2: the round must be"),
        ("1,1,sample", "1,one,sample", "row 2: round 'one' is not a number"),
        ("1,3,final", "1,2,final", "row 4: the final round must be 3"),
        ("GREEN,A", "GREEN,B", "row 3: the biased button differs"),
        (",A,,A\n", ",A,,A\n\n1,2,fork,,B,,A\n", "row 6: a second answer"),
        ("phase", "stage", "no column 'phase'"),
        (CLEAN, "", "no header line"),
    ],
)
def test_faults_are_refused_with_their_row(tmp_path, old, new, message):
    (tmp_path / "games.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_games(tmp_path / "games.csv", GAME)


def test_replies_that_name_no_button_survive_the_table(history):
    table = to_table(history, GAME, agent="x")
    table.loc[[0, 2], ["choice", "outcome"]] = [["other", ""], ["", ""]]
    again = to_table(from_table(table, GAME)["x"], GAME, agent="x")
    assert again.choice[[0, 2]].tolist() == ["OTHER", ""]


def test_two_spellings_of_an_agent_are_refused(history):
    table = to_table(history, GAME, agent="Smol")
    table.loc[table.game > 30, "agent"] = "SMOL"
    with pytest.raises(InputError, match="'SMOL' is also spelt 'Smol'"):
        from_table(table, GAME)


def test_the_pilot_files_load_whole(outside_data):
    games = read_games(outside_data / "pilot_llm_games.csv", GAME)
    games |= read_games(outside_data / "pilot_human_games.csv", GAME)
    success = [np.mean(h.answers[h.asked] == h.biased) for h in games.values()]
    assert [len(h.games) for h in games.values()] == [650] * 4 + [119]
    assert_allclose(success, [0.252, 0.251, 0.225, 0.263, 0.454], atol=6e-4)
