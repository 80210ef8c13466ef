"""The benchmarks of the CUDA code run, and what they count stays within its bounds."""

import json
from importlib.util import find_spec

import pytest
import torch  # noqa: F401  The emulator stands in for torch's streams only if torch is loaded.

from benchmarks import gpu as benchmark
from benchmarks import pipeline
from benchmarks.shapes import look_alike
from gpuseq.backends.cuda import devices
from tests.emulator import emulated, require


@pytest.fixture
def xp():
    with emulated() as module:
        yield module


def test_the_gpu_benchmark_runs(xp, tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\n[ "$2" != racecheck ]\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert benchmark.main(["--quick", "--output", str(tmp_path)]) == 1
    saved = json.loads((tmp_path / "gpu.json").read_text())
    results = {row["case"]: row.get("result") for row in saved["results"]}
    assert saved["machine"][0] == devices.describe()[0]
    assert [results[f"compute-sanitizer {tool}"] for tool in benchmark.SANITIZERS] == [
        "clean",
        "FAILED",
        "clean",
    ]
    assert list(results.values()).count("FAILED") == 1
    for part in "parity", "cdist", "mean_distances", "exact 10-NN", "soft distance", "SoftEditDistance":
        assert f"| {part}" in (tmp_path / "gpu.md").read_text()
    assert benchmark.main(["--watched"]) == 0


def test_a_part_of_the_gpu_benchmark_that_fails_becomes_a_row():
    rows = list(benchmark.survived({"case": 1 / x} for x in (1, 0)))
    assert rows == [{"case": 1}, {"case": "<genexpr>: division by zero", "result": "FAILED"}]


@pytest.mark.parametrize(("name", "length", "most"), [("MathOverflow", 100, 7.2), ("synthetic", None, 16)])
def test_hot_loops_stay_lean_and_stores_coalesce(name, length, most):
    require(find_spec("cuda") and find_spec("cuda.core"), "cuda-core, from the dev extra,")
    from benchmarks.kernels import figures

    found = figures(look_alike(name, 2000, length))
    # No cell takes under four: an address, a look-up and two maxima.
    assert 4 < found["instructions"] < most
    assert 0 < found["padding"] < 0.1
    assert 1 <= found["sectors"] < 1.25


def test_no_job_on_the_stand_in_waits_more_than_twice_a_tile(tmp_path):
    rows = pipeline.rows(10_000, 5000, tmp_path, repeats=1)
    waits = [float(row[pipeline.HEADER.index("Waits a tile")]) for row in rows]
    assert len(waits) == 5
    assert all(1 <= count <= 2 for count in waits)
