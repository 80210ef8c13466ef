"""Bulk calls on a real Dask cluster: worker processes, on loopback."""

import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gpuseq
from gpuseq import Measure
from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.datasets import Uniform, make_sequences
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.matrix import Matrix
from tests import reference
from tests.command_line import run
from tests.emulator import emulated
from tests.emulator.devices import Gpu

distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")

from gpuseq.engine.executors import dask_worker  # noqa: E402
from gpuseq.engine.executors.dask import DaskExecutor, batches  # noqa: E402

X = make_sequences(120, length=5, set_size=3, n_items=30, seed=0)


@pytest.fixture(scope="module")
def client():
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "scheduler_kwargs": no_dashboard, "silence_logs": "CRITICAL"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_tasks(tune):
    tune(smallest_task=150, chunk_sequences=20)


def jobs_held(client):
    held = client.run(lambda dask_worker: [name for name in dask_worker.plugins if name.startswith("gpuseq")])
    return [name for names in held.values() for name in names]


@settings(max_examples=8)
@given(A=reference.collections, B=st.none() | reference.collections, measure=reference.measures())
def test_matrix_has_the_local_bits_for_any_measure(client, A, B, measure):
    options = {"measure": measure, "dtype": np.float64, "backend": "numpy"}
    assert_array_equal(
        gpuseq.cdist(A, B, client=client, **options), gpuseq.cdist(A, B, **options), strict=True
    )


@pytest.mark.parametrize(
    ("call", "inputs"),
    [
        (gpuseq.cdist, [X]),
        (gpuseq.cdist, [X[:3], X]),
        (gpuseq.pdist, [X]),
        (gpuseq.pdist, [X[:1]]),
        (gpuseq.paired, [X, X[::-1]]),
        (gpuseq.paired, [[], []]),
    ],
)
def test_every_matrix_call_has_the_local_bits(client, call, inputs):
    expected, reports = call(*inputs), []
    out = np.full_like(expected, np.nan)
    assert call(*inputs, client=client, out=out, progress=lambda *report: reports.append(report)) is out
    assert_array_equal(out, expected)
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1]
    assert not jobs_held(client)


def assert_same_neighbours(client, *inputs, k, radius, **options):
    found, expected = (gpuseq.kneighbors(*inputs, k=k, **options, client=c) for c in (client, None))
    assert_array_equal(found, expected)
    found, expected = (
        gpuseq.radius_neighbors(*inputs, radius=radius, **options, client=c) for c in (client, None)
    )
    for field in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, field), getattr(expected, field))


@settings(max_examples=8)
@given(
    A=st.lists(reference.sequences, min_size=4, max_size=12),
    B=st.none() | st.lists(reference.sequences, min_size=3, max_size=8),
    measure=reference.measures(),
)
def test_neighbours_are_the_local_ones_for_any_measure(client, A, B, measure):
    assert_same_neighbours(client, A, B, k=3, radius=2, measure=measure, backend="numpy")


@pytest.mark.parametrize("measure", ["edit", "partial", Measure(insert=2)])
@pytest.mark.parametrize("queries", [None, slice(7)])
def test_neighbours_keep_the_order_of_ties_and_duplicates(client, measure, queries):
    tied = make_sequences(150, length=Uniform(0, 6), set_size=1, n_items=4, item=Uniform(0, 3), seed=1)
    inputs = [tied] if queries is None else [tied[queries], tied]
    assert_same_neighbours(client, *inputs, k=12, radius=1, measure=measure)


@pytest.mark.parametrize("max_pairs", [10, 5000], ids=["in one task", "over all tasks"])
def test_too_many_pairs_are_refused(client, max_pairs):
    with pytest.raises(MemoryError, match=f"more than {max_pairs:,} pairs"):
        gpuseq.radius_neighbors(X, radius=np.inf, max_pairs=max_pairs, client=client)


def test_commands_take_a_scheduler(client, tmp_path):
    def command(name, output, *options):
        run(name, tmp_path / "x.json", "-o", tmp_path / output, *options)

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    gpuseq.write(X, tmp_path / "x.json")
    for name, output in [("matrix", "d.zarr"), ("neighbors", "remote.csv")]:
        before = tasks_run()
        command(name, output, "--scheduler", client.scheduler.address)
        assert tasks_run() > before
    command("neighbors", "local.csv")
    assert (tmp_path / "remote.csv").read_text() == (tmp_path / "local.csv").read_text()
    assert_array_equal(zarr.open(tmp_path / "d.zarr", mode="r")[:], gpuseq.cdist(X))


def test_workers_write_and_repair_a_store_that_resumes_anywhere(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for where in (client, None, client):
        assert_array_equal(gpuseq.cdist(X, out="d.zarr", client=where)[:], gpuseq.cdist(X))
        (tmp_path / "d.zarr/c/0/1").unlink()
        os.truncate(tmp_path / "d.zarr/c/4/2", 100)


def test_sequences_reach_each_worker_once(client, tmp_path):
    log = tmp_path / "unpacked"

    def insert(size):
        with log.open("a") as file:
            print(os.getpid(), size, file=file)
        return 1

    gpuseq.cdist(X, measure=Measure(insert=insert), client=client)
    calls = log.read_text().splitlines()
    assert len(calls) == len(set(calls))
    assert {int(call.split()[0]) for call in calls} == {os.getpid(), *client.run(os.getpid).values()}


def test_tasks_are_balanced_by_cells():
    lengths = np.repeat([100, 2], [2000, 20_000])
    job = Job(gpuseq.Sequences.from_codes(lengths, np.zeros(lengths.sum(), int), [], []), None, "edit")
    tasks = batches(Matrix(job, None), [dask_worker.Capacity(TileLimits(2000, 10**6, 10**6), 0)], threads=6)
    loads = [sum(map(job.work_in, tiles)) for tiles in tasks]
    assert sum(loads) == job.work
    assert max(loads) < 1.1 * job.work / (16 * 6)
    assert len(loads) < 300


def test_graph_of_a_million_sequences_stays_small(client):
    million = gpuseq.Sequences.from_codes(np.ones(10**6, int), np.ones(10**6, int), np.zeros(10**6, int), [0])
    job, sizes = Job(million, None, "edit"), []

    class Watched(Matrix):
        def collect(self, *given):
            sizes.append(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
            if len(sizes) == 40:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        DaskExecutor(client, "numpy", None, False).run(Watched(job, np.empty(0, np.float32)))
    assert 0 < max(sizes) <= 20


def test_interruption_stops_running_tasks_and_the_next_call_works(client, tune):
    tune(largest_task=1e6)
    slow = [[1], *[[1, 2] * 50_000] * 2]  # minutes on the NumPy back end

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gpuseq.paired(slow, slow, client=client, backend="numpy", progress=interrupt)
    for worker in client.nthreads():
        assert client.submit(abs, -1, workers=worker, pure=False).result(timeout=30) == 1
    assert not jobs_held(client)
    assert_array_equal(gpuseq.cdist(X[:9], client=client), gpuseq.cdist(X[:9]))


def test_error_on_a_worker_reaches_the_caller(client):
    caller = os.getpid()
    measure = Measure(insert=lambda size: 1 if os.getpid() == caller else -1)
    with pytest.raises(ValueError, match="the insert function gave -1"):
        gpuseq.cdist(X, measure=measure, client=client)
    assert not jobs_held(client)


def test_job_of_a_killed_client_is_cleared_by_the_next(client):
    program = (
        "import os, sys, gpuseq; gpuseq.cdist(['ab'], client=sys.argv[1], progress=lambda *_: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", program, client.scheduler.address]).returncode == 9
    assert len(jobs_held(client)) == 2
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.client_comms)) > 1:
        time.sleep(0.01)
    gpuseq.cdist(["ab"], client=client)
    assert not jobs_held(client)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"client": 8786}, TypeError, "Dask Client"),
        ({"client": "127.0.0.1:port"}, ValueError, "not a scheduler's address"),
        ({"backend": "abacus"}, ValueError, "unknown backend"),
        ({"workers": 0}, ValueError, "at least 1"),
    ],
)
def test_bad_options_are_refused_before_any_work(client, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        gpuseq.cdist(X, out=tmp_path / "d.zarr", **{"client": client} | options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("preloads", "used"), [([], {0, 1}), (["dask_cuda.initialize"], {0})])
def test_worker_uses_all_emulated_gpus_unless_dask_cuda_gave_it_one(monkeypatch, tune, preloads, used):
    for module in preloads:
        monkeypatch.setitem(sys.modules, module, None)
    plugin = dask_worker.JobPlugin(Matrix(Job(X, None, "edit"), None), "cuda", 1)
    tune(worth_another_gpu=1)
    with emulated(*(gpus := [Gpu(0), Gpu(1)])):
        assert plugin.capacity().gpus == len(used)
    assert {gpu.id for gpu in gpus if gpu.has_context} == used


def test_a_gpu_workers_task_holds_several_of_the_gpus_own_tiles(tune):
    job, gpu = Job(X, None, "edit"), Gpu(0, free_memory=1 << 20)
    out = np.full(job.shape, np.nan, np.float32)
    matrix = Matrix(job, out)
    plugin = dask_worker.JobPlugin(matrix, "cuda", 1)
    plugin.setup(worker=None)
    tune(worth_threads=0)
    with emulated(gpu):
        capacity = plugin.capacity()
        tasks = list(batches(matrix, [capacity], threads=100))
        assert [tile for task in tasks for tile in task] == list(matrix.tiles(capacity.limits))
        assert len(tasks[0]) == 4
        for task in tasks:
            results = plugin.perform(dask_worker.Task(task, list(map(matrix.request, task))))
            for tile, result in zip(task, results, strict=True):
                matrix.collect(tile, result, NumpyBackend(), Threads())
    assert_array_equal(out, gpuseq.cdist(X))


@pytest.mark.parametrize("queries", [X, X[:7], X[np.arange(120) // 5]], ids=["mirrored", "few", "duplicates"])
def test_mean_distances_have_the_local_bits(client, queries):
    found, expected = (
        gpuseq.mean_distances(queries, X, np.arange(120) % 7, client=c) for c in (client, None)
    )
    assert_array_equal(found, expected)


def test_data_beyond_one_message_is_refused(client, tune):
    tune(largest_message=1000)
    with pytest.raises(ValueError, match="at most 1 kB can go to a Dask worker"):
        gpuseq.cdist(X, client=client)


@pytest.mark.parametrize(("victims", "out"), [(1, "d.zarr"), (2, None)])
def test_job_outlives_killed_workers(client, tmp_path, victims, out):
    doomed = list(client.run(os.getpid).values())[:victims]

    def kill_midway(done, total):
        while doomed and 0.1 < done / total < 0.9:
            psutil.Process(doomed.pop()).kill()

    result = gpuseq.cdist(X, out=out and tmp_path / out, client=client, progress=kill_midway)
    client.wait_for_workers(2, timeout=60)
    assert not doomed
    assert_array_equal(result[:], gpuseq.cdist(X))
