"""The engine on the CPU: rates, threads, growth, memory, neighbours and latency. About three minutes.

python -m benchmarks.engine [rates growth neighbors latency]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import gpuseq
from benchmarks import table_loop
from benchmarks.common import best_seconds, cells, hardware, in_fresh_process, markdown, peak_bytes, real
from benchmarks.shapes import SHAPES, look_alike
from gpuseq.support.memory import readable_bytes

cdist = partial(gpuseq.cdist, backend="cpu")


def collections(*names: str) -> dict[str, gpuseq.Sequences]:
    """The real files, or else their look-alikes; and the synthetic set."""
    generated = (name for name in names or SHAPES if name != "synthetic")
    found = real(*names) or {
        f"like {name}": look_alike(name, 250 if name == "contacts" else 2000) for name in generated
    }
    return found | {"synthetic": look_alike("synthetic", 2000)}


def rates() -> str:
    rows = []
    for name, X in collections().items():
        loop = table_loop.rate(X, with_table=False)
        one, two = (cells(X) / best_seconds(partial(cdist, X, workers=workers)) for workers in (1, 2))
        first = cells(X) / best_seconds(lambda X=X: cdist(X[:], workers=1), 0.5)
        rows.append(
            [
                name,
                *(f"{rate / 1e9:.2f}" for rate in (loop, first, one)),
                f"{one / loop:.1f}x",
                f"{two / one:.2f}x",
            ]
        )
    return markdown(
        ["G cells/s", "table loop", "first call", "later calls", "against the loop", "two threads"], rows
    )


def _matrix_at(name: str, count: int) -> tuple[float, int]:
    X = look_alike(name, count)
    out = np.ones((count, count), np.float32)
    cdist(X[:200])
    before = peak_bytes()
    return cells(X) / best_seconds(partial(cdist, X, out=out), least=1), peak_bytes() - before


def growth() -> str:
    rows = []
    for name, count in {"MathOverflow": 2000, "TMS": 2000, "retail": 2000, "contacts": 200}.items():
        (rate, _), (tenfold, memory) = (
            in_fresh_process(_matrix_at, name, size) for size in (count, 10 * count)
        )
        rows.append(
            [f"like {name}, {count:,}", f"{rate / 1e9:.1f}", f"{tenfold / 1e9:.1f}", readable_bytes(memory)]
        )
    return markdown(["All cores", "G cells/s", "at ten times the sequences", "working memory there"], rows)


def _many_neighbors(count: int) -> tuple[float, int]:
    X = look_alike("TMS", count)
    return best_seconds(partial(gpuseq.kneighbors, X, k=10, backend="cpu"), 0, 1), peak_bytes()


def neighbors() -> str:
    rows = []
    for name, X in collections("TMS", "MathOverflow", "retail").items():
        plain = best_seconds(lambda X=X: np.argpartition(cdist(X), 10, axis=1)[:, :11], least=3)
        search = best_seconds(partial(gpuseq.kneighbors, X, k=10, backend="cpu"), least=3)
        radius = float(np.quantile(gpuseq.kneighbors(X, k=1)[0], 0.1))
        close = best_seconds(partial(gpuseq.radius_neighbors, X, radius=radius, backend="cpu"))
        rows.append([name, f"{plain:.3f}", f"{search:.3f}", f"{plain / search:.2f}x", f"{close:.3f}"])
    header = ["Seconds, all cores", "`cdist` + `argpartition`", "`kneighbors`", "ratio", "`radius_neighbors`"]
    seconds, peak = in_fresh_process(_many_neighbors, 200_000)
    large = f"10-NN of 200,000 sequences like TMS: {seconds:.0f} s, with a peak of {readable_bytes(peak)}."
    return f"{markdown(header, rows)}\n\n{large}"


def latency() -> str:
    corpus = look_alike("MathOverflow", 10_000)
    queries = list(look_alike("MathOverflow", 200, seed=1))
    a, b = ([list(members) for members in query[:10]] for query in queries[:2])
    pair = best_seconds(lambda: [gpuseq.distance(a, b) for _ in range(100)], 0.3) / 100
    lookups = best_seconds(lambda: [cdist([query], corpus, workers=1) for query in queries])
    all_pairs = cells(corpus) / best_seconds(partial(cdist, corpus, workers=1))
    share = cells(gpuseq.pack(queries), corpus) / lookups / all_pairs

    def command(*words: str, **environment: str) -> float:
        line = [sys.executable, "-m", "gpuseq", *words]
        run = partial(subprocess.run, line, check=True, capture_output=True, env=os.environ | environment)
        return best_seconds(run, 0, 1 if environment else 3)

    with tempfile.TemporaryDirectory() as empty:
        cold = command("demo", NUMBA_CACHE_DIR=empty)
    rows = [
        ["`distance` on two lists of ten sets", f"{pair * 1e6:.0f} µs"],
        [
            "one query against 10,000, one thread",
            f"{lookups / len(queries) * 1e3:.2f} ms; {share:.2f} of the all-pairs cell rate",
        ],
        ["`gpuseq --help`", f"{command('--help'):.2f} s"],
        ["`gpuseq demo`, compiling included", f"{cold:.1f} s"],
        ["`gpuseq demo` again", f"{command('demo'):.2f} s"],
    ]
    return markdown(["Latency", "time"], rows)


if __name__ == "__main__":
    print(hardware())
    parts = {part.__name__: part for part in (rates, growth, neighbors, latency)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name]()}", flush=True)
