"""Turn the package's own formulas into C++, so that none is written twice."""

from functools import cache
from typing import Any

import numpy as np

from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.measure import costs
from gpuseq.measure.scoring import Terms, distance_from_gain
from gpuseq.measure.sources import Formula

ROOTED_COSTS = ("cosine",)
"""These use only the roots of the sizes. Their kernels are given those, and so take no root for each cell."""

_OPERATORS = {"add": "({} + {})", "subtract": "({} - {})", "multiply": "({} * {})"}
_FLOAT32 = _OPERATORS | {
    "divide": "divide({}, {})",
    "sqrt": "sqrtf({})",
    "minimum": "fminf({}, {})",
    "rint": "rintf({})",
    "constant": "float({!r})",
}
# On int64 and float64, C++ promotes as NumPy does.
_WIDE = _OPERATORS | {
    "divide": "(double({}) / {})",
    "minimum": "smaller({}, {})",
    "equal": "({} == {})",
    "not_equal": "({} != {})",
    "constant": "{}",
    "absolute": "fabs({})",
    "bitwise_and": "({} & {})",
}


_REALS = {np.dtype(np.float32): "float", np.dtype(np.float64): "double", np.dtype(np.int64): "long long"}


@cache
def cost_expression(formula: Formula) -> str:
    """The cost in units, from the C++ floats `c`, `row` and `column`."""
    p, q = ("column", "row") if formula.flipped else ("row", "column")
    similarity = costs.trace(formula.name, "c", p, q, lambda operation, *x: _FLOAT32[operation].format(*x))
    if formula.name in ROOTED_COSTS:
        similarity = similarity.replace(f"sqrtf({p})", p).replace(f"sqrtf({q})", q)
    return f"({costs.UNIT} - int({similarity}))"


@cache
def _distance_expression(normalization: int) -> str:
    def variable(name: str) -> Any:
        return costs.Traced(name, lambda operation, *x: _WIDE[operation].format(*x))

    gain, n, m, credit_a, credit_b = map(variable, ("gain", "n", "m", "credit_a", "credit_b"))
    terms = Terms._make([*map(variable, Terms._fields[:-1]), normalization])
    return distance_from_gain(gain, n, m, credit_a, credit_b, terms).value


def distances_kernel(score: str, normalization: int, dtype: np.dtype) -> Kernel:
    """With the dtype int64, it writes the gains themselves."""
    distance = "gain" if dtype == np.int64 else _distance_expression(normalization)
    return kernel("distances.cu", "distances", Score=score, Real=_REALS[dtype], DISTANCE=distance)


def selection_kernel(name: str, normalization: int) -> Kernel:
    return kernel("selection.cu", name, DISTANCE=_distance_expression(normalization))


def tile_kernel(name: str, dtype: np.dtype) -> Kernel:
    return kernel("tiles.cu", name, Real=_REALS[dtype])
