"""Run a job's tasks on the workers of a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from gpuseq import backends
from gpuseq.backends.protocol import Backend
from gpuseq.engine.job import Job
from gpuseq.measure import require_known
from gpuseq.support.extras import needs_extra
from gpuseq.support.progress import Progress, reporting

Task = TypeVar("Task")
Result = TypeVar("Result")

# A task's size, in cells: enough tasks to keep unequal workers busy to the end, each worth sending,
# and none more than seconds of a core's work.
_TASKS_PER_THREAD = 16
_SMALLEST_TASK, _LARGEST_TASK = 1e6, 2e11
_SUBMITTED_PER_THREAD = 2


class Cluster:
    """A Dask client, or the address of a scheduler, and the options that each worker applies for itself."""

    def __init__(self, client: Any, backend: str, workers: int | None) -> None:
        with needs_extra("dask", "running on a cluster"):
            from distributed import Client
        if isinstance(client, str):
            _require_address(client)
        elif not isinstance(client, Client) or client.asynchronous:
            raise TypeError(
                f"client must be a synchronous Dask Client or a scheduler's address; got {client!r}"
            )
        require_known("backend", backend, backends.NAMES)
        self._client, self._backend = client, backend
        # A Dask worker already runs a task on each of its cores.
        self._threads = 1 if workers is None else backends.thread_count(workers)

    def run(
        self,
        job: Job,
        total: float,
        plan: Callable[[float], Iterable[Task]],
        compute: Callable[[Job, Task, list[Backend], Progress], Result],
        collect: Callable[[Task, Result], float],
        progress: Progress,
    ) -> None:
        """Spread about `total` cells of work.

        Args:
            plan: Gives the tasks, for a wanted size in cells. They are drawn only as workers need them, so
                the graph stays small, and so does the pile of results that wait to be collected.
            compute: Runs on a worker, perhaps twice. It must hand its last argument on as `progress`,
                which is how a cancelled task is stopped.
            collect: Runs here, once for each task, and returns the work that it stood for.
        """
        from distributed import as_completed

        from gpuseq.engine.executors import dask_worker as shipment

        with ExitStack() as stack:
            client = stack.enter_context(self._connected())
            name = stack.enter_context(shipment.shipped(client, job, total, self._backend, self._threads))
            report = stack.enter_context(reporting(progress, total))
            share = total / (_TASKS_PER_THREAD * _thread_count(client))
            tasks = enumerate(plan(min(max(share, _SMALLEST_TASK), _LARGEST_TASK)))
            submitted: dict[Any, Task] = {}
            stack.callback(lambda: client.cancel(list(submitted)))
            arrivals, done = as_completed(loop=client.loop), 0.0
            while True:
                room = max(0, _SUBMITTED_PER_THREAD * _thread_count(client) - len(submitted))
                for number, task in islice(tasks, room):
                    future = client.submit(shipment.perform, name, compute, task, key=(name, number))
                    submitted[future] = task
                    arrivals.add(future)
                if not submitted:
                    return
                for future in arrivals.next_batch():
                    done += collect(submitted.pop(future), future.result())
                    report(done)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        from distributed import Client

        if isinstance(self._client, str):
            with Client(self._client, set_as_default=False) as client:
                yield client
        else:
            yield self._client


def workforce(
    job: Job, backend: str, workers: int | None, client: Any, work: float, pairs: int, out: Any = None
) -> list[Backend] | Cluster:
    """Who does a job, by the keywords of a bulk call. The other arguments are as for `backends.choose`."""
    if client is None:
        return backends.choose(backend, workers, work, out, pairs, (job.x, job.y))
    if out is not None:
        raise ValueError("out is a GPU array, which a cluster cannot fill: pass a NumPy array")
    return Cluster(client, backend, workers)


def _require_address(address: str) -> None:
    from distributed.comm import resolve_address

    try:
        resolve_address(address)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"{address!r} is not a scheduler's address, like tcp://host:8786: {error}"
        ) from error


def _thread_count(client: Any) -> int:
    """Workers come and go, and a cluster that scales on demand starts with none."""
    return max(1, sum(client.nthreads().values()))
