"""The set similarities, each written once, and the rule that rounds them to fixed point.

`c` is the size of the intersection and `p`, `q` are the sizes of the two sets, all positive but `c`.
`xp` supplies `sqrt` and `minimum`: it is NumPy or torch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

UNIT = 720_720
"""Costs are integers in units of 1/UNIT. It is the lcm of 1..16, so small sets have exact costs."""

FORMULAS: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "jaccard": lambda c, p, q, xp: c / (p + q - c),
    "dice": lambda c, p, q, xp: (c + c) / (p + q),
    # Two roots, so that a kernel takes each once per set and not once per cell.
    "cosine": lambda c, p, q, xp: c / (xp.sqrt(p) * xp.sqrt(q)),
    "overlap": lambda c, p, q, xp: c / xp.minimum(p, q),
    "containment": lambda c, p, q, xp: c / p,
}
"""Similarities made only of operations that IEEE 754 rounds alike on every device."""

COSTS = (*FORMULAS, "lift")
ASYMMETRIC_COSTS = ("containment",)


def raw_lift(c: Any, p: Any, q: Any, universe: float) -> Any:
    """The overlap as a multiple of what chance would give."""
    return c * universe / (p * q)


def normalized_lift(c: Any, p: Any, q: Any, universe: float) -> NDArray[np.float64]:
    """Normalised pointwise mutual information, cut off at 0. Logarithms differ by device: host only."""
    shared = np.maximum(c, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        information = np.log(raw_lift(shared, p, q, universe)) / np.log(universe / shared)
    return np.where(c + c == p + q, 1.0, np.fmax(information, 0) * (c > 0))


def similarity_units(name: str, c: Any, p: Any, q: Any) -> Any:
    return in_units(FORMULAS[name](c, p, q, np))


def in_units(similarity: Any) -> Any:
    """The one rounding rule: float32 throughout, nothing fused, and halves to even."""
    return np.rint(similarity * UNIT)


class Traced(NDArrayOperatorsMixin):
    """A code generator's value, which Python formulas and NumPy's functions take as if it were a number.

    `emit(operation, *operands)` returns the generator's value for one operation: a ufunc's name, such as
    "add" or "sqrt", or "constant" with a Python number.
    """

    def __init__(self, value: Any, emit: Callable[..., Any]) -> None:
        self.value, self._emit = value, emit

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> "Traced":
        values = (x.value if isinstance(x, Traced) else self._emit("constant", x) for x in operands)
        return Traced(self._emit(ufunc.__name__, *values), self._emit)


def trace(name: str, c: Any, p: Any, q: Any, emit: Callable[..., Any]) -> Any:
    """`similarity_units`, on a code generator's float32 values."""
    return similarity_units(name, Traced(c, emit), Traced(p, emit), Traced(q, emit)).value
