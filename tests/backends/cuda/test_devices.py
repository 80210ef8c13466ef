"""The CUDA host code on emulated machines: several GPUs, little memory, streams, and missing parts."""

import multiprocessing
import sys
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

import gpuseq
from gpuseq.backends import BackendUnavailableError, choice, cuda
from gpuseq.backends.cuda import backend as cuda_backend
from gpuseq.backends.cuda import runtime
from gpuseq.backends.threads import Threads
from gpuseq.datasets import Uniform, make_sequences
from gpuseq.engine.job import Job
from tests.emulator import devices, emulated, launcher
from tests.emulator.devices import Gpu

X = make_sequences(150, length=Uniform(1, 20), set_size=Uniform(1, 5), n_items=40, seed=0)
LITTLE = 8 << 20


@pytest.fixture(scope="module")
def expected():
    return gpuseq.cdist(X, backend="numpy")


@pytest.fixture(autouse=True)
def _threads_for_small_jobs(tune):
    tune(worth_threads=0)


def launches_during(gpus, run):
    cuda.describe()
    before = np.array([gpu.launches for gpu in gpus])
    return run(), [gpu.launches for gpu in gpus] - before


def test_every_gpu_takes_a_share_of_the_tiles(expected):
    gpus = [Gpu(index, free_memory=LITTLE) for index in range(3)]
    with emulated(*gpus):
        assert [worker.gpu.index for worker in cuda.workers()] == [0, 1, 2] * 3
        matrix, launches = launches_during(gpus, lambda: gpuseq.cdist(X, backend="cuda"))
        found = gpuseq.kneighbors(X, k=3, backend="cuda")
    np.testing.assert_array_equal(matrix, expected)
    np.testing.assert_array_equal(found, gpuseq.kneighbors(X, k=3, backend="numpy"))
    assert launches.all()


def test_less_memory_gives_smaller_tiles_and_the_same_result(expected, monkeypatch):
    monkeypatch.setattr(cuda_backend, "_STAGING_BYTES", 1000)
    counts = []
    for gpu in Gpu(0), Gpu(0, free_memory=LITTLE):
        with emulated(gpu):
            matrix, (launches,) = launches_during([gpu], lambda: gpuseq.cdist(X, backend="cuda"))
        np.testing.assert_array_equal(matrix, expected)
        counts.append(launches)
    assert counts[1] > 5 * counts[0]


def test_calls_from_several_threads(expected):
    with emulated(), ThreadPoolExecutor(3) as pool:
        for matrix in pool.map(lambda _: gpuseq.cdist(X[:60], backend="cuda"), range(3)):
            np.testing.assert_array_equal(matrix, expected[:60, :60])


def test_a_device_array_is_filled_by_its_own_gpu_in_stream_order(expected):
    gpus = [Gpu(index, free_memory=LITTLE) for index in range(2)]
    with emulated(*gpus) as xp, xp.cuda.Device(1), xp.cuda.Stream():
        square, condensed, pairs = (xp.full(shape, np.nan, "f4") for shape in [(60, 60), 60 * 59 // 2, 60])
        result, launches = launches_during(gpus, lambda: gpuseq.cdist(X[:60], out=square))
        assert result is square
        assert launches[0] == 0
        gpuseq.pdist(X[:60], out=condensed)
        gpuseq.paired(X[:60], X[1:61], out=pairs)
        np.testing.assert_array_equal(square.get(), expected[:60, :60])
        np.testing.assert_array_equal(condensed.get(), expected[np.triu_indices(60, 1)])
        np.testing.assert_array_equal(pairs.get(), expected.diagonal(1)[:60])


def test_a_long_pair_takes_many_launches_and_stops_between_them():
    job, gpu, crew = Job(["ab" * 5000], ["ba" * 10], "edit"), Gpu(0), Threads()
    with emulated(gpu), (worker := cuda.workers()[0]).active():

        def run():
            return worker.gains(job.x, job.y, job.passes[0].rule, False, crew)

        run()
        assert launches_during([gpu], run)[1] >= 10_000 // 1024
        crew.stop[0] = 1
        with pytest.raises(CancelledError):
            run()


def test_a_long_stream_takes_many_launches():
    gpu, stream = Gpu(0), [range(8000)] + [[0]] * 2000
    with emulated(gpu):
        few, many = (
            launches_during([gpu], lambda b=b: gpuseq.distance([[0]], b, backend="cuda"))[1]
            for b in (stream[:200], stream)
        )
    assert many - few == 2000 * 1000 // cuda_backend._PACKETS_PER_LAUNCH


def test_a_faulty_gpu_is_left_out_with_one_warning():
    def compile_on_first_only(code, options):
        if devices.current_device().id:
            raise RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU")
        return launcher.RawModule(code=code)

    with emulated(Gpu(0), Gpu(1)) as xp, warnings.catch_warnings(record=True, action="always") as caught:
        xp.RawModule = compile_on_first_only
        assert cuda.describe() == cuda.describe() == ["GPU 0: warp emulator, sm_90, 1.1 GB free"]
    assert ["GPU 1 cannot run the kernels" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("broken", "error", "cure"),
    [
        ("driver", "cudaErrorInsufficientDriver: CUDA driver version is insufficient", "NVIDIA's driver"),
        ("driver", "cudaErrorNoDevice: no CUDA-capable device is detected", "CUDA_VISIBLE_DEVICES"),
        ("driver", "cudaErrorInitializationError: initialization error", "spawn"),
        ("compiler", 'Failure finding "libnvrtc.so.13": No such file\nand more', r'install "\.\[cuda13\]"'),
    ],
)
def test_cuda_raises_with_the_cure_and_auto_warns_once(monkeypatch, tune, expected, broken, error, cure):
    def fail(**keywords):
        raise RuntimeError(error)

    tune(worth_a_gpu=0, pairs_for_a_gpu=0)
    monkeypatch.setattr(choice, "_warned_of_gpu", False)
    monkeypatch.setattr(cuda, "is_installed", lambda: True)
    with emulated(Gpu(0)) as xp:
        monkeypatch.setattr(
            *((devices.runtime, "getDeviceCount") if broken == "driver" else (xp, "RawModule")), fail
        )
        with pytest.raises(BackendUnavailableError, match=cure):
            gpuseq.cdist(X, backend="cuda")
        with pytest.warns(RuntimeWarning, match=f"using the CPU.*{cure}") as caught:
            matrices = [gpuseq.cdist(X[:5]) for _ in range(2)]
    assert len(caught) == 1
    np.testing.assert_array_equal(matrices[1], expected[:5, :5])


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(runtime, "_import_cupy", runtime._import_cupy.__wrapped__)
    with pytest.raises(BackendUnavailableError, match=r"CuPy is not installed.*\[cuda13\]"):
        gpuseq.cdist(X, backend="cuda")


def _distance_on_cuda():
    return gpuseq.distance("kitten", "sitting", backend="cuda")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_after_cuda_use_gets_a_clear_error():
    with emulated():
        assert _distance_on_cuda() == 3
        with (
            multiprocessing.get_context("fork").Pool(1) as pool,
            pytest.raises(BackendUnavailableError, match="spawn"),
        ):
            pool.apply(_distance_on_cuda)
