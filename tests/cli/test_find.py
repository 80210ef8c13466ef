import json

import pandas as pd
import pytest

from tests.command_line import refusal, run


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = {
        "ann": [["tea", "whole milk"], ["salt, fine"], ["jam"]],
        "=bob\x1b": [["tea"], ["jam", "salt, fine"]],
        "cyd": [["jam"]],
    }
    (tmp_path / "words.json").write_text(json.dumps(words))
    (tmp_path / "numbers.json").write_text("[[[1], [2]], [[2, 7], [-1, 1]]]")
    (tmp_path / "weights.json").write_text('{"tea": 3}')


def test_the_terminal_gets_a_table_with_no_control_characters():
    assert run("find", "words.json", "tea, whole milk", "jam", "--tolerance", "1").stdout.splitlines() == [
        "id        distance  positions",
        "ann       0         0 2",
        r"=bob\x1b  0.5       0 1",
        "cyd       1         - 0",
        "Found 3 of 3 sequences",
    ]


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["words.json", "tea", "jam", "--within", "1"], [r"=bob\x1b"]),
        (["words.json", "salt, fine", "jam"], ["ann"]),
        (["words.json", 'jam,"salt, fine"'], [r"=bob\x1b"]),
        (["words.json", "tea,whole milk", "--tolerance", "0.25"], ["ann"]),
        (
            ["words.json", "tea,whole milk", "--tolerance", "0.25", "--item-weights", "weights.json"],
            ["ann", r"=bob\x1b"],
        ),
        (["numbers.json", "1", "2"], ["0"]),
        (["numbers.json", "--", "7,2", "-1"], ["1"]),
    ],
)
def test_ways_to_type_a_pattern_and_its_options(arguments, ids):
    printed = run("find", *arguments)
    assert ([line.split()[0] for line in printed.stdout.splitlines()[1:-1]], printed.stderr) == (ids, "")


def test_an_item_that_the_file_lacks_is_pointed_out():
    printed = run("find words.json tea jan")
    assert printed == (
        "Found 0 of 3 sequences\n",
        "warning: words.json has no item 'jan'; did you mean 'jam'?\n",
    )


@pytest.mark.parametrize(
    ("name", "read", "bob"), [("a.csv", pd.read_csv, "'=bob\x1b"), ("a.parquet", pd.read_parquet, "=bob\x1b")]
)
def test_a_file_gets_ids_and_a_column_for_each_set(name, read, bob):
    printed = run(f"find words.json tea jam --tolerance 1 -o {name}")
    assert printed.stdout == f"Found 3 of 3 sequences, and wrote them to {name}\n"
    assert read(name).to_dict("list") == {
        "id": ["ann", bob, "cyd"],
        "distance": [0, 0, 1],
        "position_0": [0, 0, -1],
        "position_1": [2, 1, 0],
    }
    run(f"find words.json jam tea -o {name}")
    assert read(name).shape == (0, 4)


def test_refusals():
    run("convert words.json words.parquet")
    assert "is also the input" in refusal("find words.parquet tea -o words.parquet")
    assert "end its name with .csv or .parquet" in refusal("find words.json tea -o a.txt")
    assert "within must be 0 or more" in refusal("find words.json tea --within -1")
    assert "cannot read the set '\"tea'" in refusal('find words.json "tea')
