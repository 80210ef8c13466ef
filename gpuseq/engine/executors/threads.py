"""Run tasks on this machine, with a thread for each back end, progress, and prompt cancellation."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from gpuseq.backends.choice import choose_backends, count_gpus
from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import Backend
from gpuseq.backends.threads import Threads
from gpuseq.engine.reduction import Cores, Executor, Reduction
from gpuseq.support.progress import Progress, reporting
from gpuseq.support.thresholds import thresholds

Task = TypeVar("Task")

_POLL_SECONDS = 0.1


class ThreadExecutor(Executor):
    def __init__(
        self, backends: list[Backend], progress: Progress, cores: int = 1, is_free: bool = False
    ) -> None:
        """It `is_free` to leave its GPUs for the cores, if the caller did not ask for them by name."""
        self.backends, self._progress, self._cores, self._is_free = backends, progress, cores, is_free

    def with_cpu_kernels(self) -> Cores | None:
        if self.backends[0].name == "cpu":
            return Cores(self, self._cores)
        if not (self.backends[0].on_gpu and self._is_free):
            return None
        on_cores = ThreadExecutor(choose_backends("cpu", self._cores, 0), self._progress)
        return Cores(on_cores, self._cores, count_gpus(self.backends))

    def run(self, reduction: Reduction) -> None:
        tiles = reduction.local_tiles(self.backends)
        run_on_threads(reduction.perform, tiles, self.backends, reduction.work, self._progress, self._cores)

    def for_copying(self, on_host: bool) -> Executor:
        return ThreadExecutor([NumpyBackend()] * self._cores if on_host else self.backends, None)


class InlineExecutor(Executor):
    """Runs a smaller job from inside a task, on that task's own thread and back end."""

    def __init__(self, backend: Backend, threads: Threads) -> None:
        self._backend, self._threads = backend, threads

    def run(self, reduction: Reduction) -> None:
        for tile in reduction.local_tiles([self._backend]):
            self._threads.raise_if_cancelled()
            reduction.perform(self._backend, tile, self._threads)

    def for_copying(self, on_host: bool) -> Executor:
        return self


def run_on_threads(
    perform: Callable[[Backend, Task, Threads], float],
    tasks: Iterable[Task],
    backends: list[Backend],
    total: float,
    progress: Progress,
    cores: int = 1,
) -> None:
    """Call `perform` on every task, in any order. It returns its part of the `total` work, in cells.

    The calling thread only watches a long job, so it takes Ctrl-C at once. No thread outlives the call,
    which also makes a later fork safe. Beside GPUs, so many `cores` help to place their results.
    """
    remaining, lock, done = iter(tasks), threading.Lock(), 0.0
    on_gpu, is_long = backends[0].on_gpu, total >= thresholds().worth_threads
    # A GPU is never driven from the caller's thread, whose current device must stay as it is.
    threaded, backends = is_long or on_gpu, backends if is_long else backends[:1]
    # Drawing a few tasks ahead tells when they run short. From then on, threads share each task.
    upcoming: deque[Task] = deque()
    lookahead = 2 * len(backends)

    def serve(backend: Backend, threads: Threads) -> None:
        nonlocal done
        finished = 0.0
        with backend.active():
            while True:
                with lock:
                    done += finished
                    upcoming.extend(islice(remaining, lookahead - len(upcoming)))
                    if not upcoming:
                        return
                    if len(upcoming) < lookahead and threaded and not on_gpu:
                        threads.available = len(backends)
                    task = upcoming.popleft()
                threads.raise_if_cancelled()
                if not threaded:
                    report(done)
                finished = perform(backend, task, threads)

    with reporting(progress, total) as report:
        if not threaded:
            serve(backends[0], Threads())
            return
        with ThreadPoolExecutor(len(backends) + on_gpu * cores, "gpuseq") as pool:
            threads = Threads(pool, cores if on_gpu else 1)
            try:
                running = {pool.submit(serve, backend, threads) for backend in backends}
                while running:
                    ended, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    report(done)
            finally:
                threads.stop[0] = 1
