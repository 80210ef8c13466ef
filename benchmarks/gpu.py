"""Everything that needs a GPU, in under eight minutes: `python -m benchmarks.gpu`.

Parity with NumPy, rates, then compute-sanitizer where it is installed. Jobs shrink on a GPU that is too slow
for them, and each row says how large its job was. Results go to gpu.json and gpu.md.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

import gpuseq
from benchmarks.common import best_seconds, cells, hardware, markdown, real
from benchmarks.shapes import look_alike
from gpuseq import Measure, Sequences
from gpuseq.backends import BackendUnavailableError, cuda
from gpuseq.backends.choice import thread_count
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.measure.costs import FORMULAS

ROOT = Path(__file__).parent.parent
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SANITIZER_SECONDS = 40
FAILED = "FAILED"
CPU_CORE_RATE = 5e9  # only to size the CPU's job


class Scale(NamedTuple):
    matrix: int
    search: int
    seconds: float
    """What one timed job may take."""


FULL, QUICK = Scale(20_000, 1_000_000, 5.0), Scale(6, 40, 1e-2)


def parity(quick: bool) -> Iterator[dict]:
    """Each kind of kernel, on a triangle, a rectangle and pairs, with sequences that span strips."""
    for name in ("MathOverflow", "retail"):
        X = look_alike(name, 6 if quick else 60)
        long = gpuseq.pack([[*X[0]] * (1100 // len(X[0]) + 1), []])
        measures = [Measure(), Measure(item_weights=gpuseq.idf(X), insert=5000)]
        if not quick:
            measures += [Measure("partial", cost=cost, normalize="length") for cost in FORMULAS]
            measures += [Measure(cost="lift", universe=10_000), Measure(normalize="metric"), Measure("bag")]
        calls = [(gpuseq.cdist, X, None), (gpuseq.cdist, X[:2], long), (gpuseq.paired, X, X[::-1])]
        # One large set cuts the stream into several launches.
        calls += [(gpuseq.paired, X[:1], [[range(9000), *long[0][:300]]])]
        for measure in measures:
            for call, *sides in calls:
                ours, expected = (call(*sides, measure=measure, backend=b) for b in ("cuda", "numpy"))
                if not np.array_equal(ours, expected):
                    raise AssertionError(f"{call.__name__} differs from NumPy on {name} under {measure}")
        yield {"case": f"parity with NumPy, like {name}, {len(measures)} measures", "result": "same bits"}


def array_parity(quick: bool) -> Iterator[dict]:
    """The paths that lean on CuPy's own routines: neighbours, and results that stay on the device."""
    xp, X = cuda.runtime.cupy(), look_alike("TMS", 20 if quick else 10_000)
    matrix = gpuseq.cdist(X, backend="cpu")
    nearest = np.sort(np.partition(matrix, 5, axis=1)[:, :5], axis=1)
    radius = float(np.median(nearest[:, -1]))

    def on_device(call: Callable, shape: tuple[int, ...], *sides: Sequences) -> np.ndarray:
        return call(*sides, out=xp.full(shape, np.nan, np.float32)).get()

    condensed, pairs = squareform(matrix, checks=False), np.fliplr(matrix).diagonal()
    within = gpuseq.radius_neighbors(X, X, radius, backend="cuda")
    for name, ours, expected in [
        ("cdist", on_device(gpuseq.cdist, matrix.shape, X), matrix),
        ("pdist", on_device(gpuseq.pdist, condensed.shape, X), condensed),
        ("paired", on_device(gpuseq.paired, pairs.shape, X, X[::-1]), pairs),
        ("kneighbors", gpuseq.kneighbors(X, X, 5, backend="cuda")[0], nearest),
        ("radius_neighbors", np.diff(within.indptr), (matrix <= radius).sum(axis=1)),
    ]:
        same = np.array_equal(ours, expected)
        yield {
            "case": f"parity with the CPU, {name} on the device",
            "result": "same bits" if same else FAILED,
        }


def sanitize() -> Iterator[dict]:
    program = shutil.which("compute-sanitizer")
    if program is None:
        yield {"case": "compute-sanitizer", "result": "not installed"}
        return
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    # CuPy asks for every device attribute that it knows, and the sanitizer would count each refusal.
    flags = "--report-api-errors", "no", "--error-exitcode", "1"
    for tool in SANITIZERS:
        command = [program, "--tool", tool, *flags, sys.executable, "-m", __spec__.name, "--watched"]
        with subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0) as process:
            try:
                result = FAILED if process.wait(SANITIZER_SECONDS) else "clean"
            except subprocess.TimeoutExpired:
                result = f"unfinished after {SANITIZER_SECONDS} s"
            finally:
                # The watched Python would outlive the sanitizer.
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        yield {"case": f"compute-sanitizer {tool}", "result": result}


def kernel_rate(X: Sequences, scale: Scale) -> float:
    """Cells a second for the gains of one tile, on one stream, with its bitmasks already built."""
    job, worker = Job(X, None, "edit"), cuda.workers()[0]
    span = tiles.spans(job.x, worker.limits)[0]
    a, b = job.x.take(span), job.x.take(np.arange(span.stop))
    with worker.active():
        seconds = best_seconds(
            lambda: worker.gains(a, b, job.passes[0].rule, False, Threads()), scale.seconds / 10
        )
    return len(a.sizes) ** 2 / seconds


def affordable(X: Sequences, rate: float, seconds: float, fewest: int) -> Sequences:
    return X[: max(int(len(X) * (rate * seconds / cells(X)) ** 0.5), fewest)]


def matrix_seconds(X: Sequences, backend: str) -> float:
    """A copy each time, so that nothing prepared for an earlier call is reused."""
    return best_seconds(lambda: gpuseq.cdist(X[np.arange(len(X))], backend=backend), 0)


def matrices(scale: Scale) -> Iterator[dict]:
    cases = {"like MathOverflow, mean length 100": look_alike("MathOverflow", scale.matrix, 100)}
    cases |= {f"like {name}": look_alike(name, scale.matrix) for name in ("MathOverflow", "TMS", "retail")}
    cases |= {"like contacts": look_alike("contacts", max(scale.matrix // 4, 2))}
    cases |= {"synthetic": look_alike("synthetic", scale.matrix)}
    for name, X in (cases | (real() if scale is FULL else {})).items():
        rate = kernel_rate(X, scale)
        few = affordable(X, CPU_CORE_RATE * thread_count(None), scale.seconds / 10, 2)
        X = affordable(X, rate, scale.seconds, 2)
        seconds = matrix_seconds(X, "cuda")
        yield {
            "case": f"cdist, {len(X):,} sequences, {name}",
            "seconds": seconds,
            "G cells/s": cells(X) / seconds / 1e9,
            "kernel G cells/s": rate / 1e9,
            "CPU G cells/s": cells(few) / matrix_seconds(few, "cpu") / 1e9,
        }


def neighbors(scale: Scale) -> Iterator[dict]:
    X = look_alike("TMS", scale.search)
    X = affordable(X, kernel_rate(X, scale), 14 * scale.seconds, QUICK.search)
    start = time.perf_counter()
    distances, _ = gpuseq.kneighbors(X, k=10, backend="cuda")
    seconds = time.perf_counter() - start
    # Given Y, a query finds itself first.
    if not np.array_equal(distances[:20], gpuseq.kneighbors(X[:20], X, k=11, backend="cpu")[0][:, 1:]):
        raise AssertionError("the neighbours differ from the CPU's")
    case = f"exact 10-NN, {len(X):,} sequences, like TMS"
    yield {"case": case, "seconds": seconds, "G cells/s": cells(X) / seconds / 1e9}


def soft(quick: bool) -> Iterator[dict]:
    if find_spec("torch") is None:
        yield {"case": "soft distance", "result": "PyTorch is not installed"}
        return
    from benchmarks.soft import on_gpu

    cuda.runtime.cupy().get_default_memory_pool().free_all_blocks()
    yield from on_gpu(quick)


def survived(part: Iterator[dict]) -> Iterator[dict]:
    """A part that fails costs only its own rows."""
    try:
        yield from part
    except Exception as error:
        traceback.print_exc()
        yield {"case": f"{part.__name__}: {cuda.runtime.first_line(error)}", "result": FAILED}


def table(rows: list[dict]) -> str:
    header = list(dict.fromkeys(key for row in rows for key in row))

    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"

    lines = [[row.get(key, "") for key in header] for row in rows]
    return markdown(header, [[x if isinstance(x, str) else shown(x) for x in line] for line in lines])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "benchmarks" / "results", help="a folder")
    parser.add_argument("--quick", action="store_true", help="tiny jobs, whose rates mean nothing")
    parser.add_argument("--watched", action="store_true", help="only the launches for compute-sanitizer")
    options = parser.parse_args(arguments)
    if options.watched:
        # A pool would hide a stray access inside its own large blocks.
        cuda.runtime.cupy().cuda.set_allocator(None)
        print(table([*parity(True), *soft(True)]))
        return 0

    machine, rows = [*cuda.describe(), hardware()], []
    options.output.mkdir(parents=True, exist_ok=True)
    quick, scale = options.quick, QUICK if options.quick else FULL
    try:
        for part in (
            parity(quick),
            array_parity(quick),
            matrices(scale),
            neighbors(scale),
            soft(quick),
            sanitize(),
        ):
            for row in survived(part):
                rows.append(row)
                print(row, file=sys.stderr)
    finally:
        report = "\n\n".join([*machine, table(rows)]) + "\n"
        (options.output / "gpu.json").write_text(json.dumps({"machine": machine, "results": rows}, indent=2))
        (options.output / "gpu.md").write_text(report)
        print(report)
    return int(any(row.get("result") == FAILED for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BackendUnavailableError as error:
        sys.exit(f"{error}\nWithout a GPU, run python -m benchmarks.kernels")
