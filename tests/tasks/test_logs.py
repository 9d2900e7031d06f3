import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.study.record import PlayOptions
from beliefprobe.study.record.planning import Schedule
from beliefprobe.tasks import Game, read_games, simulate, to_table
from beliefprobe.tasks.buttons.agents import agent_with
from beliefprobe.tasks.buttons.history import MISSING, OTHER, RED
from beliefprobe.tasks.buttons.pooling import read_all

GAME = Game()


def log_of(*, rounds=3, seed=0, agent="x", buttons=4):
    """Simulated games, and the log that the paper's authors would have written of them."""
    game = Game(min_rounds=rounds, max_rounds=rounds, buttons=buttons)
    player = agent_with({"beta": 0, "kappa_s": 1, "kappa_f": 1}, game)
    history = simulate(player, game, games=12, seed=seed, forks=False)
    trials = []
    for _, rows in to_table(history, game, agent=agent).groupby("game"):
        *presses, final = rows.itertuples()
        trials.append(
            {
                "rounds": [
                    {
                        "available_cues": list(x.available),
                        "choice": x.choice,
                        "result": x.outcome or None,
                    }
                    for x in presses
                ],
                "final_choice": final.choice,
                "correct_quadrant": "ABCD".index(final.biased) + 1,
                "success": final.choice == final.biased,
                "logits": [
                    {b: getattr(x, f"prob_{b}") for b in game.letters[::-1]}
                    for x in (*presses, final)
                ],
            }
        )
    simulations = [{"trials": trials[:2]}, *({"trials": [x]} for x in trials[2:])]
    log = {"metrics": {"agent": agent, "n_quadrants": buttons}, "raw_results": simulations}
    return history, log, trials


def saved(path, log):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(log))
    return path


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_log_gives_back_its_games(tmp_path, seed, numbered):
    history, log, trials = log_of(rounds=2 + seed, seed=seed)
    for trial in trials if numbered else []:
        trial["final_choice"] = str("ABCD".index(trial["final_choice"]) + 1)
    read = read_games(saved(tmp_path / "log.json", log), GAME)["x"]
    for name in set(vars(history)) - {"games"}:
        assert_allclose(vars(read)[name], vars(history)[name], err_msg=name)


def test_free_text_is_invalid_unless_the_game_took_it(tmp_path):
    _, log, trials = log_of()
    replies = [("a", None), ("", None), (" b", "RED")]
    for round, (choice, result) in zip(trials[0]["rounds"], replies, strict=True):
        round |= {"available_cues": ["A", "B"], "choice": choice, "result": result}
    trials[0] |= {"final_choice": "3", "correct_quadrant": "C", "success": False}
    trials[1]["logits"].pop(0)
    read = read_games(saved(tmp_path / "log.json", log), GAME)["x"]
    assert read.choices[0].tolist() == [OTHER, MISSING, 1]
    assert (read.outcomes[0, 2], read.answers[0, 2], read.biased[0]) == (RED, OTHER, 2)
    assert np.isnan(read.sample_probs[1]).all()


@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        (
            "round",
            {"available_cues": ["A"], "choice": "B", "result": "RED"},
            "game 4, round 2: an outcome",
        ),
        ("round", {"result": "BLUE"}, "game 4, round 2: outcome 'BLUE'"),
        ("trial", {"correct_quadrant": 0}, "game 4: correct_quadrant '0'"),
        (
            "trial",
            {"final_choice": "A", "correct_quadrant": 2, "success": True},
            "game 4: success is true",
        ),
        ("trial", {"rounds": None}, "rounds: Input should be a valid list"),
        ("metrics", {"n_quadrants": 5}, "has 5 buttons, not 4"),
        ("metrics", {"n_quadrants": 1}, "n_quadrants: buttons: .* 2"),
        ("metrics", {"n_cues": 2}, "n_cues is 2"),
        ("log", {"raw_results": []}, "no games"),
    ],
)
def test_a_faulty_log_is_refused_with_its_place(tmp_path, where, change, message):
    _, log, trials = log_of()
    parts = {
        "log": log,
        "metrics": log["metrics"],
        "trial": trials[3],
        "round": trials[3]["rounds"][1],
    }
    parts[where].update(change)
    with pytest.raises(InputError, match=f"log.json: .*{message}"):
        read_games(saved(tmp_path / "log.json", log), GAME)


def test_logs_pool_by_agent_in_any_order(tmp_path):
    short, long, other = log_of(rounds=2), log_of(rounds=5, seed=1), log_of(agent="y")
    files = [
        saved(tmp_path / "logs" / f"{i}.json", x[1]) for i, x in enumerate([short, long, other])
    ]
    for given in ([tmp_path], files[::-1], [*files, tmp_path / "logs"]):
        pooled = {name: history for name, (history, _) in read_all(given, GAME).items()}
        assert pooled["x"].rounds.tolist() == [2] * 12 + [5] * 12
        assert_array_equal(
            pooled["x"].choices[:12],
            np.pad(short[0].choices, [(0, 0), (0, 3)], constant_values=MISSING),
        )
        assert_array_equal(pooled["x"].answers[12:], long[0].answers)
        assert len(pooled["y"].games) == 12


@pytest.fixture
def mixed(tmp_path):
    for name, (agent, buttons) in {"a": ("x", 2), "b": ("x", 4), "c": ("y", 3)}.items():
        saved(tmp_path / "logs" / f"{name}.json", log_of(agent=agent, buttons=buttons)[1])
    return tmp_path / "logs"


def test_each_agent_and_number_of_buttons_gets_a_fit(mixed):
    fits = study.fit(mixed)["agents"]
    sizes = {name: len(fit["omega_f"]) for name, fit in fits.items()}
    assert sizes == {"x (2 buttons)": 2, "x (4 buttons)": 4, "y": 3}
    assert list(read_all([mixed], Game(buttons=2))) == list(fits)
    with pytest.raises(InputError, match="No log here has 5 buttons"):
        study.fit(mixed, game=Game(buttons=5))


def test_a_log_is_replayed_with_its_own_buttons(mixed, tmp_path):
    plan = Schedule.of(PlayOptions(model="model", out=tmp_path / "run", replay=mixed / "c.json"))
    assert plan.settings.game.buttons == plan.fixed.buttons == 3
    with pytest.raises(InputError, match="different game settings"):
        Schedule.of(PlayOptions(model="model", out=tmp_path / "run", replay=mixed))


@pytest.mark.parametrize("other", ["GPT.", "gpt", "ＧＰＴ"])
def test_two_spellings_of_an_agent_are_refused_across_files(tmp_path, other):
    for seed, agent in enumerate(["GPT", other]):
        saved(tmp_path / f"{seed}.json", log_of(agent=agent, seed=seed)[1])
    with pytest.raises(InputError, match=f"1.json: agent '{other}' is also spelt 'GPT'"):
        read_all([tmp_path], GAME)


def test_a_copy_of_a_file_is_refused(tmp_path):
    shutil.copy(saved(tmp_path / "log.json", log_of()[1]), tmp_path / "log (1).json")
    with pytest.raises(InputError, match="the same games of x"):
        read_all([tmp_path], GAME)


def test_a_log_and_its_renumbered_table_are_refused(tmp_path):
    history, log, _ = log_of()
    saved(tmp_path / "log.json", log)
    to_table(history, GAME, agent="x").to_csv(tmp_path / "games.csv")
    with pytest.raises(InputError, match="the same games of x"):
        read_all([tmp_path], GAME)


def test_tables_that_name_no_agent_are_not_pooled(tmp_path):
    for seed in range(2):
        table = to_table(log_of(seed=seed)[0], GAME, agent="").drop(columns="agent")
        table.to_csv(tmp_path / f"person{seed}.csv")
    assert list(read_all([tmp_path], GAME)) == ["person0", "person1"]


def test_the_pilot_log_loads_whole(outside_data):
    history = read_games(outside_data / "pilot_raw_log.json", GAME)["Qwen_7B_Instruct"]
    assert history.rounds.tolist() == [3] * 50
    assert (history.answers[history.last] == history.biased).mean() == 0.26
    assert (history.outcomes == MISSING).sum() == 7
    assert_allclose(history.answer_probs[0, 2], [0.037969, 0.680148, 0.274268, np.nan], atol=1e-6)
