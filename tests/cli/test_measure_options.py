"""Time and hierarchies from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.command_line import refusal, run

COLUMNS = "--sequence id --time day --item code"


@pytest.fixture(autouse=True)
def _visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["id,day,code", "a,2024-01-01,11", "a,2024-01-03,21", "b,2020-05-01,11", "b,2020-05-11,22"]
    Path("visits.csv").write_text("\n".join(rows))


def distance(options, file=f"visits.csv {COLUMNS}"):
    run(f"matrix {file} -o d.npy {options}")
    return float(np.load("d.npy")[0, 1])


def test_time_cost_and_window():
    assert [distance(options) for options in ("", "--time-cost 0.0625", "--window 7")] == [1, 1.5, 2]
    assert "window must be 0 or more" in refusal(f"matrix visits.csv {COLUMNS} -o d.npy --window -1")


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("parents.json", json.dumps({"21": 2, "22": [2], "2": None}), ""),
        ("parents.csv", "item,parent\n21,2\n22,2\n2,\n", ""),
        ("parents.csv", "21 ; 2\r\n\r\n22;2\r\n", ""),
        (
            "products.csv",
            "Products\nName;Code;Aisle;Floor\nx;21;tea;NA\ny;22;tea;\n",
            "--levels code,aisle,floor",
        ),
    ],
)
def test_a_hierarchy_from_a_file_whatever_the_type_of_the_items(name, text, options):
    Path(name).write_text(text)
    Path("numbers.json").write_text("[[[11], [21]], [[11], [22]]]")
    options = f"--hierarchy {name} {options}"
    assert (
        distance(options)
        == distance(options, "numbers.json")
        == distance("--prefixes 1")
        == np.float32(2 / 3)
    )


def test_a_hierarchy_from_parquet_with_idf_and_in_an_index():
    pd.DataFrame({"code": [21, 22], "aisle": ["tea", "tea"]}).to_parquet("products.parquet")
    options = "--hierarchy products.parquet --levels code,aisle --item-weights idf"
    shared = np.log(1.5) / np.log(3)
    assert distance(options) == pytest.approx(1 - shared / (2 + shared), abs=1e-4)
    run(f"index visits.csv {COLUMNS} {options} --time-cost 0.1 -o visits.index")
    run("neighbors visits.index -k 1 -o near.csv")
    assert pd.read_csv("near.csv").distance[0] == pytest.approx(distance(options) + 0.8)


def test_find_takes_ancestors_and_days():
    printed = run(f"find visits.csv 1 2 --prefixes 1 --within 5 {COLUMNS}")
    assert (printed.stdout.splitlines()[1].split(), printed.stderr) == (["a", "0", "0", "1"], "")
    assert "Found 1 of 2" in printed.stdout


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("21,2\n2,21\n", "--hierarchy h.csv", "cycle"),
        ("code,aisle,floor\n21,tea,1\n", "--hierarchy h.csv", "--levels"),
        ("code,aisle\n21,tea\n", "--hierarchy h.csv --levels code,shelf", "no column 'shelf'"),
        ("x,y\n", "--hierarchy h.csv", "no parent to any of the items"),
        ("", "--hierarchy nowhere.csv", "no file nowhere.csv"),
        ("", "--levels a,b", "--hierarchy FILE"),
        ("", "--prefixes three", "such as 3,5"),
        ("21,2\n", "--hierarchy h.csv --prefixes 1", "not both"),
        ("21,2\n", "--hierarchy h.csv -o h.csv", "would be lost"),
    ],
)
def test_bad_hierarchies_are_refused(text, options, message):
    Path("h.csv").write_text(text)
    assert message in refusal(
        f"matrix visits.csv {COLUMNS} {options}" + " -o d.npy" * ("-o" not in options.split())
    )


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_find_names_the_nodes_of_a_table_in_any_encoding(encoding):
    Path("h.csv").write_text("code,aisle,floor\n11,thé,up\n21,sel,up\n22,riz,up\n", encoding)
    printed = run(
        f"find visits.csv thé sel --hierarchy h.csv --levels code,aisle,floor --encoding latin-1 {COLUMNS}"
    )
    assert (printed.stdout.splitlines()[1].split(), printed.stderr) == (["a", "0", "0", "1"], "")


def test_describe_counts_the_dates_that_stand_for_no_stop():
    Path("drugs.csv").write_text("id,day,end,code\na,2024-01-01,9999-12-31,x\na,2024-02-01,,y\n")
    printed = run(f"describe drugs.csv {COLUMNS} --stop end").stdout
    assert "2 had no stop, counting 1 with a date such as 9999-12-31" in " ".join(printed.split())
