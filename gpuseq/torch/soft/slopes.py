"""The formulas of `set_costs.py` and their derivatives as code for a kernel, so that none is written twice.

`emit` is a code generator, as in `measure.costs.Traced`. It needs the operations of `_PARTIALS`, and
"constant", "where", "less", "less_equal", "bitwise_and", "negative" and "absolute".
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuseq.measure.costs import Traced
from gpuseq.torch.soft.set_costs import relaxed_cost, timed_cost

Emit: TypeAlias = Callable[..., Any]


def _lesser_share(a: Any, b: Any) -> Any:
    """At a tie each of the two gets half, as in torch."""
    return _where(a < b, 1, _where(b < a, 0, 0.5))


# The derivatives of an operation's result by each of its operands.
_PARTIALS: dict[str, Callable[..., tuple]] = {
    "add": lambda result, a, b: (1, 1),
    "subtract": lambda result, a, b: (1, -1),
    "multiply": lambda result, a, b: (b, a),
    "divide": lambda result, a, b: (1 / b, -result * (1 / b)),
    "sqrt": lambda result, a: (0.5 / result,),
    "minimum": lambda result, a, b: (_lesser_share(a, b), _lesser_share(b, a)),
}


class _Sloped(NamedTuple):
    """A value, and its derivative by each input that it depends on."""

    value: Traced
    slopes: dict[str, Traced]


def cost_and_slopes(name: str, c: Any, p: Any, q: Any, emit: Emit) -> list:
    """`relaxed_cost` of a generator's values, and its derivatives by `c`, `p` and `q`."""
    zero, one = (Traced(emit("constant", number), emit) for number in (0, 1))
    inputs = {"c": c, "p": p, "q": q}
    c, p, q = (
        Traced(_Sloped(Traced(value, emit), {key: one}), partial(_differentiated, emit))
        for key, value in inputs.items()
    )
    cost, slopes = relaxed_cost(name, c, p, q, _XP).value
    return [cost.value, *(slopes.get(key, zero).value for key in inputs)]


def cost_in_time(cost: Any, row: Sequence, column: Sequence, emit: Emit) -> Any:
    """`timed_cost` of a generator's values."""
    row, column = ([Traced(value, emit) for value in side] for side in (row, column))
    return timed_cost(Traced(cost, emit), row, column, _XP).value


def _differentiated(emit: Emit, operation: str, *operands: Any) -> _Sloped:
    """One operation, with the chain rule applied to its operands' slopes."""
    if operation == "constant":
        return _Sloped(Traced(emit(operation, *operands), emit), {})
    values = [operand.value for operand in operands]
    result = Traced(emit(operation, *(value.value for value in values)), emit)
    slopes: dict[str, Traced] = {}
    if operation == "where":
        _, chosen, otherwise = (operand.slopes for operand in operands)
        slopes = {
            key: _where(values[0], chosen.get(key, 0), otherwise.get(key, 0)) for key in chosen | otherwise
        }
    elif operation != "less":
        for factor, operand in zip(_PARTIALS[operation](result, *values), operands, strict=True):
            for key, slope in operand.slopes.items():
                slopes[key] = slopes[key] + slope * factor if key in slopes else slope * factor
    return _Sloped(result, slopes)


def _where(condition: Traced, chosen: Any, otherwise: Any) -> Traced:
    # `np.where` is no ufunc, so NumPy would not pass it on.
    return condition.__array_ufunc__(SimpleNamespace(__name__="where"), "", condition, chosen, otherwise)  # type: ignore[arg-type]


_XP = SimpleNamespace(where=_where, sqrt=np.sqrt, minimum=np.minimum)
