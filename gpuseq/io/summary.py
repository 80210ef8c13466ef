"""Facts about sequences, in words: what `gpuseq describe` prints."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq import backends, ragged
from gpuseq.limits import readable_bytes
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences

SHOWN_VALUES, SHOWN_SEQUENCES, LINE_WIDTH = 8, 3, 100
SAMPLE_SECONDS, SAMPLE_SEQUENCES, SAMPLE_LENGTH = 0.1, 4000, 2000


def contents(X: Sequences) -> dict[str, str]:
    uses = np.bincount(X.codes, minlength=len(X.items))
    commonest = np.argsort(-uses, kind="stable")[:SHOWN_VALUES]
    facts = {
        "sequences": f"{len(X):,}",
        "sets": f"{len(X.set_sizes):,}",
        "items": f"{len(X.items):,}",
        "length": _distribution(X.lengths),
        "set size": _distribution(X.set_sizes),
        "commonest": _counted((X.items[code], uses[code]) for code in commonest),
    }
    if X.labels is not None:
        classes = Counter(map(str, X.labels))
        facts["labels"] = f"{len(classes):,} classes: {_counted(classes.most_common(SHOWN_VALUES))}"
    return facts


def _distribution(counts: NDArray) -> str:
    if not len(counts):
        return "none"
    least, median, most, largest = np.quantile(counts, [0, 0.5, 0.9, 1], method="inverted_cdf").tolist()
    empty = f"; {np.count_nonzero(counts == 0):,} empty" if least == 0 else ""
    spread = f"min {least:,}, median {median:,}, 90% up to {most:,}, max {largest:,}"
    return f"mean {counts.mean():,.1f}, {spread}{empty}"


def _counted(values: Iterable[tuple[Any, int]]) -> str:
    return ", ".join(f"{_cut(str(value))} ({count:,})" for value, count in values) or "none"


def _cut(text: str) -> str:
    return text if len(text) <= LINE_WIDTH else f"{text[: LINE_WIDTH - 3]}..."


def first_sequences(X: Sequences) -> dict[str, str]:
    shown = {}
    for row, sets in enumerate(_heads(X[:SHOWN_SEQUENCES], LINE_WIDTH)):
        written = " ".join("{" + ", ".join(sorted(map(str, members))) + "}" for members in sets)
        shown[f"sequence {row}"] = f"id {_cut(str(X.ids[row]))}: {_cut(written) or 'empty'}"
    return shown


def matrix_cost(X: Sequences, backend: str, workers: int | None) -> dict[str, str]:
    """The matrix's size, and its time as judged from growing random samples."""
    # Left to itself, "auto" would time the samples on a back end for small jobs.
    backend = backends.choose(backend, workers, _work(X) / 2)[0].name
    shuffled = np.random.default_rng(0).permutation(len(X))[:SAMPLE_SEQUENCES]
    sample = _heads(X[shuffled], SAMPLE_LENGTH)
    sets, seconds = 1000, 0.0
    while True:
        part = sample[: max(2, int(np.searchsorted(sample.sequence_offsets, sets)))]
        # The faster of two runs leaves out what is paid once, such as compiling a kernel.
        seconds = min(_seconds(part, backend, workers) for _ in range(2))
        if seconds > SAMPLE_SECONDS or len(part) == len(sample):
            break
        sets *= 3
    estimate = seconds * _work(X) / _work(part)
    return {
        "matrix": f"{len(X):,} x {len(X):,}, {readable_bytes(4 * len(X) ** 2)} as float32",
        "likely time": f"{_duration(estimate)} for the edit distance, judged from a sample on {backend}",
    }


def _heads(X: Sequences, length: int) -> Sequences:
    """The first `length` sets of each sequence."""
    offsets, members = ragged.select(
        X.set_offsets, np.flatnonzero(ragged.positions(X.sequence_offsets) < length)
    )
    return Sequences.from_codes(np.minimum(X.lengths, length), np.diff(offsets), X.codes[members], X.items)


def _seconds(X: Sequences, backend: str, workers: int | None) -> float:
    start = time.perf_counter()
    cdist(X, backend=backend, workers=workers, progress=False)
    return time.perf_counter() - start


def _work(X: Sequences) -> float:
    """Pairs of sets, with one more set in each sequence for the fixed cost of a pair."""
    return max(1.0, float(len(X.set_sizes) + len(X)) ** 2)


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "under 2 seconds"
