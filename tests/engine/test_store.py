"""Matrices on disk: what is stored, what resumes, and what is refused."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gpuseq
from gpuseq import Measure
from gpuseq.backends.cuda import devices
from tests import reference
from tests.emulator import emulated
from tests.emulator.devices import Gpu

zarr = pytest.importorskip("zarr")

from gpuseq.engine.reductions import zarr_store  # noqa: E402

X = [[{f"item {i * j % 7}", f"item {(i + j) % 11}", "milk"} for j in range(i % 6)] for i in range(14)]
WEIGHTS = {"milk": 0.013, "item 1": 2.5}

WRITER = f"""
import os, resource, signal, sys
import gpuseq
from gpuseq.engine.reductions import zarr_store
from gpuseq.support.thresholds import using

def die_at(owner, name, fatal_call):
    calls, original = iter(range(1, 1000)), getattr(owner, name)
    def counted(*arguments):
        if next(calls) == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)
    setattr(owner, name, counted)

exec(sys.argv[2])
with using(chunk_sequences=4, largest_tile=(4, 1000, 1000)):
    gpuseq.cdist({X}, out=sys.argv[1], backend="numpy")
"""


@pytest.fixture(autouse=True)
def small_chunks(tune):
    tune(chunk_sequences=4, largest_tile=(4, 1000, 1000))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "distances.zarr"


def start_writer(path, prelude="", hash_seed=1):
    command = [sys.executable, "-B", "-c", WRITER, path, prelude]
    return subprocess.Popen(command, env=os.environ | {"PYTHONHASHSEED": str(hash_seed)})


def files(folder):
    return {
        str(file.relative_to(folder)): (file.read_bytes(), file.stat().st_ino)
        for file in folder.rglob("*")
        if file.is_file()
    }


def assert_resumes(path):
    """What is there is right or NaN, a rerun keeps it, and nothing but the matrix is left."""
    expected, kept = gpuseq.cdist(X), {}
    if path.exists():
        partial = zarr.open(path, mode="r")[:]
        assert np.isnan(partial).any()
        assert (np.isnan(partial) | (partial == expected)).all()
        kept = {name: file for name, file in files(path).items() if not name.startswith(".")}
    assert_array_equal(gpuseq.cdist(X, out=path)[:], expected)
    assert kept.items() <= files(path).items()
    assert len(files(path)) == 1 + 4 * 4


@settings(max_examples=25)
@given(
    A=st.lists(reference.sequences, max_size=10),
    B=st.none() | reference.collections,
    measure=reference.measures(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_store_has_the_bits_of_cdist(tmp_path_factory, A, B, measure, dtype):
    options = {"measure": measure, "dtype": dtype, "backend": "numpy"}
    stored = gpuseq.cdist(A, B, out=tmp_path_factory.mktemp("store") / "d.zarr", **options)
    assert_array_equal(stored[:], gpuseq.cdist(A, B, **options), strict=True)


def test_every_back_end_resumes_a_store(path, backend):
    gpuseq.cdist(X, out=path, backend="numpy")
    shutil.rmtree(path / "c/3")
    assert_array_equal(gpuseq.cdist(X, out=path, backend=backend)[:], gpuseq.cdist(X))


def test_several_emulated_gpus_share_the_chunks(path, tune):
    tune(worth_threads=0, worth_another_gpu=1)
    gpus = [Gpu(0), Gpu(1)]
    with emulated(*gpus):
        devices.backends()
        self_check = [len(gpu.launches) for gpu in gpus]
        stored = gpuseq.cdist(X * 2, out=path, backend="cuda")
    assert_array_equal(stored[:], gpuseq.cdist(X * 2))
    assert all(len(gpu.launches) > before for gpu, before in zip(gpus, self_check, strict=True))


def test_a_gpus_tile_holds_several_chunks_and_only_the_missing_are_written(path, tune, scored):
    tune(largest_tile=(9, 1000, 1000))
    with emulated():
        gpuseq.cdist(X, out=path, backend="cuda")
        assert [(len(a), len(b)) for a, b in scored] == [(8, 8), (8, 6), (6, 6)]
        (path / "c/3/1").unlink()
        kept = files(path)
        assert_array_equal(gpuseq.cdist(X, out=path, backend="cuda")[:], gpuseq.cdist(X))
    assert kept.items() < files(path).items()


def test_store_is_plain_zarr_and_says_what_it_holds(path):
    dask_array = pytest.importorskip("dask.array")
    ids = ["a", 7, 2.5, float("nan"), ("b", 1)]
    days = np.array(["2024-02-29", "2024-03-01"], "datetime64[D]")
    A, B = gpuseq.pack(X[:5], ids=ids), gpuseq.pack(X[5:7], ids=days)
    returned = gpuseq.cdist(A, B, measure=Measure("partial", "dice"), out=str(path))
    assert returned.read_only
    assert_array_equal(
        dask_array.from_zarr(path).compute(), gpuseq.cdist(A, B, measure=Measure("partial", "dice"))
    )
    attributes = zarr.open(path, mode="r").attrs
    assert attributes["row_ids"] == ["a", 7, 2.5, "nan", "('b', 1)"]
    assert attributes["column_ids"] == ["2024-02-29", "2024-03-01"]
    assert attributes["measure"].items() >= {"kind": "partial", "cost": "dice"}.items()
    assert attributes["gpuseq_format_version"] == 1


def test_long_sequences_get_smaller_chunks(path, tune):
    tune(chunk_sets=60)
    assert gpuseq.cdist(["ab" * 15] * 8, ["ab"] * 8, out=path).chunks == (2, 4)


def test_only_missing_chunks_are_computed_and_each_pair_once(path, scored):
    gpuseq.cdist(X, out=path)
    assert len(scored) == 10
    (path / "c/3/1").unlink()
    gpuseq.cdist(X, out=path)
    assert len(scored) == 11
    (path / "c/3/1").unlink()
    assert_resumes(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    "moment",
    [
        "zarr_store.Path, 'rename', 1",
        "zarr_store.ZarrStore, 'holds', 1",
        "zarr_store, 'checksum', 5",
        "zarr_store.Path, 'replace', 16",
    ],
    ids=["creating", "before any chunk", "inside a chunk", "before the last rename"],
)
def test_killed_job_resumes(path, moment):
    assert start_writer(path, f"die_at({moment})").wait() == -signal.SIGKILL
    assert_resumes(path)


def test_failed_write_names_the_cure_and_resumes(path):
    resource = pytest.importorskip("resource")
    gpuseq.cdist(X, out=path)
    shutil.rmtree(path / "c/2")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*distances.zarr: File too large; .* resumes"):
            gpuseq.cdist(X, out=path, backend="numpy")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(files(path)) == 1 + 3 * 4
    assert_resumes(path)


@pytest.mark.parametrize(
    "damage",
    [lambda raw: raw[:30], lambda raw: b"", lambda raw: bytes(len(raw)), lambda raw: b"\x01" + raw[1:]],
    ids=["truncated", "emptied", "zeroed", "altered"],
)
@pytest.mark.parametrize("chunk", ["c/0/0", "c/1/3", "c/3/1"])
def test_damaged_chunk_is_unreadable_and_is_redone(path, damage, chunk):
    gpuseq.cdist(X, out=path)
    sound = (path / chunk).read_bytes()
    (path / chunk).write_bytes(damage(sound))
    with pytest.raises(ValueError, match="checksum"):
        zarr.open(path, mode="r")[:]
    gpuseq.cdist(X, out=path)
    assert (path / chunk).read_bytes() == sound


def test_two_processes_share_a_store_whatever_their_string_hashes(path):
    writers = [start_writer(path, hash_seed=seed) for seed in (1, 2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert_array_equal(zarr.open(path, mode="r")[:], gpuseq.cdist(X))


def test_of_two_measures_that_race_for_a_path_one_is_refused(tmp_path):
    measures = ["edit", "partial"] * 2
    for attempt in range(5):
        path = tmp_path / f"{attempt}.zarr"
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(gpuseq.cdist, X, measure=measure, out=path) for measure in measures]
        winner = zarr.open(path, mode="r").attrs["measure"]["kind"]
        for measure, job in zip(measures, jobs, strict=True):
            if measure == winner:
                assert_array_equal(job.result()[:], gpuseq.cdist(X, measure=winner))
            else:
                assert "another measure" in str(job.exception())
    assert len(list(tmp_path.iterdir())) == 5


def interrupt_first_write(monkeypatch, interruption):
    """Run `interruption` while the first chunk's draft is half written."""
    checksum = zarr_store.checksum

    def once(*arguments):
        monkeypatch.setattr(zarr_store, "checksum", checksum)
        interruption()
        return checksum(*arguments)

    monkeypatch.setattr(zarr_store, "checksum", once)


def test_job_survives_another_that_overtakes_it(path, monkeypatch):
    interrupt_first_write(monkeypatch, lambda: gpuseq.cdist(X, out=path))
    assert_array_equal(gpuseq.cdist(X, out=path)[:], gpuseq.cdist(X))


def test_job_cannot_write_into_a_store_that_replaced_its_own(path, monkeypatch):
    interrupt_first_write(monkeypatch, lambda: (shutil.rmtree(path), gpuseq.cdist(X[::-1], out=path)))
    with pytest.raises(FileNotFoundError, match="removed or replaced"):
        gpuseq.cdist(X, out=path)
    assert_array_equal(zarr.open(path, mode="r")[:], gpuseq.cdist(X[::-1]))


def scaled(factor):
    return lambda common, size_a, size_b: 1 - common / (size_a + size_b) * factor


def odd_at(common):
    return lambda c, p, q: np.where((c == common) & (p == 3) & (q == 2), 0.25, 0.5)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"X": X[:-1]}, "other data"),
        ({}, {"X": X[::-1]}, "other data"),
        ({}, {"X": [sequence[::-1] for sequence in X]}, "other data"),
        ({}, {"X": gpuseq.pack(X, ids=range(1, 15))}, "other data"),
        ({}, {"Y": X[::-1]}, "other data"),
        ({"X": ["ab", "ab"]}, {"X": ["ab", "ac"]}, "other data"),
        ({"X": [[1.5], [2.5], [1.5]]}, {"X": [[1.5], [2.5], [2.5]]}, "other data"),
        ({"X": [[1.5]], "Y": [[1.5]]}, {"X": [[1.5]], "Y": [[2.5]]}, "other data"),
        ({}, {"dtype": np.float64}, "dtype float32"),
        *(
            ({"measure": Measure(**shared | one)}, {"measure": Measure(**shared | other)}, "another measure")
            for shared, one, other in [
                ({}, {}, {"kind": "partial"}),
                ({}, {}, {"normalize": "length"}),
                ({"cost": "lift"}, {"universe": 20}, {"universe": 21}),
                ({}, {"item_weights": {"item 1": 2}}, {"item_weights": {"item 2": 2}}),
                ({}, {"cost": scaled(1)}, {"cost": scaled(2)}),
                ({}, {"cost": odd_at(1)}, {"cost": odd_at(2)}),
                ({"item_weights": WEIGHTS}, {"cost": scaled(1)}, {"cost": scaled(2)}),
                ({}, {"insert": lambda size: size}, {"insert": lambda size: size / 2}),
                ({"kind": "partial"}, {"delete": lambda size: size}, {"delete": lambda size: size / 2}),
            ]
        ),
    ],
)
def test_store_of_another_job_is_refused_and_untouched(path, first, second, reason):
    gpuseq.cdist(**{"X": X} | first, out=path)
    before = files(path), set(path.iterdir())
    with pytest.raises(ValueError, match=reason):
        gpuseq.cdist(**{"X": X} | second, out=path)
    assert (files(path), set(path.iterdir())) == before


def test_same_job_is_recognised_however_it_is_spelled(path):
    gpuseq.cdist(X, measure=Measure(cost=scaled(1), item_weights=WEIGHTS), out=path)
    before = files(path)
    repacked = gpuseq.pack(gpuseq.pack([["unused"], *X[::-1]])[:0:-1], ids=range(len(X)))
    same = Measure(
        cost=lambda c, p, q: 1 - c / (q + p), insert=1.0, item_weights=dict(reversed(WEIGHTS.items()))
    )
    gpuseq.cdist(repacked, X, measure=same, out=path)
    assert files(path) == before


def recompressed(path):
    original = gpuseq.cdist(X, out=path)
    zarr.create_array(
        path, data=original[:], attributes=dict(original.attrs), fill_value=np.nan, overwrite=True
    )


def from_the_future(path):
    gpuseq.cdist(X, out=path)
    zarr.open(path, mode="r+").attrs["gpuseq_format_version"] = 2


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.write_text("notes"), "not a matrix that gpuseq wrote"),
        (lambda path: (path.mkdir(), (path / "notes").write_text("mine")), "not a matrix"),
        (lambda path: (path.mkdir(), (path / "zarr.json").write_text("{")), "not a matrix"),
        (lambda path: zarr.create_array(path, data=np.ones((14, 14), np.float32)), "not a matrix"),
        (zarr.create_group, "not a matrix"),
        (recompressed, "another shape or encoding"),
        (from_the_future, "needs a newer gpuseq"),
    ],
)
def test_anything_else_at_the_path_is_refused_and_untouched(path, make, reason):
    make(path)
    before = files(path.parent)
    with pytest.raises(ValueError, match=reason):
        gpuseq.cdist(X, out=path)
    assert files(path.parent) == before


def test_empty_folder_becomes_the_store_even_where_nothing_can_be_renamed_onto_it(path, monkeypatch):
    def as_on_windows(source, target, rename=Path.rename):
        if target.exists():
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    path.mkdir()
    assert_array_equal(gpuseq.cdist(X, out=path)[:], gpuseq.cdist(X))


@pytest.mark.parametrize(
    ("call", "options", "error", "message"),
    [
        (gpuseq.cdist, {"out": "d.npy"}, ValueError, "must end in .zarr"),
        (gpuseq.cdist, {"out": "memory://d.zarr"}, ValueError, "not a URL"),
        (gpuseq.cdist, {"out": "absent/d.zarr"}, FileNotFoundError, "no folder"),
        (gpuseq.cdist, {"out": "d.zarr", "dtype": int}, ValueError, "dtype"),
        (gpuseq.cdist, {"out": "d.zarr", "backend": "abacus"}, ValueError, "unknown backend"),
        (gpuseq.pdist, {"out": "d.zarr"}, TypeError, "only cdist"),
    ],
)
def test_bad_request_writes_nothing(tmp_path, monkeypatch, call, options, error, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        call(X, **options)
    assert not any(tmp_path.iterdir())


def test_matrix_larger_than_the_disk_is_refused_at_once(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500))
    with pytest.raises(OSError, match="needs 784 bytes") as refusal:
        gpuseq.cdist(X, out=path)
    assert refusal.value.errno == errno.ENOSPC
    assert not path.exists()


def test_unfinished_store_of_format_1_resumes(path, tune):
    """Never regenerate this store: it stands for those that users hold."""
    shutil.copytree(Path(__file__).parents[1] / "stores" / "format-1.zarr", path)
    tune(chunk_sequences=2000)
    measure = Measure(cost=reference.hamming, delete=reference.by_size, item_weights={"milk": 2})
    before = files(path)
    resumed = gpuseq.cdist(X[:6], measure=measure, out=path)
    assert_array_equal(resumed[:], gpuseq.cdist(X[:6], measure=measure))
    assert before.items() < files(path).items()


def timed(step):
    return gpuseq.pack(X[:6], times=[np.arange(len(sets)) * step for sets in X[:6]])


def test_a_store_of_format_1_resumes_from_sequences_that_now_have_times(path, tune):
    shutil.copytree(Path(__file__).parents[1] / "stores" / "format-1.zarr", path)
    tune(chunk_sequences=2000)
    measure = Measure(cost=reference.hamming, delete=reference.by_size, item_weights={"milk": 2})
    assert_array_equal(
        gpuseq.cdist(timed(3), measure=measure, out=path)[:], gpuseq.cdist(X[:6], measure=measure)
    )


def test_a_store_of_a_timed_measure_refuses_other_times(path):
    measure = Measure(time_cost=0.1, window=9)
    for _ in range(2):
        stored = gpuseq.cdist(timed(3), measure=measure, out=path)
        assert_array_equal(stored[:], gpuseq.cdist(timed(3), measure=measure))
    for sequences, other in (timed(4), measure), (X[:6], measure), (timed(3), Measure(time_cost=0.1)):
        with pytest.raises(ValueError, match="measure" if other != measure else "data|sequences"):
            gpuseq.cdist(sequences, measure=other, out=path)


def test_a_store_refuses_another_hierarchy(path):
    def under(second):
        return Measure(hierarchy=gpuseq.Hierarchy.from_parents({"item 1": "food", second: "food"}))

    for _ in range(2):
        assert_array_equal(
            gpuseq.cdist(X, measure=under("item 2"), out=path)[:], gpuseq.cdist(X, measure=under("item 2"))
        )
    for other in under("item 3"), Measure():
        with pytest.raises(ValueError, match="measure"):
            gpuseq.cdist(X, measure=other, out=path)
