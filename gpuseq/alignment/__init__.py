"""The steps that explain a distance: two sequences come in, and an `Alignment` goes out."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.table import as_html, as_text
from gpuseq.backends.row_scan import row_batches, scan_rows
from gpuseq.engine.job import Job
from gpuseq.measure import Measure, MeasureLike
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.scoring import Pass, distance_from_gain
from gpuseq.sets.counting import counter
from gpuseq.support.memory import require_memory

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
    """

    distance: float
    steps: tuple[Step, ...]
    measure: Measure
    backward: bool = False

    def table(self, width: int = 100, max_steps: int | None = None) -> str:
        """The text of the table, folded at `width` columns. Steps past `max_steps` are left out."""
        return as_text(self._title(max_steps), self.steps[:max_steps], width)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return self.table(max_steps=_STEPS_IN_A_PREVIEW)

    def _repr_html_(self) -> str:
        return as_html(self._title(_STEPS_IN_A_PREVIEW), self.steps[:_STEPS_IN_A_PREVIEW])

    def _title(self, max_steps: int | None) -> str:
        title = f"{self.measure.kind} distance {self.distance:.6g}"
        if self.measure.normalize:
            title += f', normalize="{self.measure.normalize}"'
        if self.measure.kind == "partial":
            title += f", {'deletion' if self.backward else 'insertion'} is free"
        if max_steps is not None and max_steps < len(self.steps):
            title += f" (the first {max_steps:,} of {len(self.steps):,} steps)"
        return title


def align(a: Iterable[Any], b: Iterable[Any], measure: MeasureLike = "edit") -> Alignment:
    """The steps that turn sequence `a` into sequence `b` at the least cost.

    A normalised distance scales every step's cost alike. A bag distance is one step, between the two
    unions, each at position 0. Of equally cheap alignments, this one pairs sets as early as it can.

    >>> [step.op for step in align([{1, 2}, {3}, {4}], [{1}, {4}]).steps]
    ['replace', 'delete', 'keep']
    """
    job = Job([a], [b], measure)
    n, m = len(job.x.sizes), len(job.y.sizes)
    require_memory((n, m // 4), np.uint8, f"aligning {n:,} sets with {m:,}", "gpuseq.distance needs far less")
    paths = [_cheapest_path(job.x, job.y, one_pass) for one_pass in job.passes]
    chosen = min(range(len(paths)), key=lambda number: paths[number][0])
    distance, path = paths[chosen]
    # With a symmetric cost, partial distance has one pass, which turns the shorter sequence into the longer.
    backward = job.measure.kind == "partial" and (chosen == 1 if len(paths) > 1 else n > m)
    units = _step_units(job, job.passes[chosen], path, backward)

    sets_a, sets_b = ((side.bags() if job.measure.kind == "bag" else side)[0] for side in (job.X, job.Y))
    steps, positions = [], np.where(path < 0, np.array(None), path).tolist()
    for (i, j), cost in zip(positions, _shares(units / UNIT, distance).tolist(), strict=True):
        A, B = frozenset() if i is None else sets_a[i], frozenset() if j is None else sets_b[j]
        op = "insert" if i is None else "delete" if j is None else "keep" if A == B else "replace"
        steps.append(Step(op, i, j, cost, A & B, B - A, A - B))
    return Alignment(distance, tuple(steps), job.measure, backward)


def _cheapest_path(x: Block, y: Block, one_pass: Pass) -> tuple[float, NDArray[np.int64]]:
    """The distance, and each step's positions in `x` and `y`, with -1 on a side that has no set.

    The recurrence runs on both sequences reversed, so that walking back through it reads them forward. It
    keeps two bits for each cell: whether pairing its sets is best, and whether deleting is.
    """
    n, m = len(x.sizes), len(y.sizes)
    p, q = x.sizes[::-1, None], y.sizes[::-1].copy()
    common = counter(x.membership(weighted=True)[::-1], y.membership()[::-1])
    pairs, deletes = np.empty((2, n, (m + 7) // 8), np.uint8)
    above = np.zeros(m + 1, np.int64)
    for rows in row_batches(0, n if m else 0, m):
        paired = one_pass.rule.gains(common(rows), p[rows], q)
        G = scan_rows(above, paired)
        pairs[rows] = np.packbits(G[1:, 1:] == paired, axis=1, bitorder="little")
        deletes[rows] = np.packbits(G[1:, 1:] == G[:-1, 1:], axis=1, bitorder="little")
        above = G[-1]
    distance = distance_from_gain(int(above[m]), x.lengths, y.lengths, *one_pass.totals(x, y), one_pass.terms)
    return float(distance[0]), np.array(list(_walk(pairs, deletes, n, m)), np.int64).reshape(-1, 2)


def _walk(pairs: NDArray, deletes: NDArray, n: int, m: int) -> Iterator[tuple[int, int]]:
    i = j = 0
    while i < n and j < m:
        byte, bit = divmod(m - 1 - j, 8)
        paired, deleted = (bits.item(n - 1 - i, byte) >> bit & 1 for bits in (pairs, deletes))
        from_a, from_b = paired or deleted, paired or not deleted
        yield i if from_a else -1, j if from_b else -1
        i, j = i + from_a, j + from_b
    yield from ((rest, -1) for rest in range(i, n))
    yield from ((-1, rest) for rest in range(j, m))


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
        common = (x.membership(weighted=True)[i] * y.membership()[j]).sum(axis=1)
        units[paired] = rule.costs(common, x.sizes[i], y.sizes[j])
    return units


def _shares(costs: NDArray[np.float64], distance: float) -> NDArray[np.float64]:
    """The costs, scaled to sum to a distance that was normalised."""
    total = math.fsum(costs)
    if math.isclose(total, distance, rel_tol=1e-14):
        return costs
    # An empty sequence is at 1 from any other in normalised partial distance, though every step is free.
    return costs * (distance / total) if total else np.full(len(costs), distance / len(costs))
