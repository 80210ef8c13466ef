"""Emulated machines: several GPUs, little memory, other libraries' arrays and pools, and missing parts."""

import multiprocessing
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gpuseq
from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import devices as cuda
from gpuseq.datasets import Uniform, make_sequences
from gpuseq.engine.job import Job
from tests.emulator import devices, emulated, launcher
from tests.emulator.devices import Gpu

X = make_sequences(150, length=Uniform(1, 20), set_size=Uniform(1, 5), n_items=40, seed=0)
LITTLE = 1 << 20


@pytest.fixture(scope="module")
def expected():
    return gpuseq.cdist(X, backend="numpy")


@pytest.fixture(autouse=True)
def _threads_for_small_jobs(tune):
    tune(worth_threads=0, worth_another_gpu=1)


def launches_during(gpus, run):
    cuda.describe()
    before = np.array([len(gpu.launches) for gpu in gpus])
    return run(), [len(gpu.launches) for gpu in gpus] - before


def test_every_gpu_takes_a_share_of_the_tiles(expected):
    gpus = [Gpu(index, free_memory=LITTLE) for index in range(3)]
    with emulated(*gpus):
        assert [backend.gpu.index for backend in cuda.backends()] == [0, 1, 2] * 3
        matrix, launches = launches_during(gpus, lambda: gpuseq.cdist(X, backend="cuda"))
        found = gpuseq.kneighbors(X, k=3, backend="cuda")
    np.testing.assert_array_equal(matrix, expected)
    np.testing.assert_array_equal(found, gpuseq.kneighbors(X, k=3, backend="numpy"))
    assert launches.all()


def test_less_memory_gives_smaller_tiles_and_the_same_result(expected):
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


def fill_all(make, read, expected, X=X[:60]):
    """Each bulk call fills an array from `make(shape)`, whose last two are a transposed and a strided one."""
    pairs, copies = 60 * 59 // 2, np.arange(60) // 3
    for call, sides, out, right in [
        (gpuseq.cdist, [X], make((60, 60)), expected[:60, :60]),
        (gpuseq.pdist, [X], make((pairs,)), expected[np.triu_indices(60, 1)]),
        (gpuseq.paired, [X, X[::-1]], make((60,)), np.fliplr(expected[:60, :60]).diagonal()),
        (gpuseq.cdist, [X[copies]], make((60, 60)), expected[np.ix_(copies, copies)]),
        (gpuseq.pdist, [X[copies]], make((pairs,)), expected[np.ix_(copies, copies)][np.triu_indices(60, 1)]),
        (gpuseq.cdist, [X, X[:3]], make((3, 60)).T, expected[:60, :3]),
        (gpuseq.pdist, [X], make((2 * pairs,))[::2], expected[np.triu_indices(60, 1)]),
    ]:
        assert call(*sides, out=out) is out
        np.testing.assert_array_equal(read(out), right)


def test_a_device_array_is_filled_in_stream_order_by_its_own_gpu_alone(expected, tune):
    tune(worth_merging=0, largest_tile=(25, 1000, 1000))
    gpus = [Gpu(0), Gpu(1)]
    with emulated(*gpus) as xp, ThreadPoolExecutor(1, initializer=xp.cuda.Device(1).use) as on_second:

        def fill_on_a_stream():
            with xp.cuda.Stream():
                fill_all(lambda shape: xp.full(shape, np.nan, "f4"), lambda out: out.get(), expected)

        on_second.submit(fill_on_a_stream).result()
    assert gpus[1].bytes_down > 0
    assert not gpus[0].has_context


class OnSecondGpu(torch.Tensor):
    """A CPU tensor that says it is on cuda:1."""

    is_cuda, device = True, SimpleNamespace(index=1)


def test_a_cuda_tensor_is_filled_after_its_streams_work_and_opens_no_other_gpu(expected, tune):
    tune(worth_merging=0, largest_tile=(25, 1000, 1000))
    gpus = [Gpu(0), Gpu(1)]
    with emulated(*gpus) as xp, ThreadPoolExecutor(1, initializer=xp.cuda.Device(1).use) as on_second:
        stream = on_second.submit(xp.cuda.Stream).result()
        torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=stream.ptr)

        def make(shape):
            tensor = torch.empty(shape)
            stream.add(lambda: tensor.fill_(np.nan))
            return tensor.as_subclass(OnSecondGpu)

        def read(out):
            stream.run_until(stream.queued)
            return out.as_subclass(torch.Tensor).numpy()

        fill_all(make, read, expected)
    assert not gpus[0].has_context


def test_a_cpu_tensor_is_filled_too_and_one_that_learns_is_refused(expected):
    fill_all(lambda shape: torch.full(shape, np.nan), torch.Tensor.numpy, expected)
    with pytest.raises(ValueError, match="requires a gradient"):
        gpuseq.cdist(X[:2], out=torch.zeros(2, 2, requires_grad=True))
    with pytest.raises(ValueError, match="float32 or float64"):
        gpuseq.cdist(X[:2], out=torch.zeros(2, 2, dtype=torch.bfloat16))
    with pytest.raises(ValueError, match="read-only or broadcast"):
        gpuseq.cdist(X[:2], out=torch.zeros(2).expand(2, 2))


@pytest.mark.parametrize(("share", "opened"), [(2, 1), (0.7, 2), (0.01, 3)])
def test_a_job_opens_only_the_gpus_that_it_can_keep_busy(tune, share, opened):
    gpus = [Gpu(index) for index in range(3)]
    tune(worth_another_gpu=share * Job(X, None, "edit").work)
    with emulated(*gpus):
        gpuseq.cdist(X, backend="cuda")
    assert [gpu.has_context for gpu in gpus] == [index < opened for index in range(3)]


def test_free_memory_is_that_of_another_librarys_pool():
    limits = []
    for gpu in Gpu(0), Gpu(0, free_memory=LITTLE, pooled_memory=1 << 30), Gpu(0, pooled_memory=LITTLE):
        with emulated(gpu):
            limits.append(cuda.backends()[0].limits)
    assert limits[0] == limits[1] > limits[2]


def test_a_faulty_gpu_is_left_out_with_one_warning():
    class ForFirstOnly(launcher.RawModule):
        def get_function(self, name):
            if devices.current_device().id:
                raise RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU")
            return super().get_function(name)

    with emulated(Gpu(0), Gpu(1)) as xp, warnings.catch_warnings(record=True, action="always") as caught:
        xp.RawModule = ForFirstOnly
        assert cuda.describe() == cuda.describe() == ["GPU 0: warp emulator, sm_90, 1.1 GB free"]
    assert ["GPU 1 cannot run the kernels" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("broken", "error", "cure"),
    [
        ("driver", "cudaErrorInsufficientDriver: CUDA driver version is insufficient", "NVIDIA's driver"),
        ("driver", "cudaErrorNoDevice: no CUDA-capable device is detected", "CUDA_VISIBLE_DEVICES"),
        ("driver", "cudaErrorInitializationError: initialization error", "spawn"),
        (
            "compiler",
            'Failure finding "libnvrtc.so.13": No such file\nand more',
            r'install "gpuseq\[cuda13\]"',
        ),
    ],
)
def test_cuda_raises_with_the_cure(monkeypatch, broken, error, cure):
    def fail(**keywords):
        raise RuntimeError(error)

    with emulated(Gpu(0)) as xp:
        monkeypatch.setattr(
            *((devices.runtime, "getDeviceCount") if broken == "driver" else (xp, "RawModule")), fail
        )
        with pytest.raises(BackendUnavailableError, match=cure):
            gpuseq.cdist(X, backend="cuda")


def test_with_a_broken_cupy_auto_warns_once_and_without_any_the_error_names_the_extra(tmp_path):
    """In a process of its own, because the warning and the import happen once in each."""
    (tmp_path / "cupy.py").write_text("raise ImportError('libcuda.so.1: no such file')")
    program = f"""
import sys, pytest, gpuseq.backends
from gpuseq.support.thresholds import using
sys.modules["cupy"] = None
with pytest.raises(gpuseq.backends.BackendUnavailableError, match=r"CuPy is not installed.*cuda13"):
    gpuseq.cdist(["ab"], backend="cuda")
del sys.modules["cupy"]
sys.path.insert(0, {str(tmp_path)!r})
with using(worth_a_gpu=0, pairs_for_a_gpu=0), pytest.warns(RuntimeWarning, match="CPU.*libcuda") as caught:
    assert [gpuseq.cdist(["ab"], ["b"]).item() for _ in range(2)] == [1, 1]
assert len(caught) == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)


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
