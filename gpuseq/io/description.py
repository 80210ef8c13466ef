"""Facts about sequences, in words: what `gpuseq describe` prints."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences
from gpuseq.support.text import item_name, visible

SHOWN_VALUES, SHOWN_SEQUENCES, LINE_WIDTH = 8, 3, 100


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
    return ", ".join(f"{_cut(_name(value))} ({count:,})" for value, count in values) or "none"


def _name(value: Any) -> str:
    return item_name(visible(str(value)))


def _cut(text: str) -> str:
    return text if len(text) <= LINE_WIDTH else f"{text[: LINE_WIDTH - 3]}..."


def first_sequences(X: Sequences) -> dict[str, str]:
    shown = {}
    for row, sets in enumerate(X[:SHOWN_SEQUENCES].sliced(0, LINE_WIDTH)):
        written = " ".join("{" + ", ".join(sorted(map(_name, members))) + "}" for members in sets)
        shown[f"sequence {row}"] = f"id {_cut(str(X.ids[row]))}: {_cut(written) or 'empty'}"
    return shown
