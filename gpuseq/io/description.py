"""Facts about sequences, in words: what `gpuseq describe` prints."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.stored_times import absolute_times
from gpuseq.sequences import Sequences, ragged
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
    return facts | _time_facts(X)


def _time_facts(X: Sequences) -> dict[str, str]:
    if X.times is None or not len(X.times):
        return {}
    if not X.has_times:
        return {"time span": f"unknown: {np.count_nonzero(np.isnan(X.times)):,} sets have no time"}
    absolute, unit = absolute_times(X)[0], " days" * X.dated
    first, last = (str(time).replace("T", " ") for time in (absolute.min(), absolute.max()))
    offsets, filled = X.sequence_offsets, X.lengths > 0
    since = f"{_number(X.times.min())} to {_number(X.times.max())}{unit} from the sequences' origins"
    return {
        "time span": f"{first} to {last}; {since}",
        "duration": _distribution(X.times[offsets[1:][filled] - 1] - X.times[offsets[:-1][filled]], unit),
        "gaps": _distribution(np.diff(X.times)[ragged.positions(offsets)[1:] > 0], unit),
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _distribution(values: NDArray, unit: str = "") -> str:
    if not len(values):
        return "none"
    least, median, most, largest = map(_number, np.quantile(values, [0, 0.5, 0.9, 1], method="inverted_cdf"))
    spread = f"min {least}, median {median}, 90% up to {most}, max {largest}"
    if values.dtype.kind == "f":
        return f"mean {_number(values.mean())}{unit}, {spread}"
    return f"mean {values.mean():,.1f}, {spread}" + f"; {np.count_nonzero(values == 0):,} empty" * (
        least == "0"
    )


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
