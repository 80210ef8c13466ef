"""What a cell means: ids that are missing or respelled, rows of totals, and lists of items."""

import csv
import io
import re

import pandas as pd
import pytest

import gpuseq
from tests.io.helpers import by_id

NAMES = {"sequence": "id", "time": "t", "item": "item"}


@pytest.fixture(params=["csv", "frame"])
def read_rows(request, tmp_path):
    def read(*rows, **options):
        frame = pd.DataFrame(rows, columns=list(NAMES.values()))
        if request.param == "frame":
            return by_id(gpuseq.from_events(frame, **NAMES, **options))
        frame.to_csv(tmp_path / "a.csv", index=False)
        return by_id(gpuseq.read(tmp_path / "a.csv", **NAMES, **options))

    return read


@pytest.fixture
def read_items(read_rows):
    return lambda *cells, **options: read_rows(*(("a", *cell) for cell in enumerate(cells)), **options)["a"]


@pytest.mark.parametrize(
    "id", ["NA", "NULL", "NaN", "#N/A", "#n/a", "n/a", "None", "<NA>", "#REF!", "#WERT!", "\\N"]
)
def test_a_placeholder_is_no_id_unless_it_is_kept(read_rows, id):
    rows = ("a", 1, "NA"), (id, 1, "x"), (id, 2, "y")
    with pytest.raises(ValueError, match=r'2 rows have no id.*missing="skip".*missing="keep"'):
        read_rows(*rows)
    assert read_rows(*rows, missing="skip") == {"a": [{"NA"}]}
    assert read_rows(*rows, missing="keep") == {"a": [{"NA"}], id: [{"x"}, {"y"}]}


@pytest.mark.parametrize("id", ["-", "?", ".", "Na", "Nan", "Nat", "nat"])
def test_names_and_signs_are_ids_but_no_times(read_rows, id):
    assert read_rows((id, 1, "x"), ("a", id, "y"), missing="skip") == {id: [{"x"}]}


def test_keep_does_not_excuse_a_blank(read_rows):
    with pytest.raises(ValueError, match="1 row has no id"):
        read_rows(("a", 1, "x"), ("", 1, "x"), missing="keep")


@pytest.mark.parametrize("twin", ["17850.0", "17850.00", "17850,0"])
def test_an_id_in_two_spellings_is_refused(read_rows, twin):
    rows = (twin, 1, "x"), ("17850", 2, "y")
    with pytest.raises(ValueError, match=f"'{twin}' in some rows and like '17850'"):
        read_rows(*rows)
    assert len(read_rows(*rows, missing="keep")) == 2


def test_other_damaged_ids_are_refused(read_rows):
    with pytest.raises(ValueError, match=r"rounded ids such as '1\.23457E\+15'"):
        read_rows(("1.23457E+15", 1, "x"))
    with pytest.raises(ValueError, match="like 7 in some rows and like '7'"):
        gpuseq.from_events(pd.DataFrame({"id": [7, "7"], "t": 1, "item": "x"}), **NAMES)


def test_codes_with_and_without_a_point_are_two_items(read_items):
    assert read_items("428", "428.0") == [{"428"}, {"428.0"}]


@pytest.mark.parametrize("words", [["Total"], ["GRAND TOTAL:"], ["Summe"], ["Total (2 rows)", "Average"]])
def test_rows_of_totals(read_rows, words):
    rows = [("a", 1, "x"), ("a", 2, "y"), *((word, 6, "3") for word in words)]
    with pytest.raises(ValueError, match=f"'{words[0][:5]}.*looks like a row of totals"):
        read_rows(*rows)
    assert read_rows(*rows, missing="skip") == {"a": [{"x"}, {"y"}]}
    assert len(read_rows(*rows, missing="keep")) == 1 + len(words)


def test_a_customer_may_be_called_total(read_rows):
    assert len(read_rows(("a", 1, "x"), ("Total", 1, "x"), ("Total", 2, "x"))) == 2
    assert len(read_rows(("a", 1, "x"), ("Total", 1, "x"), ("b", 2, "x"))) == 3
    assert read_rows(("Shell", 1, "petrol"), ("Total", 2, "diesel"))["Total"] == [{"diesel"}]
    with pytest.raises(ValueError, match="row of totals"):
        read_rows(("Shell", 1, "petrol"), ("Grand Total", 2, "fuels"))


@pytest.mark.parametrize("columns", [("t", "id", "item"), ("item", "id", "t")])
def test_a_row_of_totals_may_start_with_its_time_or_item(columns):
    frame = pd.DataFrame([("1", "a", "1"), ("Total", "1", "1")], columns=columns)
    with pytest.raises(ValueError, match="'Total' looks like a row of totals"):
        gpuseq.from_events(frame, **NAMES)
    assert by_id(gpuseq.from_events(frame, **NAMES, missing="skip")) == {"a": [{"1"}]}


def test_an_item_may_be_called_count():
    frame = pd.DataFrame({"item": ["open", "count"], "id": "a", "t": [1, 2]})
    assert gpuseq.from_events(frame, **NAMES)[0] == [{"open"}, {"count"}]


@pytest.mark.parametrize(
    "cells",
    [
        ["['a', 'b, c']", "[]", '["it\'s"]'],
        ['["a","b, c"]', "[]", '["it\\u0027s"]'],
        ["{'b, c', 'a'}", "set()", "{'it\\'s'}"],
        ["['a' 'b, c']", "[ ]", '["it\'s"]'],
        ["frozenset({'a', 'b, c'})", "frozenset()", 'frozenset({"it\'s"})'],
        ["('a', 'b, c')", "()", '("it\'s",)'],
    ],
)
def test_a_column_of_quoted_lists_holds_lists(read_items, cells):
    assert read_items(*cells) == [{"a", "b, c"}, set(), {"it's"}]
    assert read_items(*cells, item_separator="") == [{cell} for cell in cells]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["E11, I10", "I10, E11"], ",", [{"E11", "I10"}] * 2),
        (["a,b", "b,a", "c,d", "e,f", "g,h"], ",", list(map(set, ["ab", "ab", "cd", "ef", "gh"]))),
        (["[1, 2]", "[2, 1]"], ",", [{"1", "2"}] * 2),
        (["['a', 1]", "['a']"], ",", [{"a", "1"}, {"a"}]),
        (["E11\nI10", "I10\nE11"], "\n", [{"E11", "I10"}] * 2),
        (["E11 I10", "I10 E11"], " ", [{"E11", "I10"}] * 2),
        (["tea;jam", "tea", "jam"], ";", [{"tea", "jam"}, {"tea"}, {"jam"}]),
        (["a|b", "b|c", "a|c", "a"], "|", [{"a", "b"}, {"b", "c"}, {"a", "c"}, {"a"}]),
        (["[1, 2, 3]", "[4]"], ",", [{"1", "2", "3"}, {"4"}]),
        (["{a,b}", "{c}", "{}"], ",", [{"a", "b"}, {"c"}, set()]),
        (["['a', 'b']", "c"], ",", [{"a", "b"}, {"c"}]),
    ],
)
def test_evident_lists_ask_for_their_separator(read_items, cells, separator, expected):
    with pytest.raises(ValueError, match=f"look like lists.*item_separator={re.escape(repr(separator))}"):
        read_items(*cells)
    assert read_items(*cells, item_separator=separator) == expected
    assert read_items(*cells, item_separator="") == [{cell} for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["[0, 10]", "[10, 20]", "[20, 30]"],
        ["(0, 10]", "(10, 20]", "(20, 30]"],
        ["[0, 10]", "[10, 20]", "[20, 30]", "unknown"],
        ["[0, 10]", "[10, 20]", "[20+]"],
        ["(0, 10)", "(10, 20)", "(Missing)"],
        ["(1, 2)", "(2, 1)"],
        ["New York, New York", "Boston"],
        ["MUG, BLUE", "MUG, RED", "PLATE, BLUE", "MUG", "TEA"],
        ["food", "food|tea", "food|tea|green"],
        ["1,5", "5,1", "1", "5"],
        ["chocolate milk", "milk chocolate", "milk", "chocolate"],
    ],
)
def test_names_and_bins_stay_whole(read_items, cells):
    assert read_items(*cells) == [{cell} for cell in cells]


def test_a_few_lists_among_many_single_items_are_still_evident(read_items):
    singles = [f"Z{number}" for number in range(40)]
    with pytest.raises(ValueError, match="look like lists"):
        read_items(*singles, "E11, I10", "I10, E11")
    assert read_items("SALT, PEPPER", "SALT", "PEPPER", *singles)[0] == {"SALT, PEPPER"}


def test_a_blank_among_lists_is_missing(read_rows):
    rows = ("a", 1, "['x']"), ("a", 2, None)
    with pytest.raises(ValueError, match="no item"):
        read_rows(*rows)
    assert read_rows(*rows, missing="skip") == {"a": [{"x"}]}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize(
    "nested",
    [
        {"a": [["1"], [], ["2"]], "b": []},
        {"a": []},
        {"7": [[]], "7.0": [["a, b"], ["b, a"]], "NA": [["['x']"]], "Total": [["3"]]},
        {"a\rb": [["x;=1+1"]], "a;=1+1": [["=1", 'q;"=1']]},
    ],
)
def test_a_written_table_reads_back_whole(tmp_path, name, nested):
    X = gpuseq.pack(nested, labels=list("wxyz")[: len(nested)])
    gpuseq.write(X, path := tmp_path / name)
    for back in gpuseq.read(path), gpuseq.from_events(gpuseq.to_events(X, "pandas")):
        assert (by_id(back), back.labels.tolist()) == (by_id(X), X.labels.tolist())
    for separator in ",;\t":
        cells = csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), delimiter=separator)
        assert not [cell for row in cells for cell in row if cell.startswith("=")]


def test_a_table_that_only_has_the_same_header_is_checked_like_any(tmp_path):
    (path := tmp_path / "a.csv").write_text("sequence,time,item\na,5,x\na,9,\nNA,1,y\n")
    with pytest.raises(ValueError, match="2 rows have no id, time or item"):
        gpuseq.read(path)


@pytest.mark.parametrize("items", [[""], ["a", "a "]])
def test_items_that_a_table_would_lose_are_refused(tmp_path, items):
    with pytest.raises(ValueError, match="write Parquet"):
        gpuseq.write([[items]], tmp_path / "a.csv")
