"""Search beside the matrix, and an index in service: python -m benchmarks.search [routes serving churn]"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import gpuseq
from benchmarks.common import best_seconds, fresh, hardware, in_fresh_process, markdown, peak_bytes, real
from benchmarks.shapes import SHAPES
from gpuseq.datasets import make_sequences
from gpuseq.sequences import ragged, with_sets
from gpuseq.support.thresholds import using

MEASURE = gpuseq.Measure(normalize="length")
ONE_CORE = {"backend": "cpu", "workers": 1}
search = partial(gpuseq.kneighbors, k=10, measure=MEASURE, **ONE_CORE)


def mixtures(X: gpuseq.Sequences, count: int) -> gpuseq.Sequences:
    """Many sequences with the neighbourhoods of a few: each mixes the sets of four like ones of `X`."""
    rng, X = np.random.default_rng(0), X[X.lengths > 0]
    likest, models = gpuseq.kneighbors(X, k=30, measure="bag")[1], rng.integers(len(X), size=count)
    parents = likest[models[:, None], rng.integers(30, size=(count, 4))]
    offsets = ragged.offsets_of(X.lengths[models])
    donors = parents[ragged.owners(offsets), rng.integers(4, size=offsets[-1])]
    sets = X.sequence_offsets[donors] + rng.integers(X.lengths[donors])
    return with_sets(X, offsets, sets, ids=np.arange(count), labels=None, explicit_ids=False)


def tags() -> gpuseq.Sequences:
    return real("TMS").get("TMS") or make_sequences(2000, **SHAPES["TMS"], seed=0)


def routes() -> str:
    """The 10-NN graph of newly packed data, by tiles alone and by the route that is chosen."""
    data = {"synthetic": make_sequences(4000, seed=0), **real()}
    data |= {
        f"10,000 mixtures of {name}": mixtures(data[name], 10_000)
        for name in ("TMS", "retail")
        if name in data
    }
    rows = []
    for name, X in data.items():
        matrix = best_seconds(lambda X=X: gpuseq.pdist(fresh(X), measure=MEASURE, **ONE_CORE), 0.5)
        rows.append([name, f"{matrix:.3g}"])
        for forced in {"worth_bounding": (np.inf, 0)}, {}:
            with using(**forced):
                rows[-1].append(f"{matrix / best_seconds(lambda X=X: search(fresh(X)), 0.5):.2f}x")
    return markdown(("Data", "`pdist`, seconds", "Tiles", "As chosen"), rows)


def _median_milliseconds(call, arguments) -> float:
    return 1000 * float(np.median([best_seconds(partial(call, argument), 0, 1) for argument in arguments]))


def _serve(path: Path) -> list[str]:
    start = time.perf_counter()
    index = gpuseq.Index.load(path)
    X, ask = index.sequences, partial(index.search, k=10, **ONE_CORE)
    ask(X[:1])
    ready, queries = time.perf_counter() - start, [[query] for query in X[:200]]
    single = _median_milliseconds(ask, queries)
    adding = _median_milliseconds(lambda query: (index.add(query), ask(query)), queries)
    shortlists = np.random.default_rng(0).integers(len(X), size=(500, 100))
    batch, reranking = (best_seconds(partial(search, X[:500], X, candidates=c)) for c in (None, shortlists))
    figures = ready, single, adding, 2 * batch, 2 * reranking, peak_bytes() / 1e9
    return [f"{figure:.2g}" for figure in figures]


def serving() -> str:
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        for count in 200_000, 1_000_000:
            gpuseq.Index(mixtures(tags(), count), MEASURE).save(Path(folder, "a.index"))
            columns.append(in_fresh_process(_serve, Path(folder, "a.index")))
    names = (
        "From loading to the first answer, s",
        "One query, ms",
        "Adding one sequence and one query, ms",
        "A query in a batch of 500, ms",
        "The same with 100 candidates each, ms",
        "Peak memory, GB",
    )
    return markdown(("", "200,000", "1,000,000"), zip(names, *columns, strict=True))


def _churn(operations: int = 100_000, parts: int = 5) -> list[list[str]]:
    """Of every five operations, two are searches, and one each adds, replaces and removes."""
    pool, rng = mixtures(tags(), 40_000), np.random.default_rng(0)
    index, held, rows = gpuseq.Index(pool[:20_000], MEASURE), list(range(20_000)), []
    with tempfile.TemporaryDirectory() as folder:
        for part in range(parts):
            seconds = []
            for _ in range(operations // parts // 5):
                (new, changed, *queries), place = (
                    map(pool.__getitem__, rng.integers(len(pool), size=4)),
                    rng.integers(len(held)),
                )
                start = time.perf_counter()
                index.remove(held[place])
                held[place] = index.add([new]).item()
                index.add({held[place - 1]: changed})
                for query in queries:
                    index.search([query], 10, **ONE_CORE)
                seconds.append((time.perf_counter() - start) / 5)
            index.save(Path(folder, "a.index"))
            index = gpuseq.Index.load(Path(folder, "a.index")) if part == 0 else index
            times = (f"{1000 * s:.2f}" for s in np.quantile(seconds, [0.5, 0.99]))
            rows.append([f"{(part + 1) * operations // parts:,}", *times, f"{peak_bytes() / 1e6:.0f}"])
    return rows


def churn() -> str:
    return markdown(("Operations", "Median ms", "99th percentile", "Peak MB"), in_fresh_process(_churn))


if __name__ == "__main__":
    for table in routes, serving, churn:
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(table(), end="\n\n", flush=True)
    print(hardware())
