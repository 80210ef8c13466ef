"""What the host queues, waits for and moves, on streams that are as late as CUDA allows."""

import signal
import threading

import numpy as np
import pytest

import gpuseq
from gpuseq.backends.cuda import devices, selection
from gpuseq.backends.cuda.transfers import Transfers
from tests import samples
from tests.emulator import devices as emulated_devices
from tests.emulator import emulated
from tests.emulator.devices import Gpu

X = samples.uneven(90, sizes=(0, 9), vocabulary=30)
GROUPS = np.arange(len(X)) % 4
GROWING, LONG = ["a" * length for length in range(90)], ["a" * length for length in range(58, 90, 4)]
JOBS = {
    "cdist": lambda **options: gpuseq.cdist(X, **options),
    "rectangle": lambda **options: gpuseq.cdist(X, X[:40], **options),
    "pdist": lambda **options: gpuseq.pdist(X, **options),
    "paired": lambda **options: gpuseq.paired(X, X[::-1], **options),
    "means": lambda **options: gpuseq.mean_distances(X, None, GROUPS, **options),
    "nearest": lambda **options: np.array(gpuseq.kneighbors(X, k=3, **options)),
    # Each run of candidates beats all before it, which is the worst case for the list of survivors.
    # The nearest lie far apart, so that no order of the warps gets them all into a list that overflows.
    "ever nearer": lambda **options: np.array(gpuseq.kneighbors(LONG, GROWING, k=1, **options)),
    "radius": lambda **options: gpuseq.radius_neighbors(X, radius=5, **options).toarray(),
}


@pytest.fixture
def gpu(tune):
    """A GPU that has passed its self-check, for jobs of several tiles on several threads."""
    tune(worth_threads=0, largest_tile=(30, 1000, 10_000))
    with emulated(gpu := Gpu(0)):
        devices.backends()
        gpu.launches.clear()
        gpu.launches_run = gpu.waits = gpu.bytes_up = gpu.bytes_down = 0
        yield gpu


def is_right(job):
    return np.array_equal(JOBS[job](backend="cuda"), JOBS[job](backend="cpu"))


@pytest.mark.parametrize("job", JOBS)
def test_the_host_waits_at_most_twice_a_tile_however_many_launches_it_has(gpu, scored, job):
    found = JOBS[job](backend="cuda")
    assert 0 < gpu.waits <= 2 * len(scored) < len(gpu.launches) == gpu.launches_run
    np.testing.assert_array_equal(found, JOBS[job](backend="cpu"))


@pytest.mark.parametrize("job", ["nearest", "means"])
def test_a_reduction_brings_back_far_less_than_the_matrix(gpu, tune, job):
    tune(largest_tile=None)
    assert is_right(job)
    assert gpu.bytes_down < 4 * len(X) ** 2 / 2
    assert job == "means" or not any(launch.name == "distances" for launch in gpu.launches)


def test_duplicates_cross_the_bus_once(gpu, tune):
    tune(worth_merging=0, largest_tile=None)
    copies = samples.sequences([5] * 10)[np.arange(900) % 10]
    np.testing.assert_array_equal(gpuseq.cdist(copies, backend="cuda"), gpuseq.cdist(copies, backend="cpu"))
    assert gpu.bytes_down == 4 * 10 * 10
    assert gpu.bytes_up < 50_000


def test_all_cores_place_a_tile(tune, monkeypatch):
    placers, together = set(), threading.Barrier(3)

    def stream_rows(source, target, starts, firsts):
        placers.add(threading.get_ident())
        together.wait(30)

    monkeypatch.setattr("gpuseq.backends.cuda.backend.stream_rows", stream_rows)
    with emulated():
        gpuseq.cdist([[]] * 900, backend="cuda", workers=3, dtype=np.float64)
    assert len(placers) == 3


def test_the_queue_of_launches_is_bounded_and_ctrl_c_ends_it(gpu, tune, monkeypatch):
    tune(gpu_launch_cells=1, gpu_queued_launches=10**5, gpu_launch_packets=0)
    backlog, add = [], emulated_devices.Stream.add

    def watched(stream, work):
        backlog.append(len(gpu.launches) - gpu.launches_run)
        if len(gpu.launches) == 200 and len(backlog) % 2:
            signal.raise_signal(signal.SIGINT)
        return add(stream, work)

    monkeypatch.setattr(emulated_devices.Stream, "add", watched)
    with pytest.raises(KeyboardInterrupt):
        gpuseq.distance("ab" * 50_000, "ba" * 5000, backend="cuda")
    assert 2 < max(backlog) < 20
    assert gpu.launches_run == len(gpu.launches) < 100_000 // 1024 * (10_000 // 64) / 2
    monkeypatch.undo()
    assert is_right("cdist")


def test_one_launch_holds_only_so_many_strips(gpu, tune):
    long = samples.sequences([32] * 320)
    counts = []
    for cells in 2.0**29, 2.0**24:
        tune(largest_tile=None, gpu_launch_cells=cells, gpu_queued_launches=10**6)
        gpu.launches.clear()
        np.testing.assert_array_equal(*(gpuseq.cdist(long[:99], long, backend=b) for b in ("cuda", "cpu")))
        counts.append([launch.grid[1] for launch in gpu.launches if launch.name == "gains"])
    assert counts == [[10], [5, 5]]


class TestPlantedFaults:
    """Each of these mistakes would be a race on a GPU. The emulator must turn it into a certain failure."""

    def test_a_dropped_event_between_the_kernels_and_the_copy(self, gpu, monkeypatch):
        monkeypatch.setattr(emulated_devices.Stream, "wait_event", lambda stream, event: None)
        assert not is_right("cdist")

    def test_a_dropped_wait_for_the_copy(self, gpu, monkeypatch):
        monkeypatch.setattr(emulated_devices.Event, "synchronize", lambda event: None)
        assert not is_right("cdist")

    def test_a_staging_buffer_that_is_used_again_too_early(self, gpu, monkeypatch):
        shared, fetch = (
            np.frombuffer(emulated_devices.alloc_pinned_memory(1 << 20), np.uint8),
            Transfers.fetch,
        )
        in_flight = threading.Barrier(3)

        def fetch_while_others_do(*arguments):
            copies = fetch(*arguments)
            in_flight.wait(30)
            return copies

        monkeypatch.setattr(Transfers, "fetch", fetch_while_others_do)
        assert is_right("rectangle")
        monkeypatch.setattr(Transfers, "buffer", lambda transfers, size: shared)
        assert not is_right("rectangle")

    @pytest.mark.parametrize("job", ["ever nearer", "radius"])
    def test_an_overflowing_list_of_survivors_that_is_not_retried(self, gpu, tune, monkeypatch, job):
        tune(gpu_survivors=64, largest_tile=None)
        overflows, overflowed = [], selection.overflowed
        monkeypatch.setattr(
            selection, "overflowed", lambda *given: overflows.append(overflowed(*given)) or overflows[-1]
        )
        assert is_right(job)
        assert any(overflows)
        monkeypatch.setattr(selection, "overflowed", lambda counts, room: False)
        assert not is_right(job)
