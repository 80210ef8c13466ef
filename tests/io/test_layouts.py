"""Where the columns are: by position, under typed or repeated names, in wide tables, and in large files."""

import random
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import gpuseq
from tests.io.helpers import COLUMNS, by_id, read_saved

RATINGS = [[1, 10, 5, 1362370009], [2, 10, 4, 1362370005], [1, 3, 1, 1362370001]]
RATED = {"1": [{"3"}, {"10"}], "2": [{"10"}]}
WIDE = "id,m1,m2,m3,sex\np1,school,school,work,f\np2,work,,,m\np3,,,,f\n"
CAREERS = {"p1": [{"school"}, {"school"}, {"work"}], "p2": [{"work"}], "p3": []}


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def save_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("separator", ["::", "\t", ",", ";", " ", "  "])
@pytest.mark.parametrize(
    "top",
    [
        [],
        [["user", "film", "stars", "t1"]],
        [["Ratings"], ["u", "f", "s", "t"]],
        [["Ratings"], []],
        [["# 1M"]],
    ],
)
@pytest.mark.parametrize("position", [int, str])
def test_columns_by_position(tmp_path, separator, top, position):
    columns = {"sequence": position(0), "item": position(1), "time": position(3)}
    assert by_id(read_saved(tmp_path, "a.dat", lines(top + RATINGS, separator), **columns)) == RATED
    save_workbook(tmp_path / "a.xlsx", top + RATINGS)
    assert by_id(gpuseq.read(tmp_path / "a.xlsx", **columns)) == RATED


def test_positions_tell_a_table_from_spmf(tmp_path):
    columns = {"sequence": 0, "item": 1, "time": 3}
    assert by_id(read_saved(tmp_path, "a.txt", "1\t10\t-1\t5\n", **columns)) == {"1": [{"10"}]}
    assert list(read_saved(tmp_path, "a.txt", "1 2 -1 3 -1 -2\n", **columns)) == [[{1, 2}, {3}]]


def test_separators_within_the_items_do_not_decide_the_columns(tmp_path):
    X = read_saved(
        tmp_path, "a.csv", "1,5,a;b;c\n1,6,d;e;f\n", sequence=0, time=1, item=2, item_separator=";"
    )
    assert X[0] == [set("abc"), set("def")]


def test_a_first_row_of_data_is_never_taken_for_a_header(tmp_path):
    by_position = {"sequence": 0, "time": 1, "item": 2}
    dated = "ann,Jan 5 2024,tea\nbob,Feb 15 2024,jam\n"
    assert len(read_saved(tmp_path, "a.csv", dated, **by_position)) == 2
    for first in "ann,NA,tea", "ann,30/02/2024,tea", ",31/01/2024,tea", "ann,31/01/2024", "7,,":
        with pytest.raises(ValueError, match="line 1"):
            read_saved(tmp_path, "a.csv", f"{first}\nbob,15/02/2024,jam\n", **by_position)


def test_a_first_row_that_could_be_either_is_asked_about(tmp_path):
    columns, text = {"sequence": 0, "time": "row", "item": 1}, "user,item\nann,tea\n"
    with pytest.raises(ValueError, match="may be a header or data: pass header="):
        read_saved(tmp_path, "a.csv", text, **columns)
    assert list(read_saved(tmp_path, "a.csv", text, header=True, **columns).ids) == ["ann"]
    assert list(read_saved(tmp_path, "a.csv", text, header=False, **columns).ids) == ["ann", "user"]
    with pytest.raises(ValueError, match="may be a header or data"):
        read_saved(tmp_path, "a.csv", "0,1,2\n0,2,5\n", sequence=0, time=1, item=2)


@pytest.mark.parametrize("index", [False, True])
def test_the_numbers_that_pandas_writes_are_a_header(tmp_path, index):
    pd.DataFrame(RATINGS).to_csv(tmp_path / "a.csv", index=index)
    assert by_id(gpuseq.read(tmp_path / "a.csv", sequence="0", item="1", time="3")) == RATED


def test_steps_whose_names_are_numbers(tmp_path):
    assert list(read_saved(tmp_path, "a.csv", "2019,2020\nx,y\n", steps="2019:2020")) == [[{"x"}, {"y"}]]
    with pytest.raises(ValueError, match="may be a header or data"):
        read_saved(tmp_path, "a.csv", "id,1,2\nann,2,2\n", sequence=0, steps="1:2")
    assert by_id(gpuseq.read(tmp_path / "a.csv", sequence="id", steps="1:2")) == {"ann": [{"2"}, {"2"}]}


def test_typed_and_repeated_names(tmp_path):
    typed = lines([["user_id:token", "item_id:token", "rating:float", "timestamp:float"], *RATINGS], "\t")
    X = read_saved(tmp_path, "a.inter", typed, sequence="user_id", item="item_id:token", time="timestamp")
    assert by_id(X) == RATED
    header = ["id", "item", "item", "t"]
    with pytest.raises(ValueError, match=r"more than one column 'item'.*such as 1 or 2"):
        read_saved(tmp_path, "a.csv", lines([header, *RATINGS]), sequence="id", time="t", item="item")
    assert by_id(gpuseq.read(tmp_path / "a.csv", sequence="id", time="t", item=1)) == RATED
    for frame in pd.DataFrame(RATINGS, columns=header), pa.table(list(np.array(RATINGS).T), header):
        assert gpuseq.from_events(frame, "id", "t", 1)[0] == [{3}, {10}]


def test_a_wrong_name_among_very_many_shows_the_nearest(tmp_path):
    text = lines([["customer", "date", *(f"code{n}" for n in range(20_000)), "skus"], range(20_003)])
    for options, shown in (COLUMNS, "nearest.*'skus'"), ({}, "20,003 columns"):
        with pytest.raises(ValueError, match=shown) as refusal:
            read_saved(tmp_path, "a.csv", text, **options)
        assert len(str(refusal.value)) < 1000


def test_the_order_of_the_rows_as_time(tmp_path):
    (tmp_path / "1.csv").write_text("id,page\na,x\nb,y\na,x\n")
    (tmp_path / "2.csv").write_text("id,page\na,z\n")
    for time in None, "when":
        with pytest.raises(ValueError, match='time="row"'):
            gpuseq.read(tmp_path, sequence="id", time=time, item="page")
    X = gpuseq.read(tmp_path, sequence="id", time="row", item="page")
    assert by_id(X) == {"a": [{"x"}, {"x"}, {"z"}], "b": [{"y"}]}
    frame = pd.DataFrame({"id": 1, "Row": [2, 1], "page": ["x", "y"]})
    assert gpuseq.from_events(frame, "id", "row", "page")[0] == [{"y"}, {"x"}]


@pytest.mark.parametrize("steps", ["m1:m3", "M1:m3", ["m1", "m2", "m3"], "m1,m2,m3", "1:3", range(1, 4)])
def test_wide_tables(tmp_path, steps):
    X = read_saved(tmp_path, "a.csv", WIDE, sequence="id", steps=steps, label="sex")
    assert (by_id(X), X.labels.tolist()) == (CAREERS, ["f", "m", "f"])
    assert by_id(gpuseq.from_events(pd.read_csv(tmp_path / "a.csv"), "id", steps=steps)) == CAREERS


def test_wide_tables_with_no_ids_short_rows_or_lists(tmp_path):
    assert by_id(read_saved(tmp_path, "a.csv", WIDE, steps="m1:m3")) == dict(enumerate(CAREERS.values()))
    assert gpuseq.read(tmp_path / "a.csv", steps="m3:m2", missing="skip")[0] == [{"work"}, {"school"}]
    ragged = "id,9:00,10:00,11:00\np1,school,school,work\np2,work\np3,\n"
    assert by_id(read_saved(tmp_path, "a.txt", ragged, sequence="id", steps="9:00:11:00")) == CAREERS
    X = read_saved(tmp_path, "a.csv", "a,b\nx+y,y\nz,\n", steps="a:b", item_separator="+")
    assert list(X) == [[{"x", "y"}, {"y"}], [{"z"}]]


@pytest.mark.parametrize(
    ("row", "message", "skipped", "kept"),
    [
        ("x,,y", "line 2, column 'b'.*empty sets", [{"x"}, {"y"}], [{"x"}, set(), {"y"}]),
        ("NA,x,NA", "line 2, column 'c'.*padding", [{"NA"}, {"x"}], [{"NA"}, {"x"}, {"NA"}]),
    ],
)
def test_gaps_in_a_wide_table_are_asked_about(tmp_path, row, message, skipped, kept):
    with pytest.raises(ValueError, match=message):
        read_saved(tmp_path, "a.csv", f"a,b,c\n{row}\n", steps="a:c")
    assert gpuseq.read(tmp_path / "a.csv", steps="a:c", missing="skip")[0] == skipped
    assert gpuseq.read(tmp_path / "a.csv", steps="a:c", missing="keep")[0] == kept


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (WIDE + "p1,a,b,c,f\n", {"steps": "m1:m3"}, "line 5: the id 'p1' has another row"),
        ("id,a,b\np1,x,y\nSource: a survey\n", {"steps": "a:b"}, "line 3: .*this row 1"),
        ("id,a,b\np,1,2.0\nq,2,\n", {"steps": "a:b"}, r"'2\.0' in some columns and like '2'"),
        (WIDE, {"steps": "m1:m4"}, "no column 'm4'"),
        (WIDE, {"steps": "m1:m3", "time": "m1"}, "leave out time="),
        (WIDE, {"time": ["m1", "m2"], "item": "m3"}, "takes one column"),
    ],
)
def test_wrong_wide_tables_are_refused(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_saved(tmp_path, "a.csv", text, sequence="id", **options)


def test_mvad_gives_the_distances_of_traminer(data):
    X = gpuseq.read(data / "mvad.csv", sequence="id", steps="Sep.93:Jun.99")
    assert (len(X), set(X.lengths), len(X.items)) == (712, {70}, 6)
    assert gpuseq.cdist(X).sum(dtype=np.float64) == 23_184_856


@pytest.mark.parametrize("quotes", ["{}", '"{}"', ' "{}"'])
def test_a_huge_cell_in_an_unused_column(tmp_path, quotes):
    text = f"customer,date,sku,note\na,1,x,{quotes.format('n' * 200_000)}\na,2,y,\n"
    assert read_saved(tmp_path, "a.csv", text, **COLUMNS)[0] == [{"x"}, {"y"}]
    with pytest.raises(ValueError, match="line 4"):
        read_saved(tmp_path, "a.csv", text + "a,,z,\n", **COLUMNS)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("", None),
        ("customer,date,sku,note\n", None),
        ('0, "0",0,\n', None),
        ("0,soon,0,\n", "line 60002: the time 'soon'"),
        ('0,0,0,"open\n0,0,0,\n', "line 60002: a quote"),
        ("0,0\n", "line 60002: .*this row 2"),
    ],
)
def test_a_file_of_several_blocks_whose_end_differs(tmp_path, last, message):
    rng = random.Random(0)
    rows = [(0, 0, 0), *((rng.randrange(50), rng.randrange(99), rng.randrange(9)) for _ in range(29_999))]
    note = f'"{"n" * 70}\r\n{"n" * 70}"'
    text = "customer,date,sku,note\n" + lines([*row, note] for row in rows) + last
    if message:
        with pytest.raises(ValueError, match=message):
            read_saved(tmp_path, "a.csv", text, **COLUMNS)
    else:
        expected = gpuseq.from_events(pd.DataFrame(rows).astype({0: str, 2: str}), 0, 1, 2)
        assert by_id(read_saved(tmp_path, "a.csv", text, **COLUMNS)) == by_id(expected)


@pytest.mark.parametrize("far", ["XFD2000", "XFD1048576"])
def test_stray_cells_far_out_in_a_workbook_cost_nothing(tmp_path, far):
    book = save_workbook(path := tmp_path / "a.xlsx", [[], list(COLUMNS.values()), ["a", 1, "x"]])
    book.active[far] = "stray"
    notes = book.create_sheet("Notes")
    notes["A1"], notes[far] = "note", "stray"
    book.save(path)
    tracemalloc.start()
    X, peak = gpuseq.read(path, **COLUMNS), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (by_id(X), peak < 10**7) == ({"a": [{"x"}]}, True)
    book.active["A900"] = "b"
    book.save(path)
    with pytest.raises(ValueError, match="row 900"):
        gpuseq.read(path, **COLUMNS)
