"""Where tiles are computed. The keywords of a bulk call come in, and an `Executor` goes out.

`threads` runs a reduction on this machine's cores and GPUs. `dask` sends batches of tiles to a cluster,
where `dask_worker` runs each batch on threads again.
"""

from typing import Any

from gpuseq.backends.choice import choose_backends, thread_count
from gpuseq.engine.executors.threads import ThreadExecutor
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor
from gpuseq.support.progress import Progress


def choose_executor(
    job: Job, backend: str, workers: int | None, client: Any, progress: Progress,
    *, work: float | None = None, pairs: int | None = None, on_device: Any = None,
) -> Executor:  # fmt: skip
    """`work` and `pairs` are those of the whole matrix by default. `on_device` is a GPU array to fill."""
    if client is not None:
        from gpuseq.engine.executors.dask import DaskExecutor

        if on_device is not None:
            raise ValueError("out is a GPU array, which a cluster cannot fill: pass a NumPy array")
        return DaskExecutor(client, backend, workers, progress)
    work, pairs = job.work if work is None else work, len(job.x) * len(job.y) if pairs is None else pairs
    backends = choose_backends(backend, workers, work, on_device, pairs, (job.x, job.y))
    return ThreadExecutor(backends, progress, thread_count(workers), is_free=backend == "auto")
