"""From a measure to the gains that back ends compute, and from those gains to distances."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure import Measure, StepCost
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import FORMULAS, UNIT, normalized_lift
from gpuseq.measure.gains import Credit, GainRule
from gpuseq.measure.sources import Formula, GainSource, HostFunction, SizeTable
from gpuseq.measure.timing import Timing
from gpuseq.sequences import ragged
from gpuseq.support.limits import MAX_COST
from gpuseq.weights import ItemWeights

RAW, BY_LONGER, BY_SHORTER, METRIC = range(4)


class Terms(NamedTuple):
    """The constants of `distance_from_gain`, in units.

    The shorter sequence's sets are priced in whole units, as their gains are, so `d(a, a)` is exactly 0.
    The longer one's surplus is priced unrounded, so the error grows with the shorter length only.
    """

    per_pair: int
    per_deletion: float
    per_insertion: float
    normalization: int


def distance_from_gain(gain: Any, n: Any, m: Any, credit_a: Any, credit_b: Any, terms: Terms) -> Any:
    """The float64 distance, from int64 scalars or arrays. Written so that Numba and CUDA can run it too.

    `n` and `m` are the lengths; `credit_a` and `credit_b` are the sequences' totals from `Pass.totals`.
    """
    shorter = np.minimum(n, m)
    surplus = (n - shorter) * terms.per_deletion + (m - shorter) * terms.per_insertion
    units = (shorter * terms.per_pair + credit_a + credit_b - gain) + surplus
    return normalized(units, shorter, n + m - shorter, UNIT, terms.per_deletion, terms.normalization)


def normalized(total: Any, shorter: Any, longer: Any, unit: int, step: Any, normalization: int) -> Any:
    """A distance from its `total` cost, the two lengths, and the cost of one `step`. A cost of 1 is `unit`.

    It is plain arithmetic, so that NumPy, Numba, CUDA and torch can all run it. A divisor of 0 counts as 1.
    """
    if normalization == RAW:
        return total / unit
    if normalization == BY_LONGER:
        return total / ((longer + (longer == 0)) * unit)
    if normalization == BY_SHORTER:
        one_is_empty = (shorter == 0) & (longer != 0)
        return (total + one_is_empty * unit) / ((shorter + (shorter == 0)) * unit)
    # The magnitude keeps the divisor positive where a soft distance is negative.
    return (total + total) / ((shorter + longer + (longer == 0)) * step + abs(total))


def normalization_of(kind: str, normalize: str | None) -> int:
    return {None: RAW, "length": BY_SHORTER if kind == "partial" else BY_LONGER, "metric": METRIC}[normalize]


@dataclasses.dataclass(frozen=True, eq=False)
class Pass:
    """One run of the recurrence. A distance is the smallest over its measure's one or two passes."""

    rule: GainRule
    terms: Terms

    def totals(self, a: Block, b: Block) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each sequence's sum of credits, on both sides; 0 where `terms` already accounts for them."""
        if self.terms.per_pair:
            return np.zeros(len(a), np.int64), np.zeros(len(b), np.int64)
        return (
            ragged.row_sums(a.sequence_offsets, self.rule.credit_a(a.sizes)),
            ragged.row_sums(b.sequence_offsets, self.rule.credit_b(b.sizes)),
        )


def plan_passes(measure: Measure, x: Block, y: Block) -> tuple[Pass, ...]:
    """The passes that score `measure` on these blocks. Users' functions are called, and checked, here."""
    if is_data_free(measure):
        return data_free_passes(measure)
    sizes, cells = np.union1d(x.distinct_sizes, y.distinct_sizes), len(x.sizes) * len(y.sizes)
    if any(map(callable, (measure.cost, measure.insert, measure.delete))):
        return _passes(measure, sizes, cells)  # A function may answer differently next time.
    # Lift's table takes as long as a small job, so the larger side keeps it.
    keeper, key = (
        max(x, y, key=lambda side: len(side.sizes)),
        (measure, sizes.tobytes(), SizeTable.pays(sizes, cells)),
    )
    return keeper.prepared.get("passes", lambda: _passes(measure, sizes, cells), key)


def is_data_free(measure: Measure) -> bool:
    """Whether the passes can be planned without knowing the set sizes."""
    named = isinstance(measure.cost, str) and measure.cost in FORMULAS
    return named and not callable(measure.insert) and not callable(measure.delete)


@lru_cache(maxsize=16)
def data_free_passes(measure: Measure) -> tuple[Pass, ...]:
    return _passes(measure, np.empty(0, np.int64), 0)


def _passes(measure: Measure, sizes: NDArray[np.int64], cells: int) -> tuple[Pass, ...]:
    scale = measure.item_weights.scale if isinstance(measure.item_weights, ItemWeights) else 1.0
    cost, free = _set_cost(measure, sizes, scale, cells), Credit.constant(0)
    normalization = normalization_of(measure.kind, measure.normalize)
    from_totals = Terms(0, 0.0, 0.0, normalization)

    def rule(credit_a: Credit, credit_b: Credit) -> GainRule:
        plain = GainRule(cost, credit_a, credit_b)
        timing = Timing(measure.time_cost, measure.window, plain.largest)
        return dataclasses.replace(plain, timing=timing) if measure.is_timed else plain

    def constant(per_pair: int, per_deletion: float = 0.0, per_insertion: float = 0.0) -> tuple[Pass]:
        terms = Terms(per_pair, per_deletion, per_insertion, normalization)
        return (Pass(rule(Credit.constant(per_pair), free), terms),)

    if measure.kind == "bag":
        # Each side is one set. A credit that covers any cost forces the two to be aligned.
        if isinstance(cost, SizeTable):
            return constant(int(cost.values.max(initial=UNIT)))
        return constant(UNIT * (MAX_COST if callable(measure.cost) else 1))

    delete = _credit("delete", measure.delete, sizes, scale)
    if measure.kind == "partial":
        forward = rule(delete, free)
        if forward.symmetric:
            return constant(forward.largest)
        return Pass(forward, from_totals), Pass(forward.swapped, from_totals)

    if not callable(measure.insert) and not callable(measure.delete):
        per_deletion, per_insertion = (
            round(step * UNIT * 1.0, 6) for step in (measure.delete, measure.insert)
        )
        return constant(round(per_deletion + per_insertion), per_deletion, per_insertion)
    insert = delete if measure.insert == measure.delete else _credit("insert", measure.insert, sizes, scale)
    return (Pass(rule(delete, insert), from_totals),)


def _set_cost(measure: Measure, sizes: NDArray[np.int64], scale: float, cells: int) -> GainSource:
    if callable(measure.cost):
        cost = _host_cost(measure.cost, scale)
    elif measure.universe is not None:
        universe = float(measure.universe)
        cost = _host_cost(lambda c, p, q: 1 - np.minimum(normalized_lift(c, p, q, universe), 1), scale)
    else:
        return Formula(measure.cost)
    return SizeTable.of(cost, sizes, measure.cost == "lift") if SizeTable.pays(sizes, cells) else cost


def _host_cost(function: Callable[[Any, Any, Any], Any], scale: float) -> HostFunction:
    def cost(c: Any, p: Any, q: Any) -> NDArray[np.int64]:
        c, p, q = np.broadcast_arrays(c, p, q)
        if not (p.all() and q.all()):
            units, filled = np.where(p == q, 0, UNIT), (p > 0) & (q > 0)
            if filled.any():
                units[filled] = cost(c[filled], p[filled], q[filled])
            return units
        with np.errstate(all="ignore"):
            values = function(c / scale, p / scale, q / scale)
        return _to_units("cost", values, scale, common=c, size_a=p, size_b=q)

    return HostFunction(cost)


def _credit(name: str, step: StepCost, sizes: NDArray[np.int64], scale: float) -> Credit:
    if not callable(step):
        return Credit.constant(round(step * UNIT))
    with np.errstate(all="ignore"):
        values = [step(size) for size in sizes / scale]
    return Credit(_to_units(name, values, scale, size=sizes), sizes)


def _to_units(name: str, results: Any, scale: float, **arguments: NDArray) -> NDArray[np.int64]:
    """Check and round what a user's function returned for these arguments."""
    shape = next(iter(arguments.values())).shape
    values = np.asarray(results, np.float64)
    if values.shape not in (shape, ()):
        raise ValueError(f"the {name} function returned shape {values.shape} for arguments of shape {shape}")
    values = np.broadcast_to(values, shape)
    # A formula such as 1 - c / (sqrt(p) * sqrt(q)) misses 0 by a rounding error, which is no fault.
    least = -1e-12
    if not (values.min(initial=0) >= least and values.max(initial=0) <= MAX_COST):
        bad = np.flatnonzero(~((values >= least) & (values <= MAX_COST)))[0]
        where = ", ".join(f"{label}={array.flat[bad] / scale:g}" for label, array in arguments.items())
        raise ValueError(
            f"the {name} function gave {values.flat[bad]} for {where}; "
            f"a cost must be finite, not negative, and at most {MAX_COST:,}"
        )
    # Adding and subtracting 2**32 first rounds to 2**-20 of a unit. Without that, a cost that lies exactly
    # between two units could round up for (a, b) and down for (b, a), through the function's own rounding.
    return np.rint(values * UNIT + 2.0**32 - 2.0**32).astype(np.int64)
