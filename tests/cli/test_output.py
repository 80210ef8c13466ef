"""A command never spoils a file that was there, and the text that it writes stays text."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.command_line import refusal, run


@pytest.fixture(autouse=True)
def _in_a_folder_with_sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text(json.dumps([[[n % 7], [n]] for n in range(25)]))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    "line",
    [
        "matrix s.json --backend numpy -o d.npy",
        "matrix s.json --backend numpy -o d.csv",
        "neighbors s.json --backend numpy -o d.parquet",
        "convert s.json d.parquet",
    ],
)
def test_a_full_disk_leaves_the_old_file(line):
    (output := Path(line.split()[-1])).write_text("old")
    program = "import resource as r, gpuseq.cli; r.setrlimit(r.RLIMIT_FSIZE, (512, 512)); gpuseq.cli.main()"
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, *line.split()], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot write {output}: File too large" in done.stderr
    assert (output.read_text(), sorted(Path().iterdir())) == ("old", [output, Path("s.json")])


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("w.csv", "matrix s.json --item-weights w.csv -o w.csv"),
        ("w.csv", "neighbors s.json --item-weights w.csv -o w.csv"),
        ("w.csv", "cluster s.json --item-weights w.csv -o w.csv"),
        ("w.csv", "matrix s.json --item-names w.csv -o w.csv"),
        ("d.ids.csv", "matrix d.ids.csv -o d.npy"),
        ("d.ids.csv", "matrix s.json --item-weights d.ids.csv -o d.npy"),
        ("a-element-labels.txt", "convert a-seqs.txt a-element-labels.txt"),
    ],
)
def test_no_output_replaces_a_file_that_is_read(name, line):
    Path("a-seqs.txt").write_text("1;1\n")
    Path(name).write_text('{"1": 2}')
    assert f"{name} is also the input" in refusal(line)
    assert Path(name).read_text() == '{"1": 2}'


def test_ids_stay_one_cell_of_text():
    ids = ["a\rb", "a;=1+1", "c"]
    Path("s.json").write_text(json.dumps({id: [[1]] for id in ids}))
    run("neighbors s.json -k 1 -o n.csv")
    for text in run("cluster s.json -k 1").stdout, Path("n.csv").read_bytes().decode():
        rows = list(csv.reader(io.StringIO(text, newline="")))
        assert [row[0] for row in rows[1:]] == ["a\rb", "a;'=1+1", "c"]


def test_a_model_takes_a_wide_table_and_its_items_as_text():
    Path("s.csv").write_text("a,b\n" + "".join(f"{n % 7},{n}\n" for n in range(25)))
    run("train s.json -o model --steps 2 --dimensions 8")
    run("embed model s.json -o numbers.npy")
    run("embed model s.csv --steps a:b -o texts.npy")
    assert np.allclose(np.load("numbers.npy"), np.load("texts.npy"), atol=1e-6)
    assert "Wrote a model" in run("train s.csv --steps a:b --steps 2 -o wide --dimensions 8").stdout
