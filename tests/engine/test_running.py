"""Threads, forks, interruptions, progress and memory."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuseq
from gpuseq.backends.choice import choose_backends
from gpuseq.datasets import make_sequences
from gpuseq.engine.job import Job
from gpuseq.support.progress import reporting
from tests.samples import of_shape


@pytest.fixture(scope="module")
def X():
    return make_sequences(400, length=20, set_size=3, seed=0)


def on_two_threads(X):
    return gpuseq.cdist(X, backend="cpu", workers=2)


def test_calls_from_several_threads(X):
    expected = gpuseq.cdist(X[:], backend="cpu", workers=1)
    with ThreadPoolExecutor(4) as pool:
        assert all((result == expected).all() for result in pool.map(on_two_threads, [X] * 8))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_a_call(X):
    expected = on_two_threads(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(on_two_threads, [X]).get(60) == expected).all()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_is_preparing_a_call():
    inside, forked = threading.Event(), threading.Event()

    def held_up(common, size_a, size_b):
        inside.set()
        forked.wait(60)
        return 1 - common / (size_a + size_b)

    with ThreadPoolExecutor(1) as other:
        other.submit(gpuseq.pdist, ["ab", "ba"], measure=gpuseq.Measure(cost=held_up))
        inside.wait(60)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked.set()
            result = pool.apply_async(gpuseq.pdist, [["ab", "b"]], {"measure": gpuseq.Measure(insert=1.0)})
            assert result.get(20).tolist() == [1]


@pytest.mark.parametrize("name", ["cpu", "numpy"])
@pytest.mark.parametrize(
    ("call", "count", "length"),
    [(gpuseq.cdist, 1, 1_000_000), (gpuseq.cdist, 40, 50_000), (gpuseq.kneighbors, 40, 50_000)],
)
def test_ctrl_c_ends_a_job_of_minutes_and_the_next_call_works(X, name, call, count, length):
    sets = count * length
    long = gpuseq.Sequences.from_codes([length] * count, np.ones(sets, int), np.arange(sets) % 61, range(61))
    expected, threads = gpuseq.cdist(X[:50], backend=name), threading.active_count()
    reports = []

    def interrupt(done, total):
        reports.append(done / total)
        if len(reports) == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        call(long, backend=name, workers=2, progress=interrupt)
    assert reports[-1] < 1
    assert threading.active_count() <= threads
    assert (gpuseq.cdist(X[:50], backend=name) == expected).all()


def test_a_failure_in_a_thread_reaches_the_caller(X, monkeypatch):
    monkeypatch.setattr(Job, "route", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        on_two_threads(X)


def test_progress_rises_to_its_total_and_the_bar_goes_to_standard_error(X, capsys):
    reports = []
    gpuseq.cdist(X[:200], backend="numpy", progress=lambda done, total: reports.append(done / total))
    assert reports == sorted(reports)
    assert reports[0] < reports[-1] == 1
    with reporting(True, 2, quiet_seconds=0) as report:
        report(1)
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


def test_working_memory_does_not_grow_with_the_number_of_tiles():
    X = make_sequences(8000, length=3, set_size=2, seed=0)
    out = np.empty((len(X), len(X)), np.float32)
    gpuseq.cdist(X[:2000], backend="cpu")
    tracemalloc.start()
    gpuseq.cdist(X, backend="cpu", workers=2, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_nothing_outlives_its_sequences(X):
    part = X[:]
    on_two_threads(part)
    gpuseq.kneighbors(part)
    block = weakref.ref(Job(part, None, "edit").x)
    del part
    assert block() is None


@pytest.mark.parametrize(
    ("x", "y", "name"),
    [
        ((10, 10, 3), (10, 10, 3), "numpy"),
        ((100, 1, 1000), (100, 1, 1000), "cpu"),
        ((1, 3, 1), (1, 100_000, 1), "cpu"),
        ((1, 1000, 50), (1, 1000, 50), "cpu"),
    ],
)
def test_auto_leaves_numpy_when_few_cells_hide_much_work(x, y, name):
    program = f"""
from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from tests.samples import of_shape
print(choose_executor(Job(of_shape(*{x}), of_shape(*{y}), "edit"), "auto", 1, None, False).backends[0].name)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == name


def test_many_threads_hold_no_more_pairs_than_a_few():
    few, many = (
        threads * choose_backends("cpu", threads, 0)[0].limits.sequences ** 2 for threads in (24, 96)
    )
    assert many <= few


def test_an_untabulated_cost_on_long_sequences_needs_no_table_of_cells():
    X = of_shape(2, 2500, 2)
    measure = gpuseq.Measure(cost=lambda c, p, q: 1 - c / p, item_weights={0: 0.001})
    gpuseq.distance([{0}], [{1}], measure, backend="numpy")
    tracemalloc.start()
    gpuseq.paired(X[:1], X[1:], measure=measure, backend="numpy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_job_on_the_calling_thread_reports_between_tiles():
    reports = []
    gpuseq.cdist(
        of_shape(300, 1, 1), backend="numpy", progress=lambda done, total: reports.append(done / total)
    )
    assert any(0 < share < 1 for share in reports)
