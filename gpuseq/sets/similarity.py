"""The matrix of similarities between plain sets."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.engine.outputs import output
from gpuseq.measure.costs import COSTS, FORMULAS, normalized_lift, raw_lift
from gpuseq.sets.counting import for_each_run
from gpuseq.sets.inputs import PlainSets, SetsLike, plain_sets
from gpuseq.support.checks import require_known
from gpuseq.support.progress import Progress

_ALIASES = {"confidence": "containment", "normalized_lift": "lift"}
KINDS = (*COSTS, *_ALIASES, "raw_lift", "support")


def set_similarity(
    A: SetsLike,
    B: SetsLike | None = None,
    kind: str = "jaccard",
    *,
    universe: int | None = None,
    min_support: float = 0,
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    dtype: DTypeLike = np.float32,
    out: NDArray | None = None,
) -> NDArray:
    """The similarity of each set of `A` to each of `B`, or of `A` itself.

    Args:
        A, B: A list or mapping of sets; a sparse matrix or an array of 0 and 1, with a row for each set;
            or sequences, packed or nested, each of which counts as the union of its sets.
        kind: From 0 to 1: "jaccard", "dice", "cosine", "overlap", "containment" (or "confidence"),
            "normalized_lift" (or "lift", as in `Measure`), and "support", the shared part of the universe.
            Unbounded: "raw_lift", the overlap as a multiple of chance, as in association rules.
        universe: The number of possible items, for the lifts and support. A matrix's default is its width.
        min_support: Pairs that share less get 0. It counts items, or is a part of the universe if under 1.
        backend, workers, progress, dtype, out: As in `cdist`, but `out` must be a NumPy array.

    >>> set_similarity([{1, 2}, {1, 2, 3, 4}], kind="confidence").tolist()
    [[1.0, 1.0], [0.5, 1.0]]
    """
    require_known("kind", kind, KINDS)
    sets = plain_sets(A, B, universe)
    name = _ALIASES.get(kind, kind)
    population = math.nan if name in FORMULAS else float(sets.required_universe(kind))
    least = _least_common(min_support, sets)
    if not isinstance(out, np.ndarray | None):
        raise TypeError(f"out must be a NumPy array; got a {type(out).__name__}")
    result = output(out, sets.shape, dtype, "compare fewer sets at a time, or pass a numpy.memmap as out")
    # An empty set shares nothing, so with size 1 every formula gives it 0.
    p, q = (np.maximum(sizes, 1.0) for sizes in sets.sizes)

    def store(rows: slice, common: NDArray) -> None:
        kept = common * (common >= least) if least > 1 else common
        result[rows] = _similarity(name, kept.astype(np.float64), p[rows, None], q, population)

    for_each_run(sets.a, sets.b, store, backend, workers, progress)
    if name in COSTS and not least:
        result[np.ix_(*(sizes == 0 for sizes in sets.sizes))] = 1
    return result


def _similarity(name: str, c: NDArray, p: NDArray, q: NDArray, universe: float) -> Any:
    if name == "support":
        return c / universe
    if name == "raw_lift":
        return raw_lift(c, p, q, universe)
    values = normalized_lift(c, p, q, universe) if name == "lift" else FORMULAS[name](c, p, q, np)
    if name == "cosine":
        values[c + c == p + q] = 1  # the two rounded roots need not multiply back to the size
    return values


def _least_common(min_support: float, sets: PlainSets) -> int:
    if not isinstance(min_support, Real):
        raise TypeError(f"min_support must be a number; got {min_support!r}")
    if 0 < min_support < 1:
        universe = sets.required_universe("a min_support under 1")
        # The product may round either way, and a pair whose support equals the minimum must stay.
        nearest = round(min_support * universe)
        return nearest + (nearest / universe < min_support)
    if min_support < 0 or not float(min_support).is_integer():
        raise ValueError(
            f"min_support must be a count of items, or a part of the universe under 1; got {min_support}"
        )
    return int(min_support)
