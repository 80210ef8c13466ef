import csv
import gzip
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuseq
from gpuseq.io.csv_output import write_csv
from tests.io.helpers import COLUMNS, by_id, read_saved

ROWS = [
    ("007", datetime(2024, 10, 2), "NA"),
    ("7", datetime(2024, 9, 30), "12345678901234567890123"),
    ("007", datetime(2024, 9, 13), "café"),
    ("007", datetime(2024, 10, 2), "007"),
]
EXPECTED = {"007": [{"café"}, {"NA", "007"}], "7": [{"12345678901234567890123"}]}


def table(line="{},{},{}\n", dates="%Y-%m-%d"):
    rows = [(customer, date.strftime(dates), sku) for customer, date, sku in ROWS]
    return "".join(line.format(*row) for row in [("customer", "date", "sku"), *rows])


def sets_at(folder, times, **options):
    """The sets of one sequence in which item i happens at times[i]."""
    text = "customer;date;sku\n" + "".join(f"a;{time};{item}\n" for item, time in enumerate(times))
    return [set(map(int, members)) for members in read_saved(folder, "a.csv", text, **COLUMNS, **options)[0]]


SAVED = {
    "clean": table(),
    "mark and CRLF": "\ufeff" + table("{},{},{}\r\n"),
    "CR": table("{},{},{}\r"),
    "semicolons": table("{};{};{};1,5\n"),
    "tabs": table("{}\t{}\t{}\n"),
    "quotes": table('"{}","{}","{}","a, ""b""\nc"\n'),
    "spaces": table(' {} , "{}" ,  {} \n'),
    "empty rows": table("\n{},{},{}\n,,\n  \n"),
    "title": 'Sales by customer, date and sku\n"Exported; today",,\n\n' + table(),
    "separator hint": "sep=;\n" + table("{};{};{}\n"),
    "letter case": table().replace("customer,date,sku", "CUSTOMER,Date ,S_K_U"),
    "repeated header": table().replace("\n7,", "\n\ufeffcustomer,date,sku\n7,"),
    "separators after rows": table("{},{},{},\n").replace("sku,", "sku"),
    "separator after the header": table().replace("sku", "sku,"),
    "zero-width space": table().replace("NA", "NA\u200b"),
    "decomposed accent": table().replace("é", "e\u0301"),
} | {
    dates: table('{},"{}",{}\n', dates)
    for dates in [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d %H:%M", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d", "%d%m%Y"),
        *("%m/%d/%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S.%fZ"),
    ]
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(tmp_path, how):
    assert by_id(read_saved(tmp_path, "a.csv", SAVED[how], **COLUMNS)) == EXPECTED


def test_gzip_and_encodings(tmp_path):
    assert (
        by_id(read_saved(tmp_path, "a.tsv.gz", gzip.compress(SAVED["tabs"].encode()), **COLUMNS)) == EXPECTED
    )
    western = table().encode("cp1252")
    assert by_id(read_saved(tmp_path, "a.txt", western, encoding="cp1252", **COLUMNS)) == EXPECTED
    with pytest.raises(ValueError, match="encoding="):
        read_saved(tmp_path, "a.csv", western, **COLUMNS)


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        (["10", "9", "09"], {}, [{1, 2}, {0}]),
        (["1e1", "9.5", "10.0", "-3"], {}, [{3}, {1}, {0, 2}]),
        ([f"{10**20 + 1}", f"{10**20}"], {}, [{1}, {0}]),
        (["10,25", "1,500", "2"], {}, [{1}, {2}, {0}]),
        (["1022024", "15012024"], {}, [{1}, {0}]),
        (["1022024", "5022024"], {"date_format": "%d%m%Y", "period": "week"}, [{0}, {1}]),
        (["1st Oct. 2024", "22nd Sept 2024", "3rd May 2024"], {}, [{2}, {1}, {0}]),
        (["10:00", "9:30"], {}, [{1}, {0}]),
        (["01.2025", "02.2024"], {}, [{1}, {0}]),
        (["13\u00a0Jan\u00a02024 1:00\u202fPM", "13 Jan 2024 13:00"], {}, [{0, 1}]),
        (["1/13/2024 1:00 PM", "1/13/2024 12:30 AM", "1/13/2024"], {}, [{2}, {1}, {0}]),
        (["2024-01-02T00:30+02:00", "2024-01-01T23:00Z", "2024-01-01 22:30+00:00"], {}, [{0, 2}, {1}]),
        (["2024-01-02T00:30+02:00", "2024-01-01T23:00Z"], {"period": "day"}, [{1}, {0}]),
        (["2024-12-29", "2024-12-30", "2025-01-05 23:59"], {"period": "week"}, [{0}, {1, 2}]),
        (["2024-01-31", "2023-01-01", "2024-01-01"], {"period": "month"}, [{1}, {0, 2}]),
        (["1500-01-01", "2024-01-01 00:00:00.000000001", "9999-01-01"], {}, [{0}, {1}, {2}]),
        (["01/03/2024", "01/02/2024"], {}, [{1}, {0}]),
        (["01/02/2024", "02/01/2024"], {"date_format": "%d/%m/%Y"}, [{1}, {0}]),
        (["01/02/2024 9:00", "02/01/2024"], {"date_format": "%m/%d/%Y"}, [{0}, {1}]),
        (["2024 10h00", "2024 09h00"], {"date_format": "%Y %Hh%M"}, [{1}, {0}]),
        (["86400", "86399", "0"], {"date_format": "unix", "period": "day"}, [{1, 2}, {0}]),
        (["45322.5", "45323", "45292"], {"date_format": "excel", "period": "month"}, [{0, 2}, {1}]),
    ],
)
def test_times_sort_as_times(tmp_path, times, options, expected):
    assert sets_at(tmp_path, times, **options) == expected


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["01/02/2024", "02/01/2024"], {}, "day-first and month-first.*date_format="),
        (["01/02/2024", "01/03/2024"], {"period": "month"}, "ambiguous"),
        (["24/01/31", "24/02/01"], {}, "year-first"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "line 4: the time '01/15/2024'"),
        (["2024-02-01", "2024-02-30"], {}, "line 3"),
        (["2024-02-01 10:00Z", "2024-02-01 11:00"], {}, "line 3.*no time zone"),
        (["1", "soon"], {}, "line 3.*not a number"),
        (["900", "1,200"], {}, "line 3.*thousands or decimals"),
        (["1706700000000"], {"date_format": "unix", "period": "day"}, "too large.*unix-ms"),
        (["1", "2"], {"period": "day"}, "needs dates"),
        (["2024-02-01"], {"date_format": "%d/%m/%Y"}, "line 2.*does not fit '%d/%m/%Y'"),
        (["1"], {"period": "fortnight"}, "day, week, month"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, times, options, message):
    with pytest.raises(ValueError, match=message):
        sets_at(tmp_path, times, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table() + "\n8,2024-01", "line 7: the rows above have 3 cells, and this row 2"),
        (table() + "8,2024-01-01,a,b\n", "line 6: .*this row 4"),
        (table() + "8,2024-01-01,a,\n", "line 6: .*this row 4"),
        (table().replace("NA", '"NA'), "line 2: a quote"),
        (table().replace("NA", '"NA').replace("café", '"café"'), "line 2: a quote"),
        (table().replace("sku", "code"), "no column 'sku'; its columns are 'customer', 'date', 'code'"),
        (table("{0},{1},{2},{2}\n"), "more than one column 'sku'"),
        ("", "no header"),
    ],
)
def test_malformed_tables_are_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_saved(tmp_path, "a.csv", text, **COLUMNS)


def test_incomplete_rows_are_counted_and_skipped_only_on_request(tmp_path):
    text = table() + ",Total,x\n8,NA,y\n9,2024-01-01, \n"
    with pytest.raises(ValueError, match=r'3 rows have.*line 6 \(no id.*\'x\'.*missing="skip"'):
        read_saved(tmp_path, "a.csv", text, **COLUMNS)
    X = read_saved(tmp_path, "a.csv", text, missing="skip", **COLUMNS)
    assert (by_id(X), len(X.items)) == (EXPECTED, 4)


def test_several_files_are_one_table_with_one_date_format(tmp_path):
    (tmp_path / "1.csv").write_text("customer,date,sku\na,01/02/2024,x\na,02/01/2024,y\n")
    (tmp_path / "2.csv").write_text("sku;date;customer\nz;01/02/2024;a\nx;31/01/2024;b\n")
    for files in tmp_path, tmp_path / "*.csv", [tmp_path / "2.csv", str(tmp_path / "1.csv")]:
        assert by_id(gpuseq.read(files, **COLUMNS)) == {"a": [{"y"}, {"x", "z"}], "b": [{"x"}]}
    pq.write_table(pa.table({"customer": [7], "date": ["31/01/2024"], "sku": ["x"]}), tmp_path / "3.parquet")
    with pytest.raises(ValueError, match="text in some files"):
        gpuseq.read(tmp_path, **COLUMNS)


def test_files_that_spell_whole_numbers_differently_are_refused(tmp_path):
    (tmp_path / "1.csv").write_text("customer,date,sku\n17850,1,x\n")
    (tmp_path / "2.csv").write_text("customer,date,sku\n17850.0,2,x\n")
    with pytest.raises(ValueError, match=r"ids are written like '17850\.0' in some files"):
        gpuseq.read(tmp_path, **COLUMNS)


def test_typed_times_of_several_files(tmp_path):
    def read(*times):
        for sku, (time, kind) in enumerate(times):
            events = pa.table({"customer": [1], "date": pa.array([time], kind), "sku": [sku]})
            pq.write_table(events, tmp_path / f"{sku}.parquet")
        return gpuseq.read(tmp_path, **COLUMNS)[0]

    assert read((2, pa.duration("s")), (5, pa.duration("ms"))) == [{1}, {0}]
    with pytest.raises(ValueError, match="zones in only some"):
        read((0, pa.timestamp("ms", "Asia/Tokyo")), (0, pa.timestamp("ms")))


@pytest.mark.parametrize("title", ["Week -1", "[Sales]", "Sales week 1 final"])
def test_a_title_does_not_decide_the_format(tmp_path, title):
    assert by_id(read_saved(tmp_path, "a.txt", f"{title}\n{table()}", **COLUMNS)) == EXPECTED


def test_a_written_table_reads_beside_one_with_other_columns(tmp_path):
    (tmp_path / "1.csv").write_text(table().replace("2024-", "").replace("-", ""))
    gpuseq.write({"8": [[7]]}, tmp_path / "2.csv")
    assert by_id(gpuseq.read(tmp_path, **COLUMNS)) == EXPECTED | {"8": [{"7"}]}


def test_parquet_events_in_several_row_groups(tmp_path):
    events = pa.table(dict(zip(["Customer", "date", "sku"], zip(*ROWS, strict=True), strict=True)))
    pq.write_table(events, tmp_path / "a.parquet", row_group_size=2)
    assert by_id(gpuseq.read(tmp_path / "a.parquet", **COLUMNS)) == EXPECTED


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes on the sales"])
    sheet = book.create_sheet("Sales")
    for row in [[], ["Sales"], ["Customer", "Date", "SKU"], *ROWS, [], [8, datetime(2024, 1, 1, 9), 1e23]]:
        sheet.append(row)
    book.save(path)
    assert by_id(gpuseq.read(path, **COLUMNS)) == EXPECTED | {"8": [{str(10**23)}]}
    (tmp_path / "~$a.xlsx").write_text("Excel's lock")
    assert len(gpuseq.read(tmp_path / "*.xlsx", **COLUMNS)) == 3
    book.copy_worksheet(sheet).append([None, datetime(2024, 1, 1), "x"])
    book.save(path)
    with pytest.raises(ValueError, match="sheet="):
        gpuseq.read(path, **COLUMNS)
    with pytest.raises(ValueError, match="row 10"):
        gpuseq.read(path, sheet="Sales Copy", **COLUMNS)


def test_csv_for_people_holds_no_formula_and_reads_back(tmp_path):
    risky, path = ["=1+1", "@x", "+1", "-a", "'=b"], tmp_path / "a.csv"
    write_csv(path, ["customer", "date", "sku"], [(text, -1.5, text) for text in risky])
    assert list(csv.reader(path.read_text().splitlines()))[1:] == [[f"'{t}", "-1.5", f"'{t}"] for t in risky]
    assert by_id(gpuseq.read(path, **COLUMNS)) == {text: [{text}] for text in risky}
