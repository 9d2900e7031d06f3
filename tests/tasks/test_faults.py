"""Bad input is an InputError that names its cause. A fault of ours is not."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beliefprobe.errors import InputError
from beliefprobe.tasks import Game, load_agent, read_games, simulate, to_table
from beliefprobe.tasks.buttons import files
from beliefprobe.tasks.buttons.samplers import Learned, Random
from beliefprobe.tasks.items import load_items
from beliefprobe.tasks.motion import read_estimates

GAME = Game()
TABLE = to_table(simulate(Random(), GAME, games=2), GAME, agent="random")


@pytest.mark.parametrize("read", [lambda path: read_games(path, GAME), read_estimates, load_items])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.parquet", b"game,round", "not a Parquet table"),
        ("a.csv", "game,round".encode("utf-16"), "not UTF-8"),
        ("a.csv", b"", "no header"),
    ],
)
def test_an_unreadable_table_is_named(tmp_path, read, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path / name)


@pytest.mark.parametrize("metadata", ["{", "{}", "[]"])
def test_parquet_with_damaged_metadata_is_named(tmp_path, metadata):
    table = pa.Table.from_pandas(TABLE).replace_schema_metadata({"pandas": metadata})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(InputError, match="not a Parquet table"):
        read_games(tmp_path / "a.parquet", GAME)


def test_a_column_of_bytes_is_named(tmp_path):
    TABLE.assign(choice=b"\xff").to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'choice' is not UTF-8"):
        read_games(tmp_path / "a.parquet", GAME)


def test_a_list_in_an_items_cell_is_named(tmp_path):
    item = {"question": ["How far?"], "low_anchor": [[1, 2]], "high_anchor": [3]}
    pq.write_table(pa.table(item), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 1: low_anchor"):
        load_items(tmp_path / "a.parquet")


def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "a.csv")
    monkeypatch.setattr(files, "from_table", lambda *_, **__: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast") as raised:
        read_games(tmp_path / "a.csv", GAME)
    assert not isinstance(raised.value, InputError)


def test_a_policy_whose_layers_do_not_fit_is_refused(tmp_path):
    path = tmp_path / "a.safetensors"
    path.write_bytes(Learned([(np.ones((4, 5)), np.ones(4))]).to_bytes())
    with pytest.raises(InputError, match="not a policy"):
        load_agent(path, GAME)


def test_a_negative_seed_is_refused():
    with pytest.raises(InputError, match="seed must be 0 or more"):
        simulate(Random(), GAME, games=2, seed=-1)
