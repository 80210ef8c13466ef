"""What is measured: a `Measure` and two collections come in, and integers for the back ends go out.

`costs` has the set formulas. `blocks` puts both sides in one vocabulary. `scoring` turns the measure into
`gains`, whose costs come from one of the `sources`, and turns the back ends' results into distances.
`timing` lowers gains by time, and `hierarchy` adds the ancestors of items.
"""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpuseq.measure.costs import ASYMMETRIC_COSTS, COSTS
from gpuseq.measure.hierarchy import Hierarchy, as_hierarchy
from gpuseq.sequences import Sequences
from gpuseq.support.checks import require_arguments, require_known
from gpuseq.support.limits import MAX_COST
from gpuseq.support.prepared import cached_property
from gpuseq.weights import ItemWeights

KINDS = ("edit", "partial", "bag")
NORMALIZATIONS = ("length", "metric")
_LEAST_METRIC_STEP = 1e-6
"""Smaller steps round to nothing, which puts different sequences at distance 0."""

StepCost: TypeAlias = float | Callable[[Any], Any]


@dataclasses.dataclass(frozen=True, repr=False)
class Measure:
    """A distance between sequences of sets: a frozen value, with nothing fitted.

    Args:
        kind: "edit" is the cheapest way to turn one sequence into the other. "partial" is the cheaper
            of the two directions when insertion is free. "bag" ignores order and compares the unions.
        cost: The cost of replacing a set: "jaccard", "dice", "cosine", "overlap", "containment" or
            "lift", or a function `f(common, size_a, size_b)` of float arrays. It is never asked about
            an empty set: two of those cost 0, and one against any other set costs 1.
        insert: The cost of inserting a set: a number, or a function of the set's size.
        delete: The cost of deleting a set, likewise.
        normalize: "length" divides by the longer length (edit) or the shorter (partial). "metric"
            is `2d / (k(n + m) + d)` for `insert = delete = k`, and keeps the triangle inequality.
        item_weights: A mapping from item to weight; sizes become sums of weights. Other items weigh 1.
        universe: The number of possible items, for "lift".
        time_cost: What replacing a set costs in addition, for each day or unit between the two sets' times.
            Sequences with no times count their positions.
        window: No set is replaced by one whose time is further off than this.
        hierarchy: A `Hierarchy`. Each set gains its items' ancestors, so that related items partly match.
    """

    kind: str = "edit"
    cost: str | Callable[[Any, Any, Any], Any] = "jaccard"
    insert: StepCost = 1
    delete: StepCost = 1
    normalize: str | None = None
    item_weights: Mapping[Hashable, float] | None = None
    universe: int | None = None
    time_cost: float = 0
    window: float | None = None
    hierarchy: Hierarchy | None = None

    def __post_init__(self) -> None:
        require_known("kind", self.kind, KINDS)
        if callable(self.cost):
            require_arguments("cost", self.cost, "common", "size_a", "size_b")
        else:
            require_known("cost", self.cost, COSTS)
        if self.normalize is not None:
            require_known("normalize", self.normalize, NORMALIZATIONS)
        for name in ("insert", "delete"):
            object.__setattr__(self, name, _step_cost(name, getattr(self, name)))
        if self.item_weights is not None and not isinstance(self.item_weights, ItemWeights):
            object.__setattr__(self, "item_weights", ItemWeights(self.item_weights))
        self._check_universe()
        self._check_time()
        as_hierarchy(self.hierarchy)
        if self.kind == "partial" and self.insert != 1:
            raise ValueError("partial distance takes no insert cost: insertion is free")
        if self.kind == "bag" and (self.insert, self.delete, self.normalize) != (1, 1, None):
            raise ValueError("bag distance compares two unions, so it takes no insert, delete or normalize")
        if self.normalize == "metric" and not (self.kind == "edit" and self._steps_are_metric):
            raise ValueError(
                'normalize="metric" needs edit distance with equal, positive insert and delete '
                f"(at least {_LEAST_METRIC_STEP:g})"
            )

    def _check_universe(self) -> None:
        if self.cost != "lift":
            if self.universe is not None:
                raise ValueError('universe is only for cost="lift"')
            return
        if self.item_weights is not None:
            raise ValueError('cost="lift" counts items, so it takes no item_weights')
        object.__setattr__(self, "universe", checked_universe(self.universe))

    def _check_time(self) -> None:
        if not isinstance(self.time_cost, Real):
            raise TypeError(f"time_cost must be a number; got {self.time_cost!r}")
        object.__setattr__(self, "time_cost", _step_cost("time_cost", self.time_cost))
        object.__setattr__(self, "window", checked_span("window", self.window))
        if self.kind == "bag" and self.is_timed:
            raise ValueError("bag distance ignores order and time, so it takes no time_cost or window")

    @property
    def is_timed(self) -> bool:
        """Whether the times of sets matter."""
        return self.time_cost > 0 or self.window is not None

    def compared(self, X: Sequences) -> Sequences:
        """The sets whose costs are taken: those of `X`, with their items' ancestors."""
        return X if self.hierarchy is None else self.hierarchy.expanded(X)

    @property
    def _steps_are_metric(self) -> bool:
        return not callable(self.delete) and self.insert == self.delete >= _LEAST_METRIC_STEP

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether `d(a, b) == d(b, a)`.

        A cost function is judged here on sets of up to 32 items. The engine does not rely on that: it
        mirrors a matrix only after checking the function on the sizes in the data.
        """
        if self.kind == "partial":
            return True
        if self.insert != self.delete:
            return False
        if not callable(self.cost):
            return self.cost not in ASYMMETRIC_COSTS
        grid = np.mgrid[0:33, 1:33, 1:33].astype(float)
        c, p, q = grid[:, (grid[0] <= grid[1]) & (grid[1] < grid[2])]
        with np.errstate(all="ignore"):
            return np.allclose(self.cost(c, p, q), self.cost(c, q, p), rtol=1e-12, atol=1e-12, equal_nan=True)

    @property
    def is_metric(self) -> bool:
        """Whether the distance is known to be a metric.

        Bag Jaccard, and Jaccard with zero weights or a hierarchy, are not: they keep the triangle
        inequality, but put some different sequences at distance 0. A window breaks the inequality.
        """
        positive_weights = self.item_weights is None or all(self.item_weights.values())
        plain = self.kind == "edit" and self.cost == "jaccard" and self.normalize != "length"
        plain = plain and self.window is None and self.hierarchy is None
        return plain and self._steps_are_metric and positive_weights

    def __repr__(self) -> str:
        shown = (
            f"{field.name}={getattr(value, '__name__', None) or repr(value)}"
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default or field.name in ("kind", "cost")
        )
        return f"Measure({', '.join(shown)})"


MeasureLike: TypeAlias = str | Measure


def as_measure(measure: MeasureLike) -> Measure:
    if isinstance(measure, Measure):
        return measure
    if not isinstance(measure, str):
        raise TypeError(f"measure must be one of {', '.join(KINDS)} or a gpuseq.Measure; got {measure!r}")
    if measure in COSTS:
        raise ValueError(
            f"{measure!r} is a set cost, not one of {', '.join(KINDS)}: use Measure(cost={measure!r})"
        )
    require_known("measure", measure, KINDS)
    return _PLAIN[measure]


def require_symmetric(measure: Measure, user: str) -> None:
    if not measure.is_symmetric:
        raise ValueError(f"{user} needs a symmetric measure, and {measure} is asymmetric")


def checked_universe(universe: Any) -> int:
    if not isinstance(universe, Real) or not 1 <= float(universe) < 2**63 or universe % 1:
        raise ValueError(f"lift needs universe=, the whole number of possible items; got {universe!r}")
    return int(float(universe))


def checked_span(name: str, span: Any) -> float | None:
    """A length of time, in days if it is a timedelta. None and infinity are no limit."""
    if isinstance(span, timedelta | np.timedelta64):
        span = np.timedelta64(span) / np.timedelta64(1, "D")
    if span is None or (isinstance(span, Real) and span == np.inf):
        return None
    if not isinstance(span, Real) or isinstance(span, bool):
        raise TypeError(f"{name} must be a number of days or units, or None; got {span!r}")
    if not float(span) >= 0:
        raise ValueError(f"{name} must be 0 or more; got {span}")
    return int(float(span)) if float(span).is_integer() else float(span)


def _step_cost(name: str, cost: Any) -> StepCost:
    if callable(cost):
        require_arguments(name, cost, "size")
        return cost
    if not isinstance(cost, Real):
        raise TypeError(f"{name} must be a number or a function of the set's size; got {cost!r}")
    value = float(cost)
    if not 0 <= value <= MAX_COST:
        raise ValueError(f"{name} must be a non-negative number up to {MAX_COST:,}; got {cost}")
    return int(value) if value.is_integer() else value


_PLAIN = {kind: Measure(kind) for kind in KINDS}
