"""The formulas of `measure.costs`, traced into vector instructions."""

from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpuseq.measure import costs
from gpuseq.simd.vectors import I32, Vector, elementwise, operation

_ROUNDER = np.float32(1.5 * 2**23)
"""Adding this rounds a small float, halves to even, and leaves the integer in the low bits."""


@cache
def similarity_function(formula: str, flipped: bool) -> Any:
    """`similarity(c, p, q)` of float32 vectors, not yet in units. `flipped` swaps `p` and `q`."""

    @operation(lambda c, p, q: c)
    def similarity(builder: Any, signature: Any, c: Any, p: Any, q: Any) -> Any:
        c, p, q = (_traced(builder, x) for x in ((c, q, p) if flipped else (c, p, q)))
        return costs.FORMULAS[formula](c, p, q, np).value

    return similarity


@operation(lambda similarity: Vector(types.int32, similarity.lanes))
def in_units(builder: Any, signature: Any, similarity: Any) -> Any:
    return costs.in_units(_traced(builder, similarity)).value


def _traced(builder: ir.IRBuilder, vector: ir.Value) -> costs.Traced:
    lanes = vector.type.count

    def constant(value: float) -> ir.Value:
        return vector.type([float(value)] * lanes)

    def rint(x: ir.Value) -> ir.Value:
        integers = ir.VectorType(I32, lanes)
        bits = builder.bitcast(builder.fadd(x, constant(float(_ROUNDER))), integers)
        return builder.sub(bits, integers([int(_ROUNDER.view(np.int32))] * lanes))

    operations: dict[str, Any] = {
        "constant": constant,
        "add": builder.fadd,
        "subtract": builder.fsub,
        "multiply": builder.fmul,
        "divide": builder.fdiv,
        "sqrt": partial(elementwise, builder, "sqrt"),
        "minimum": lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y),
        "rint": rint,
    }
    return costs.Traced(vector, lambda name, *values: operations[name](*values))
