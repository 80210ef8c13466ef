"""Who had this, then this, then that: the sequences that hold a pattern, exactly or nearly."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.engine.job import Job
from gpuseq.measure import Measure, checked_span
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.pairwise import cdist
from gpuseq.search.positions import best_matches
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack, pack_argument
from gpuseq.sequences.times import require_all_timed
from gpuseq.support.limits import MAX_LENGTH
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress


@dataclasses.dataclass(frozen=True, eq=False)
class Matches:
    """The sequences that `find` found, ordered by (distance, index). Its length is their number.

    Attributes:
        indices: Their rows in `X`.
        distances: How much of the pattern each lacks, in sets.
        positions: A row for each, with a column for each set of the pattern: where that set was matched in
            the sequence, from 0, or -1 if it was not.
    """

    indices: NDArray[np.int64]
    distances: NDArray[np.float32]
    positions: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.indices)


def find(
    pattern: Iterable[Any],
    X: SequencesLike,
    tolerance: float = 0,
    within: float | None = None,
    *,
    item_weights: Mapping[Hashable, float] | None = None,
    hierarchy: Hierarchy | None = None,
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> Matches:
    """The sequences of `X` in which the sets of `pattern` lie, in order, inside later and later sets.

    The distance is that of `Measure(insert=0, cost="containment")`: each set of the pattern costs the share
    of its items that the set it is matched with lacks, or 1 if it has no match. Of equally good matches in a
    sequence, the one that ends first is returned. The engine's keywords are those of `cdist`.

    Args:
        pattern: One sequence of sets.
        X: The sequences to search.
        tolerance: The largest distance that is returned. It is rounded to float32, as the distances are.
        within: The most time from the first matched set to the last, in days or the times' own unit.
            Sequences with no times count their positions.
        item_weights: As in `Measure`, so that lacking one item costs more than lacking another.
        hierarchy: As in `Measure`. The pattern may then name an ancestor, which any item under it matches.
            A node of a table goes by its name, or by its path as in "dairy / cheese".

    >>> found = find(["tea", {"milk", "jam"}], [["jam", "tea"], ["tea", "egg", {"milk", "jam", "egg"}]])
    >>> found.indices.tolist(), found.positions.tolist()
    ([1], [[0, 2]])
    """
    limit = np.float32(_bounded("tolerance", tolerance))
    span = checked_span("within", within)
    measure = Measure(cost="containment", insert=0, item_weights=item_weights, hierarchy=hierarchy)
    sought, X = pack_argument([pattern], "the pattern"), pack(X)
    job = Job(sought if hierarchy is None else _with_nodes(sought, X, hierarchy), X, measure)
    if span is not None:
        require_all_timed(job.Y, "within")
    engine: dict[str, Any] = {"backend": backend, "workers": workers, "progress": progress, "client": client}
    # A limit on the span can only raise a distance, so no other sequence needs a closer look.
    rows = np.flatnonzero(cdist(job.X, job.Y, measure=measure, **engine)[0] <= limit)
    require_memory(
        (2, len(rows), len(job.x.sizes)), np.int64, f"listing {len(rows):,} matches", "lower the tolerance"
    )
    distances, positions = best_matches(job, rows, limit, span)
    order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= limit)]
    return Matches(rows[order], distances[order], positions[order])


def _with_nodes(pattern: Sequences, X: Sequences, hierarchy: Hierarchy) -> Sequences:
    """A table's nodes are tuples, which a pattern may call by name."""
    known = {item: item if item in X.item_codes else hierarchy.named(item) for item in pattern.items}
    return pack([[set(map(known.__getitem__, members)) for members in pattern[0]]])


def _bounded(name: str, value: Any) -> float:
    """A number that is 0 or more. No distance passes the longest length, so a larger one is cut."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number; got {value!r}")
    if value < 0 or value != value:
        raise ValueError(f"{name} must be 0 or more; got {value}")
    return float(value) if value <= MAX_LENGTH else MAX_LENGTH
