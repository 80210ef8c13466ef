"""The steps that explain a distance: two sequences come in, and an `Alignment` goes out."""

import dataclasses
import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.pairing import pair_sets
from gpuseq.alignment.recurrence import UNPAIRED
from gpuseq.alignment.related import Related, relating
from gpuseq.alignment.table import as_html, as_records, as_text
from gpuseq.alignment.wording import Origin, lines
from gpuseq.engine.job import Job
from gpuseq.measure import Measure, MeasureLike
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.scoring import Pass
from gpuseq.sequences import Sequences, ragged
from gpuseq.support.memory import collector_paused

_STEPS_IN_A_PREVIEW = 100


class Step(NamedTuple):
    """One column of an alignment.

    Attributes:
        op: "keep" (the two sets are equal), "replace", "insert" or "delete".
        position_a, position_b: Where the sets stand in `a` and in `b`; None on a side that has none.
        cost: The step's share of the distance.
        kept, added, removed: The items of both sets, of `b`'s alone, and of `a`'s alone.
    """

    op: str
    position_a: int | None
    position_b: int | None
    cost: float
    kept: frozenset
    added: frozenset
    removed: frozenset


@dataclasses.dataclass(frozen=True, repr=False)
class Alignment:
    """A cheapest way to turn `a` into `b`. It prints as a table, and shows as one in a notebook.

    Attributes:
        distance: The same bits as `gpuseq.distance`.
        steps: Every set of both sequences, in order. Their costs sum to `distance`.
        measure: The measure.
        backward: Whether a partial distance came from turning `b` into `a`. The steps still read from `a`
            to `b`, so it is the deletions that are free.
        times: For each step, the times of its sets in `a` and in `b`, from each sequence's origin. A side
            with no set or no times has None.
        origins: Those of `a` and `b`.
        related: For each step, the items that were matched through a common ancestor.
    """

    distance: float
    steps: tuple[Step, ...]
    measure: Measure
    backward: bool = False
    times: tuple[tuple[float | None, float | None], ...] = ()
    origins: tuple[Origin, Origin] = Origin(), Origin()
    related: tuple[tuple[Related, ...], ...] = ()

    def __post_init__(self) -> None:
        for name, blank in ("times", (None, None)), ("related", ()):
            object.__setattr__(self, name, getattr(self, name) or (blank,) * len(self.steps))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of the first release have no times and no related items."""
        vars(self).update(state)
        self.__post_init__()

    @property
    def dates(self) -> tuple[tuple[datetime | None, datetime | None], ...]:
        """As `times`, but as dates, for sequences that had them."""
        a, b = self.origins
        return tuple((a.date(s), b.date(t)) for s, t in self.times)

    def records(self) -> list[dict[str, Any]]:
        """A row of plain cells for each step, for a data frame or a spreadsheet."""
        return as_records(list(lines(self)))

    def table(self, width: int = 100, max_steps: int | None = None) -> str:
        """The text of the table, folded at `width` columns. Steps past `max_steps` are left out."""
        return as_text(self._title(max_steps), list(lines(self, max_steps)), width)

    def html(self, max_steps: int | None = None) -> str:
        """The same table as a piece of HTML."""
        return as_html(self._title(max_steps), list(lines(self, max_steps)))

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return self.table(max_steps=_STEPS_IN_A_PREVIEW)

    def _repr_html_(self) -> str:
        return self.html(_STEPS_IN_A_PREVIEW)

    def _title(self, max_steps: int | None) -> str:
        title = f"{self.measure.kind} distance {self.distance:.6g}"
        if self.measure.normalize:
            title += f', normalize="{self.measure.normalize}"'
        if self.measure.kind == "partial":
            title += f", {'deletion' if self.backward else 'insertion'} is free"
        if max_steps is not None and max_steps < len(self.steps):
            title += f" (the first {max_steps:,} of {len(self.steps):,} steps)"
        return title


@collector_paused()
def align(a: Iterable[Any], b: Iterable[Any], measure: MeasureLike = "edit") -> Alignment:
    """The steps that turn sequence `a` into sequence `b` at the least cost.

    A normalised distance scales every step's cost alike. A bag distance is one step, between the two
    unions, each at position 0. Of equally cheap alignments, this one pairs sets as early as it can.

    >>> [step.op for step in align([{1, 2}, {3}, {4}], [{1}, {4}]).steps]
    ['replace', 'delete', 'keep']
    """
    job = Job([a], [b], measure)
    found = pair_sets(job)
    n, m, chosen, distance = (
        len(job.x.sizes),
        len(job.y.sizes),
        int(found.passes[0]),
        float(found.distances[0]),
    )
    times_a, times_b = (
        side.times if side.has_times and job.measure.kind != "bag" else None for side in (job.X, job.Y)
    )
    path = _path(found.partners, n, times_a, times_b)
    # With a symmetric cost, partial distance has one pass, which turns the shorter sequence into the longer.
    backward = job.measure.kind == "partial" and (chosen == 1 if len(job.passes) > 1 else n > m)
    units = _step_units(job, job.passes[chosen], path, backward)

    sets_a, sets_b = ((side.bags() if job.measure.kind == "bag" else side)[0] for side in (job.X, job.Y))
    steps, positions = [], np.where(path < 0, np.array(None), path).tolist()
    for (i, j), cost in zip(positions, _shares(units / UNIT, distance).tolist(), strict=True):
        A, B = frozenset() if i is None else sets_a[i], frozenset() if j is None else sets_b[j]
        op = "insert" if i is None else "delete" if j is None else "keep" if A == B else "replace"
        steps.append(Step(op, i, j, cost, A & B, B - A, A - B))
    times = tuple(zip(_at(times_a, path[:, 0]), _at(times_b, path[:, 1]), strict=True))
    related: tuple = ()
    if job.measure.hierarchy is not None:
        relate = relating(job.measure)
        related = tuple(relate(step.kept, step.removed, step.added) for step in steps)
    origins = _origin(job.X), _origin(job.Y)
    return Alignment(distance, tuple(steps), job.measure, backward, times, origins, related)


def _at(times: NDArray | None, positions: NDArray) -> list[float | None]:
    return [None] * len(positions) if times is None else np.append(times, np.array(None))[positions].tolist()


def _origin(X: Sequences) -> Origin:
    return Origin() if X.origins is None or not X.has_times else Origin(float(X.origins[0]), X.dated)


def _path(partners: NDArray, n: int, times_a: NDArray | None, times_b: NDArray | None) -> NDArray[np.int64]:
    """Each step's positions in `a`, which has `n` sets, and in `b`; -1 on a side that has no set.

    Between two pairs, the unpaired sets come in order of time, or else the deleted ones first.
    """
    is_paired_b, is_paired_a = partners != UNPAIRED, np.zeros(n, bool)
    is_paired_a[partners[is_paired_b]] = True
    deleted = np.flatnonzero(~is_paired_a)
    i, j = np.append(deleted, partners), np.append(np.full(len(deleted), -1), np.arange(len(partners)))
    pairs_before = np.append(np.cumsum(is_paired_a)[deleted], np.cumsum(is_paired_b) - is_paired_b)
    times = np.zeros(len(i)) if times_a is None or times_b is None else np.append(times_a[deleted], times_b)
    return np.column_stack([i, j])[np.lexsort((times, (i >= 0) & (j >= 0), pairs_before))]


def _step_units(job: Job, one_pass: Pass, path: NDArray, backward: bool) -> NDArray[np.float64]:
    """Each step's cost in units, before any normalisation."""
    x, y, rule, terms = job.x, job.y, one_pass.rule, one_pass.terms
    i, j = path.T
    deleted, inserted, paired = j < 0, i < 0, (i >= 0) & (j >= 0)
    units = np.zeros(len(i))
    if not terms.per_pair:
        units[deleted] = rule.credit_a(x.sizes[i[deleted]])
        units[inserted] = rule.credit_b(y.sizes[j[inserted]])
    elif job.measure.kind == "partial":
        units[inserted if backward else deleted] = terms.per_pair
    else:
        units[deleted], units[inserted] = terms.per_deletion, terms.per_insertion
    if paired.any():
        i, j = i[paired], j[paired]
        units[paired] = rule.costs(_intersections(x, i, y, j), x.sizes[i], y.sizes[j])
        if rule.timing is not None and x.times is not None and y.times is not None:
            units[paired] += abs(rule.timing.ticks(x.times[i]) - rule.timing.ticks(y.times[j]))
    return units


def _intersections(x: Block, i: NDArray, y: Block, j: NDArray) -> NDArray[np.int64]:
    """Of the sets `i` of `x` with the sets `j` of `y`, pair by pair."""
    sides = [ragged.take(block.set_offsets, sets, block.codes) for block, sets in ((x, i), (y, j))]
    keys_x, keys_y = (ragged.owners(offsets) * x.vocabulary + codes for offsets, codes in sides)
    (offsets, codes), is_shared = sides[0], np.isin(keys_x, keys_y, assume_unique=True, kind="sort")
    return ragged.row_sums(offsets, is_shared * (np.int64(1) if x.weights is None else x.weights[codes]))


def _shares(costs: NDArray[np.float64], distance: float) -> NDArray[np.float64]:
    """The costs, scaled to sum to a distance that was normalised."""
    total = math.fsum(costs)
    if math.isclose(total, distance, rel_tol=1e-14):
        return costs
    # An empty sequence is at 1 from any other in normalised partial distance, though every step is free.
    return costs * (distance / total) if total else np.full(len(costs), distance / len(costs))
