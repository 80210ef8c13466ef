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
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.spatial.distance import squareform

import gpuseq
from benchmarks.common import best_seconds, cells, fresh, hardware, markdown, real
from benchmarks.shapes import look_alike
from gpuseq import Measure, Sequences
from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.choice import thread_count
from gpuseq.backends.cuda import devices, runtime
from gpuseq.measure.costs import FORMULAS
from gpuseq.support.thresholds import using

ROOT = Path(__file__).parent.parent
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SANITIZER_SECONDS = 40
FAILED = "FAILED"
CPU_CORE_RATE = 5e9  # only to size the CPU's job
TRIAL_SEQUENCES, TRIAL_SETS = 8000, 200_000
GOALS = {"like MathOverflow, mean length 100": "3,000 G cells/s", "synthetic": "1,000 G cells/s"}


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
            measures += [Measure(time_cost=0.013), Measure(time_cost=0.1, window=5)]
        calls = [(gpuseq.cdist, X, None), (gpuseq.cdist, X[:2], long), (gpuseq.paired, X, X[::-1])]
        if not quick:  # Under a timed measure, a pair this long skips columns.
            calls += [(gpuseq.paired, [long[0] * 2], [long[0][3:] * 2])]
        # One large set cuts the stream into several launches.
        calls += [(gpuseq.paired, X[:1], [[range(9000), *long[0][:300]]])]
        calls += [(gpuseq.kneighbors, X, None, 3), (gpuseq.mean_distances, X, None, np.arange(len(X)) % 3)]
        for measure in measures:
            for call, *sides in calls:
                ours, expected = (call(*sides, measure=measure, backend=b) for b in ("cuda", "numpy"))
                if not np.array_equal(ours, expected):
                    raise AssertionError(f"{call.__name__} differs from NumPy on {name} under {measure}")
        yield {"case": f"parity with NumPy, like {name}, {len(measures)} measures", "result": "same bits"}


def array_parity(quick: bool) -> Iterator[dict]:
    """The pipeline on several tiles: searches, means, duplicates, and results that stay on the device."""
    xp, X = runtime.cupy(), look_alike("TMS", 20 if quick else 10_000)
    matrix = gpuseq.cdist(X, backend="cpu")
    nearest = np.sort(np.partition(matrix, 5, axis=1)[:, :5], axis=1)
    radius = float(np.median(nearest[:, -1]))

    def on_device(call: Callable, shape: tuple[int, ...], *sides: Sequences) -> np.ndarray:
        return call(*sides, out=xp.full(shape, np.nan, np.float32)).get()

    condensed, pairs = squareform(matrix, checks=False), np.fliplr(matrix).diagonal()
    within = gpuseq.radius_neighbors(X, X, radius, backend="cuda")
    copies = np.arange(len(X)) // 3
    with using(gpu_survivors=len(X) * 8):
        overflowing = gpuseq.kneighbors(X, X, 5, backend="cuda")[0]
    for name, ours, expected in [
        ("cdist", on_device(gpuseq.cdist, matrix.shape, X), matrix),
        ("pdist", on_device(gpuseq.pdist, condensed.shape, X), condensed),
        ("paired", on_device(gpuseq.paired, pairs.shape, X, X[::-1]), pairs),
        ("cdist to the host", gpuseq.cdist(X, backend="cuda"), matrix),
        ("pdist to the host", gpuseq.pdist(X, backend="cuda"), condensed),
        ("duplicates", on_device(gpuseq.cdist, matrix.shape, X[copies]), matrix[np.ix_(copies, copies)]),
        ("mean_distances", *(gpuseq.mean_distances(X, X, copies % 7, backend=b) for b in ("cuda", "cpu"))),
        ("kneighbors with a list that overflows", overflowing, nearest),
        ("kneighbors", gpuseq.kneighbors(X, X, 5, backend="cuda")[0], nearest),
        ("radius_neighbors", np.diff(within.indptr), (matrix <= radius).sum(axis=1)),
    ]:
        same = np.array_equal(ours, expected)
        yield {
            "case": f"parity with the CPU, {name}",
            "result": "same bits" if same else FAILED,
        }


def tensor_parity() -> Iterator[dict]:
    """`out=` as a CUDA tensor that a busy side stream has yet to fill."""
    import torch

    X = look_alike("TMS", 500)
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.empty(len(X), len(X), device="cuda")
        torch.cuda._sleep(200_000_000)
        found = gpuseq.cdist(X, out=out.fill_(np.nan)).cpu()
    same = np.array_equal(found, gpuseq.cdist(X, backend="cpu"))
    yield {"case": "parity with the CPU, into a CUDA tensor", "result": "same bits" if same else FAILED}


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


class Timing(NamedTuple):
    result: object
    seconds: float
    kernel_seconds: float
    """The time for which gpuseq's own kernels ran on the busiest GPU."""

    def row(self, case: str, work: float) -> dict:
        return {
            "case": case,
            "seconds": self.seconds,
            "G cells/s": work / self.seconds / 1e9,
            "kernel G cells/s": work / self.kernel_seconds / 1e9,
            "GPU busy": f"{self.kernel_seconds / self.seconds:.0%}",
        }


def timed(call: Callable, X: Sequences, *arguments: object) -> Timing:
    """One call, on a copy for which nothing is prepared, with an event on each side of every launch."""
    xp, launch, spans, X = runtime.cupy(), runtime.Kernel.__call__, defaultdict(list), fresh(X)

    def watched(*given: object, **keywords: object) -> None:
        start = xp.cuda.get_current_stream().record()
        launch(*given, **keywords)
        spans[xp.cuda.Device().id].append((start, xp.cuda.get_current_stream().record()))

    with mock.patch.object(runtime.Kernel, "__call__", watched):
        start = time.perf_counter()
        result = call(X, *arguments, backend="cuda")
        seconds = time.perf_counter() - start
    busy = max(sum(xp.cuda.get_elapsed_time(*span) for span in own) for own in spans.values())
    return Timing(result, seconds, busy / 1000)


def affordable(X: Sequences, seconds: float, fewest: int, rate: float | None = None) -> Sequences:
    """As many of the sequences as take that long at `rate` or, by default, at the rate of a trial."""
    if rate is None:
        trial = X[: max(2, min(TRIAL_SEQUENCES, int(np.searchsorted(X.sequence_offsets, TRIAL_SETS))))]
        # The first run compiles.
        rate = cells(trial) / min(timed(gpuseq.cdist, trial).kernel_seconds for _ in range(2))
    return X[: max(int(len(X) * (rate * seconds / cells(X)) ** 0.5), fewest)]


def matrices(scale: Scale) -> Iterator[dict]:
    cases = {"like MathOverflow, mean length 100": look_alike("MathOverflow", scale.matrix, 100)}
    cases |= {f"like {name}": look_alike(name, scale.matrix) for name in ("MathOverflow", "TMS", "retail")}
    cases |= {"like contacts": look_alike("contacts", max(scale.matrix // 4, 2))}
    cases |= {"synthetic": look_alike("synthetic", scale.matrix)}
    for name, X in (cases | (real() if scale is FULL else {})).items():
        few = affordable(X, scale.seconds / 10, 2, CPU_CORE_RATE * thread_count(None))
        X = affordable(X, scale.seconds, 2)
        timing = min(
            (timed(gpuseq.cdist, X)._replace(result=None) for _ in range(2)), key=lambda run: run.seconds
        )
        cpu_seconds = best_seconds(lambda few=few: gpuseq.cdist(fresh(few), backend="cpu"), 0)
        extras = {"CPU G cells/s": cells(few) / cpu_seconds / 1e9, "H100 goal": GOALS.get(name, "")}
        yield timing.row(f"cdist, {len(X):,} sequences, {name}", cells(X)) | extras


def reductions(scale: Scale) -> Iterator[dict]:
    X = affordable(look_alike("TMS", scale.search), 14 * scale.seconds, QUICK.search)
    Y, groups = X[:4000], np.arange(min(len(X), 4000)) % 10
    case = f"mean_distances, {len(X):,} against {len(Y):,} sequences, like TMS"
    yield timed(gpuseq.mean_distances, X, Y, groups).row(case, cells(X, Y))
    timing = timed(gpuseq.kneighbors, X, None, 10)
    # Given Y, a query finds itself first.
    if not np.array_equal(timing.result[0][:20], gpuseq.kneighbors(X[:20], X, k=11, backend="cpu")[0][:, 1:]):
        raise AssertionError("the neighbours differ from the CPU's")
    goal = {"H100 goal": "45 s for a million"}
    yield timing.row(f"exact 10-NN, {len(X):,} sequences, like TMS", cells(X)) | goal


def soft(quick: bool) -> Iterator[dict]:
    if find_spec("torch") is None:
        yield {"case": "soft distance", "result": "PyTorch is not installed"}
        return
    from benchmarks.soft import on_gpu

    runtime.cupy().get_default_memory_pool().free_all_blocks()
    for row in on_gpu(quick):
        yield row | {"H100 goal": "40 G cells/s"}
    if sys.modules["torch"].cuda.is_available():
        yield from tensor_parity()


def survived(part: Iterator[dict]) -> Iterator[dict]:
    """A part that fails costs only its own rows."""
    try:
        yield from part
    except Exception as error:
        traceback.print_exc()
        yield {"case": f"{part.__name__}: {runtime.first_line(error)}", "result": FAILED}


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
        runtime.cupy().cuda.set_allocator(None)
        print(table([*parity(True), *soft(True)]))
        return 0

    machine, rows = [*devices.describe(), hardware()], []
    options.output.mkdir(parents=True, exist_ok=True)
    quick, scale = options.quick, QUICK if options.quick else FULL
    try:
        for part in (
            parity(quick),
            array_parity(quick),
            matrices(scale),
            reductions(scale),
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
