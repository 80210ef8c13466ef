import pytest

import gpuseq
from tests.command_line import refusal, run
from tests.io.helpers import by_id
from tests.io.test_tables import EXPECTED, SAVED

OPTIONS = ["--sequence", "customer", "--time", "date", "--item", "sku"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sales.csv").write_text(SAVED["title"], encoding="utf-8")


def described(*arguments):
    return " ".join(run("describe", *arguments).stdout.split())


def test_describe():
    output = described("sales.csv", *OPTIONS, "--period", "week", "--backend", "numpy")
    for fact in (
        "header on line 4",
        "each week",
        "sequences 2 sets 3 items 4",
        "{café} {007, NA}",
        "2 x 2, 16 bytes",
    ):
        assert fact in output


@pytest.mark.parametrize(
    ("content", "shown"), [("[]", "sequences 0"), ("[[]]", "1 empty"), ('[["[red]\\u001b"]]', r"{[red]\x1b}")]
)
def test_describe_odd_data(tmp_path, content, shown):
    (tmp_path / "a.json").write_text(content)
    output = described("a.json", "--backend", "numpy")
    assert shown in output
    assert "likely time" in output


def test_a_table_without_options_lists_its_columns():
    error = refusal("describe", "sales.csv")
    assert "its columns are 'customer', 'date', 'sku'" in error
    assert "--sequence COLUMN --time COLUMN --item COLUMN" in error


def test_convert():
    assert "Wrote 2 sequences" in run("convert", "*.csv", "a.parquet", *OPTIONS).stdout
    run("convert", "a.parquet", "b.out", "--to", "spmf")
    assert by_id(gpuseq.read("b.out")) == EXPECTED
    assert "also the input" in refusal("convert", "sales.csv", "./sales.csv", *OPTIONS)


GROCERIES = {"sequence": "transaction_number", "time": "date", "item": "items"}
RETAIL = {"sequence": "CustomerID", "time": "InvoiceDate", "item": "StockCode", "period": "day"}
REAL = {
    "tags-mathoverflow-seqs.txt": ({}, 1594, 44_950, 1399),
    "email-Enron-core-seqs.txt": ({}, 93, 10_428, 141),
    "contact-prim-school-seqs.txt": ({}, 242, 174_796, 242),
    "retail.data": ({}, 1949, 24_325, 5739),
    "TMS.json": ({}, 15_726, 243_394, 1565),
    "figures_rc.dat": ({}, 148, 4860, 16),
    "jsb-chorales-quarter.json": ({}, 382, 23_134, 52),
    "Groceries_dataset.csv": (GROCERIES, 3898, 14_963, 167),
    "online-retail/*.csv": (RETAIL | {"missing": "skip"}, 622, 740, 2018),
    "synthea-conditions.csv": ({"sequence": "PATIENT", "time": "START", "item": "CODE"}, 112, 2291, 183),
    "zaki.txt": ({}, 4, 10, 8),
    "spmf/ContextMDSequence.txt": ({}, 4, 13, 8),
    "spmf/DataBase_HUSRM.txt": ({}, 4, 15, 7),
    "spmf/contextPrefixSpan.txt": ({}, 4, 20, 7),
    "spmf/contextPrefixSpanStrings.txt": ({}, 4, 20, 7),
    "spmf/contextPrefixSpanWithNames.txt": ({}, 4, 20, 7),
    "spmf/contextSequencesTimeExtended.txt": ({}, 4, 11, 3),
    "spmf/contextSequencesTimeExtended_ValuedItems.txt": ({}, 4, 16, 7),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_through_the_function_and_a_command(data, name):
    options, *counts = REAL[name]
    run("convert", data / name, "a.parquet", *(f"--{option}={value}" for option, value in options.items()))
    for X in gpuseq.read(data / name, **options), gpuseq.read("a.parquet"):
        assert [len(X), len(X.set_sizes), len(X.items)] == counts
        assert (X.labels is not None) == (name == "figures_rc.dat")


def test_real_rows_without_a_customer_are_counted(data):
    with pytest.raises(ValueError, match=r"7,720 rows.*2010-12-01\.csv, line 624"):
        gpuseq.read(data / "online-retail", **RETAIL)


@pytest.mark.parametrize(
    ("content", "options", "shown"),
    [
        ("id,a,b\nNA,x;y,\n", "--sequence id --steps a:b --item-separator ; --missing keep", "id NA: {x, y}"),
        ("id,a,b\n7,x,y\n", "--sequence id --steps b --steps a", "id 7: {y} {x}"),
        ("ann,tea\nbob,jam\n", "--sequence 0 --time row --item 1 --no-header", "id ann: {tea}"),
        ("7,310124,x\n7,10224,y\n", "--sequence 0 --time 1 --item 2 --date-format number", "id 7: {y} {x}"),
        ('7,1,"MUG, BLUE"\n7,1,TEA\n', "--sequence 0 --time 1 --item 2", "id 7: {'MUG, BLUE', TEA}"),
    ],
)
def test_the_reading_options(tmp_path, content, options, shown):
    (tmp_path / "a.csv").write_text(content)
    assert shown in described("a.csv", *options.split(), "--backend", "numpy")


PRESCRIPTIONS = (
    "id,start,end,drug,index\np,2024-01-01,2024-01-10,a,2024-01-05\np,2024-01-05,,b,\np,2024-01-21,,c,\n"
)
INTERVALS = "a.csv --sequence id --time start --stop end --item drug --backend numpy"


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("", "intervals 3, of which 2 had no stop"),
        ("", "time span 2024-01-01 to 2024-01-21; 0 to 20 days"),
        ("", "gaps mean 6.67 days, min 4, median 6, 90% up to 10, max 10"),
        ("--period 10d", "id p: {a, b} {b} {b, c}"),
        ("--origin index --between -4 6", "id p: {a} {a, b} matrix"),
        ("--origin last --between -inf 0", "id p: {a} {a, b} {b} matrix"),
        ("--between 2024-01-11 2025-01-01", "id p: {b} {b, c}"),
    ],
)
def test_the_options_of_time(tmp_path, options, shown):
    (tmp_path / "a.csv").write_text(PRESCRIPTIONS)
    assert shown in described(*f"{INTERVALS} {options}".split())


def test_bounds_that_leave_nothing_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(PRESCRIPTIONS)
    assert "leaves no set" in refusal("describe", *f"{INTERVALS} --between 2024 2025".split())


@pytest.mark.parametrize("option", ["--time", "--sequence", "--format"])
def test_an_option_for_one_value_may_not_be_repeated(option):
    assert f"{option} takes one value" in refusal("describe", "sales.csv", option, "a", f"{option}=b")
