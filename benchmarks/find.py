"""Finding a pattern among 200,000 sequences, and editing a million: python -m benchmarks.find"""

from functools import partial

import numpy as np

import gpuseq
from benchmarks.common import best_seconds, fresh, hardware, markdown
from benchmarks.shapes import SHAPES
from gpuseq.datasets import make_sequences

SEARCHES = {
    "Exact": {},
    "`within=3`": {"within": 3},
    "`tolerance=2`": {"tolerance": 2},
    "`tolerance=2, within=3`": {"tolerance": 2, "within": 3},
}


def searches(name: str, X: gpuseq.Sequences) -> list[list[str]]:
    """The pattern is the three commonest items, one after another, so that many sequences match."""
    pattern, rows = [{X.items[code]} for code in np.argsort(-np.bincount(X.codes))[:3]], []
    for search, options in SEARCHES.items():
        find = partial(gpuseq.find, pattern, **options, backend="cpu", workers=1)
        found = len(find(X))
        seconds = best_seconds(lambda find=find: find(fresh(X)), 0)
        rows.append([name, search, f"{found:,}", f"{seconds:.2f}"])
    return rows


def edits(X: gpuseq.Sequences) -> list[list[str]]:
    calls = {
        "`concat([X, X])`": lambda: gpuseq.concat([X, X]),
        "`by_id`, of 1,000": lambda: X.by_id(range(0, len(X), 1000)),
        "`sliced(-3)`": lambda: X.sliced(-3),
        "`without`, of 10 items": lambda: X.without(X.items[:10]),
        "`collapsed()`": X.collapsed,
    }
    return [[name, f"{best_seconds(call, 0):.2f}"] for name, call in calls.items()]


if __name__ == "__main__":
    tags = make_sequences(200_000, **SHAPES["TMS"], seed=0)
    states = make_sequences(200_000, length=15, set_size=1, n_items=6, seed=0)
    header = "Data", "Search", "Matches", "Seconds"
    print(markdown(header, searches("Tags", tags) + searches("States", states)), end="\n\n")
    print(markdown(("A million sequences", "Seconds"), edits(gpuseq.concat([tags] * 5))))
    print(f"\n{hardware()}")
