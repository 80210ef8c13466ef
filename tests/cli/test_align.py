import csv
import json
from pathlib import Path

import pytest

import gpuseq
from tests import samples
from tests.command_line import refusal, run


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """The queries' items are text and the corpus's are numbers, and CSV changes how both show their ids."""
    monkeypatch.chdir(tmp_path)
    queries = [[list(map(str, items)) for items in sequence] for sequence in samples.sequences([3, 4])]
    Path("x.json").write_text(json.dumps(dict(zip(["=a", "b"], queries, strict=True))))
    gpuseq.write(gpuseq.pack(samples.sequences([2, 5, 4], seed=1), ids=[1.0, 2.0, 2.5]), "y.parquet")


@pytest.mark.parametrize("options", ["", "--item-weights idf --cost containment"])
def test_it_explains_every_row_of_neighbors(options):
    run(f"neighbors x.json y.parquet -k 3 -o near.csv {options}")
    rows = list(csv.DictReader(Path("near.csv").read_text().splitlines()))
    assert len(rows) == 6
    for row in rows:
        title = run(f"align x.json y.parquet {row['id']} {row['neighbor']} {options}").stdout.splitlines()[0]
        assert float(title.split()[-1]) == pytest.approx(float(row["distance"]), abs=1e-5)


def test_each_id_is_looked_for_in_its_own_file():
    assert "y.parquet has no sequence 'b'" in refusal("align x.json y.parquet b b")
    assert "x.json has no sequence '2.5'" in refusal("align x.json y.parquet 2.5 b")


@pytest.mark.parametrize("words", ["b", "y.parquet b 1 2"])
def test_too_few_or_too_many_arguments(words):
    assert "one file or two" in refusal(f"align x.json {words}")


@pytest.fixture
def visits():
    rows = ["=ann,2024-01-01,=1+1", "=ann,2024-03-01,<b>", "bob,2025-01-01,=1+1", "bob,2025-01-31,flu"]
    Path("visits.csv").write_text("\n".join(["id,date,item", *rows]))
    return "align visits.csv =ann bob --sequence id --time date --item item"


def test_a_table_for_a_spreadsheet(visits):
    run(f"{visits} -o steps.csv")
    first, second = csv.DictReader(Path("steps.csv").read_text().splitlines())
    assert (first["op"], first["in both"]) == ("keep", "'=1+1")
    assert (second["only in a"], second["only in b"], second["cost"]) == ("<b>", "flu", "1.0")


def test_a_page_and_a_picture(visits):
    run(f"{visits} -o steps.html")
    assert "<h3>a is =ann, and b is bob</h3>" in Path("steps.html").read_text()
    assert "&lt;b&gt;" in Path("steps.html").read_text()
    run(f"{visits} -o steps.PNG")
    assert Path("steps.PNG").read_bytes().startswith(b"\x89PNG")


def test_the_output_is_checked_first(visits):
    assert "also the input" in refusal(f"{visits} -o visits.csv")
    assert "cannot tell what to write" in refusal(f"{visits} -o steps.docx")
