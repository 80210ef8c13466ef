"""Timing, real data and tables, for every benchmark."""

import multiprocessing
import os
import platform
import re
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gpuseq

REAL_FILES = {
    "MathOverflow": "tags-mathoverflow-seqs.txt",
    "retail": "retail.data",
    "contacts": "contact-prim-school-seqs.txt",
    "TMS": "TMS.json",
    "TaFeng": "TaFeng.json",
    "Enron": "email-Enron-core-seqs.txt",
    "chorales": "jsb-chorales-quarter.json",
    "Rocket League": "figures_rc.dat",
}


def data_folder() -> Path | None:
    return Path(os.environ["GPUSEQ_DATA"]) if os.environ.get("GPUSEQ_DATA") else None


def real(*names: str) -> dict[str, gpuseq.Sequences]:
    """The named real data sets (by default, all); none where GPUSEQ_DATA is not set."""
    folder = data_folder()
    if folder is None:
        print("GPUSEQ_DATA is not set, so the real files are left out.")
        return {}
    return {name: gpuseq.read(folder / REAL_FILES[name]) for name in names or REAL_FILES}


def best_seconds(run: Callable[[], object], budget: float = 1.0, least: int = 2) -> float:
    """The fastest of at least `least` runs, repeated until `budget` seconds have passed."""
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def in_fresh_process(function: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def peak_bytes() -> int:
    """This process's peak resident memory. On Linux, `getrusage` would count its parent's too."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def cells(X: gpuseq.Sequences, Y: gpuseq.Sequences | None = None) -> float:
    """(Set, set) pairs: over all of X against Y, or over the unordered pairs of X."""
    lengths = X.lengths.astype(float)
    return (lengths.sum() ** 2 - (lengths**2).sum()) / 2 if Y is None else lengths.sum() * Y.lengths.sum()


def fresh(X: gpuseq.Sequences) -> gpuseq.Sequences:
    """The same arrays, with nothing prepared for them."""
    return gpuseq.Sequences(X.sequence_offsets, X.set_offsets, X.codes, X.items, X.ids, None)


def hardware() -> str:
    import llvmlite.binding

    cpu = llvmlite.binding.get_host_cpu_name()
    return f"{platform.machine()} {cpu}, {os.cpu_count()} cores, Python {platform.python_version()}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
