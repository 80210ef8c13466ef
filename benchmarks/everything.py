"""Every shape of data, and every call, estimator and command, ranked by its distance from the best rate.

    python -m benchmarks.everything [shapes calls commands]

It takes about four minutes. Whatever comes first in a table is the next thing to profile.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import gpuseq
from benchmarks import features, table_loop
from benchmarks.common import best_seconds, cells, hardware, markdown, real
from benchmarks.shapes import look_alike
from gpuseq.datasets import Uniform, Zipf, make_sequences

SCALES = {"small": 0.1, "usual": 1, "ten times": 10}
"""Multiples of the number of sequences."""


def _shape(count: int, length: object = 30, set_size: object = None, n_items: int = 1000) -> gpuseq.Sequences:
    sizes = Uniform(1, 5) if set_size is None else set_size
    return make_sequences(
        max(count, 2), length=length, set_size=sizes, item=Zipf(1, 10), n_items=n_items, seed=1
    )


def _giant(count: int) -> gpuseq.Sequences:
    return gpuseq.pack([_shape(2, 5000)[0], *_shape(count, 4)])


def _duplicates(count: int) -> gpuseq.Sequences:
    return _shape(count // 20)[np.random.default_rng(0).integers(max(count // 20, 2), size=count)]


SHAPES: dict[str, tuple[int, Callable[[int], gpuseq.Sequences]]] = {
    "length 3": (1000, partial(_shape, length=3)),
    "length 5,000": (8, partial(_shape, length=5000)),
    "a giant among dwarfs": (1000, _giant),
    "sets of 1": (1000, partial(_shape, set_size=1)),
    "sets of 1 to 12": (700, partial(_shape, set_size=Uniform(1, 12))),
    "sets of 500": (100, partial(_shape, set_size=500, n_items=20_000)),
    "10 items": (1000, partial(_shape, n_items=10)),
    "a million items": (1000, partial(_shape, n_items=1_000_000)),
    "sets of 500 of a million": (100, partial(_shape, set_size=500, n_items=1_000_000)),
    "20 copies of each": (1000, _duplicates),
}


def shapes() -> str:
    """One thread, on newly packed data, so that every preparation counts."""

    def rate(X: gpuseq.Sequences, Y: gpuseq.Sequences | None = None) -> float:
        def run() -> None:
            gpuseq.cdist(X[:], None if Y is None else Y[:], backend="cpu", workers=1)

        copying = best_seconds(lambda: (X[:], None if Y is None else Y[:]), 0)
        return cells(X, Y) / (best_seconds(run, 0.2) - copying) / 1e9

    def row(name: str, rates: list[float | None], X: gpuseq.Sequences) -> list:
        sample = table_loop.sample_of(X)
        return [name, *rates, rate(sample) * 1e9 / table_loop.rate(sample, with_table=True)]

    rows = []
    for name, (count, make) in SHAPES.items():
        rows.append(row(name, [rate(make(round(count * scale))) for scale in SCALES.values()], make(count)))
    corpora = [_shape(round(10_000 * scale)) for scale in SCALES.values()]
    rows.append(row("one query against many, once", [rate(X[:1], X) for X in corpora], corpora[0]))
    for name, X in real().items():
        rows.append(row(name, [rate(X[: len(X) // 10]), rate(X), None], X))
    rows.sort(key=lambda row: row[2])
    shown = (
        [name, *("" if x is None else f"{x:.3g}" for x in rates), f"{lead:.0f}x"]
        for name, *rates, lead in rows
    )
    return markdown(["G cells/s", *SCALES, "against the loop and its table"], shown)


def _table(title: str, cases: Callable[..., features.Cases], repeats: dict[int, int]) -> str:
    """`repeats` maps each number of sequences to the least number of runs."""
    seconds: dict[str, list[float]] = {}
    for count, least in repeats.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, run in cases(
                features.annotated(look_alike("MathOverflow", count, seed=2)), Path(folder)
            ):
                seconds.setdefault(name, []).append(best_seconds(run, 0.1, least))
    ranked = sorted(seconds.items(), key=lambda entry: -entry[1][-1])
    return markdown(
        [title, *(f"{count:,}" for count in repeats)],
        ([name, *(f"{t:.2g}" for t in times)] for name, times in ranked),
    )


def calls() -> str:
    return _table("Seconds, by number of sequences", features.calls, {100: 2, 1000: 2, 10_000: 1})


def commands() -> str:
    return _table("Seconds, start-up included", features.commands, {100: 1, 10_000: 1})


if __name__ == "__main__":
    print(hardware())
    parts = {part.__name__: part for part in (shapes, calls, commands)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name]()}", flush=True)
