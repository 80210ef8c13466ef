"""`gpuseq matrix`, `neighbors`, `demo` and `info`."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import gpuseq
from gpuseq.io.results import write_matrix_csv
from tests.command_line import refusal, run

SEQUENCES = {"=1+1": [[1, 2], [3]], 'b, "c"': [[1], [3], [4]], "007": [[4, 5, 6]]}
GUARDED = ["'=1+1", 'b, "c"', "007"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x.json").write_text(json.dumps(SEQUENCES))


def test_matrix_as_npy_with_its_ids():
    assert "3 x 3" in run("matrix x.json -o d.npy --measure partial --cost dice").stdout
    assert (np.load("d.npy") == gpuseq.cdist(SEQUENCES, measure=gpuseq.Measure("partial", "dice"))).all()
    assert pd.read_csv("d.ids.csv", dtype=str)["id"].tolist() == GUARDED


def test_matrix_of_two_files_as_csv():
    Path("y.json").write_text('{"y": [[1, 9]]}')
    Path("w.json").write_text('{"1": 0.5, "9": 3}')
    run("matrix x.json y.json -o d.csv --item-weights w.json")
    table = pd.read_csv("d.csv", dtype={"id": str, "y": np.float32})
    expected = gpuseq.cdist(SEQUENCES, [[[1, 9]]], measure=gpuseq.Measure(item_weights={1: 0.5, 9: 3}))
    assert (table["id"].tolist(), table["y"].tolist()) == (GUARDED, expected[:, 0].tolist())
    run("matrix x.json y.json --out d.npy --normalize none")
    assert pd.read_csv("d.ids.csv")["axis"].tolist() == ["row"] * 3 + ["column"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_of_many_parts_as_csv(dtype):
    matrix, ids = np.random.default_rng(0).random((3000, 900), dtype) ** 9, np.arange(3000) - 5
    write_matrix_csv(Path("d.csv"), matrix, ids, ids[:900])
    table = pd.read_csv("d.csv", index_col="id", engine="pyarrow")
    assert (table.index.tolist(), list(map(int, table))) == (ids.tolist(), ids[:900].tolist())
    assert (table.to_numpy(dtype) == matrix).all()


@pytest.mark.parametrize(("shape", "text"), [((2, 0), '"id"\n0\n1\n'), ((0, 2), '"id","0","1"\n')])
def test_an_empty_matrix_as_csv(shape, text):
    write_matrix_csv(Path("d.csv"), np.zeros(shape), *map(np.arange, shape))
    assert Path("d.csv").read_text() == text


def test_a_number_in_one_file_matches_its_text_in_the_other():
    Path("events.csv").write_text("sequence,time,item\na,1,4\na,1,5\na,1,06\n")
    run("matrix x.json events.csv -o d.npy")
    assert np.load("d.npy")[2, 0] == 0.5


@pytest.mark.parametrize(
    ("name", "read", "ids"), [("n.csv", pd.read_csv, GUARDED), ("n.parquet", pd.read_parquet, [*SEQUENCES])]
)
def test_neighbors(name, read, ids):
    run(f"neighbors x.json -k 2 -o {name}")
    distances, indices = gpuseq.kneighbors(SEQUENCES, k=2)
    table = read(name)
    assert table["id"].tolist() == np.repeat(ids, 2).tolist()
    assert table["rank"].tolist() == [1, 2] * 3
    assert table["neighbor"].tolist() == [ids[index] for index in indices.flat]
    assert table["distance"].tolist() == pytest.approx(distances.ravel())
    run(f"neighbors x.json --radius 1.5 -o {name}")
    assert read(name)["neighbor"].tolist() == [ids[1], ids[0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("matrix absent.json -o old.npy", "absent.json"),
        ("matrix x.json -o old.npy --cost hamming", "choose from jaccard"),
        ("matrix x.json -o old.npy --backend abacus", "choose from auto"),
        ("matrix x.json -o d.txt", r"\.npy or \.csv or \.zarr"),
        ("matrix x.json -o absent/d.npy", "cannot write absent/d.npy"),
        ("matrix events.csv -o events.csv", "also the input"),
        ("matrix x.json --item-names events.csv -o events.csv", "also the input"),
        ("matrix old.ids.csv -o old.npy", "old.ids.csv is also the input"),
        ("embed x.json old.ids.csv -o old.npy", "old.ids.csv is also the input"),
        ("train events.csv --item-weights x.json -o x.json", "also the input"),
        ("neighbors x.json -k 1 --radius 1 -o n.csv", "not both"),
        ("neighbors x.json -k 3 -o n.csv", "number of others, 2"),
    ],
)
def test_an_error_is_one_line_and_touches_no_file(line, message):
    Path("old.npy").write_text("old")
    for name in "events.csv", "old.ids.csv":
        Path(name).write_text("sequence,time,item\na,1,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.fullmatch(f"error: .*{message}.*", refusal(line))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_the_old_file_and_no_other(tmp_path, number):
    (tmp_path / "x.json").write_text(json.dumps([[[i % 7] for i in range(100_000)]] * 2))
    (tmp_path / "d.npy").write_text("old")
    line = [sys.executable, "-m", "gpuseq", "matrix", tmp_path / "x.json", "-o", tmp_path / "d.npy"]
    with subprocess.Popen([*line, "--backend", "numpy"]) as process:
        while len(list(tmp_path.iterdir())) == 2 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.npy", "x.json"]
    assert (tmp_path / "d.npy").read_text() == "old"


def test_demo_finds_the_classes():
    printed = run("demo --count 600 --backend cpu").stdout
    assert "600 x 600 distances" in printed
    assert float(re.search(r"same class for ([\d.]+)%", printed)[1]) > 85


def test_demo_says_that_it_is_compiling_only_when_it_is(monkeypatch):
    assert "Compiling" not in run("demo --count 20 --backend numpy").stdout
    for _ in range(2):
        printed = run("demo --count 600 --backend cpu").stdout
    assert "Compiling" not in printed

    def with_new_kernels(*given, cdist=gpuseq.cdist, **named):
        numba.njit(lambda: 1)()
        return cdist(*given, **named)

    monkeypatch.setattr(gpuseq, "cdist", with_new_kernels)
    assert run("demo --count 600 --backend cpu").stdout.count("Compiling") == 1


def test_info_names_each_back_end():
    lines = run("info").stdout.splitlines()
    assert [line.split()[0] for line in lines[1:]] == ["cuda", "cpu", "numpy"]
    assert re.search(r"cuda +(available|unavailable: .{20})", lines[1])


def test_version_and_short_help():
    assert run("--version").stdout == f"gpuseq {gpuseq.__version__}\n"
    assert "--radius" in run("neighbors -h").stdout
