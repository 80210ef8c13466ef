"""Run tasks on the chosen workers, with progress and prompt cancellation."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend
from gpuseq.support.progress import Progress, reporting

Task = TypeVar("Task")

_WORTH_THREADS = 20_000_000
_POLL_SECONDS = 0.1


def run(
    perform: Callable[[Backend, Task, Crew], float],
    tasks: Iterable[Task],
    backends: list[Backend],
    total: float,
    progress: Progress,
) -> None:
    """Call `perform` on every task, in any order. It returns its part of the `total` work, in cells.

    The calling thread only watches a long job, so it takes Ctrl-C at once. No thread outlives the call,
    which also makes a later fork safe.
    """
    remaining, lock, done = iter(tasks), threading.Lock(), 0.0
    waiting: deque[Task] = deque()

    threaded, foresight = total >= _WORTH_THREADS, 2 * len(backends)

    def serve(backend: Backend, crew: Crew) -> None:
        nonlocal done
        finished = 0.0
        with backend.active():
            while True:
                with lock:
                    done += finished
                    waiting.extend(islice(remaining, foresight - len(waiting)))
                    if not waiting:
                        return
                    if len(waiting) < foresight and threaded:
                        crew.size = len(backends)
                    task = waiting.popleft()
                crew.check()
                if not threaded:
                    report(done)
                finished = perform(backend, task, crew)

    with reporting(progress, total) as report:
        if not threaded:
            serve(backends[0], Crew())
            return
        with ThreadPoolExecutor(len(backends), "gpuseq") as pool:
            crew = Crew(pool)
            try:
                running = {pool.submit(serve, backend, crew) for backend in backends}
                while running:
                    ended, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    report(done)
            finally:
                crew.stop[0] = 1
