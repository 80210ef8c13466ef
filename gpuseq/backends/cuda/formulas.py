"""Turn the package's own formulas into C++, so that none is written twice."""

from functools import cache
from typing import Any

import numpy as np

from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.measure import costs
from gpuseq.measure.scoring import Terms, distance_from_gain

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


@cache
def cost_expression(name: str, p: str, q: str) -> str:
    """The cost in units, from the C++ floats `c`, `p` and `q`."""
    similarity = costs.trace(name, "c", p, q, lambda operation, *x: _FLOAT32[operation].format(*x))
    if name in ROOTED_COSTS:
        similarity = similarity.replace(f"sqrtf({p})", p).replace(f"sqrtf({q})", q)
    return f"({costs.UNIT} - int({similarity}))"


@cache
def distances_kernel(normalization: int, dtype: np.dtype) -> Kernel:
    def variable(name: str) -> Any:
        return costs.Traced(name, lambda operation, *x: _WIDE[operation].format(*x))

    gain, n, m, credit_a, credit_b = map(variable, ("gain", "n", "m", "credit_a", "credit_b"))
    terms = Terms._make([*map(variable, Terms._fields[:-1]), normalization])
    distance = distance_from_gain(gain, n, m, credit_a, credit_b, terms).value
    real = "float" if dtype == np.float32 else "double"
    return kernel("distances.cu", "distances", Real=real, DISTANCE=distance)
