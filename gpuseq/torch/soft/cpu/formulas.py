"""The costs of `set_costs.py` and their derivatives, traced into operations on vectors."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuseq.simd.vectors import elementwise, operation
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS
from gpuseq.torch.soft.slopes import cost_and_slopes, cost_in_time


def _emit(builder: ir.IRBuilder, kind: ir.VectorType, name: str, *values: Any) -> ir.Value:
    operations: dict[str, Any] = {
        "constant": lambda value: kind([float(value)] * kind.count),
        "add": builder.fadd,
        "subtract": builder.fsub,
        "multiply": builder.fmul,
        "divide": builder.fdiv,
        "negative": builder.fneg,
        "absolute": partial(elementwise, builder, "fabs"),
        "sqrt": partial(elementwise, builder, "sqrt"),
        "minimum": lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
        "less": partial(builder.fcmp_ordered, "<"),
        "less_equal": partial(builder.fcmp_ordered, "<="),
        "bitwise_and": builder.and_,
        "where": builder.select,
    }
    return operations[name](*values)


@operation(lambda formula, c, p, q: types.UniTuple(c, 4))
def laned_cost_and_slopes(builder: Any, signature: Any, formula: Any, c: Any, p: Any, q: Any) -> Any:
    """A branch chooses the formula. It always goes one way, and saves compiling a kernel for each."""
    cases, done = [builder.append_basic_block(name) for name in TRACEABLE_COSTS], builder.append_basic_block()
    switch, results = builder.switch(formula, cases[0]), []
    for number, (name, case) in enumerate(zip(TRACEABLE_COSTS, cases, strict=True)):
        switch.add_case(number, case)
        builder.position_at_end(case)
        results.append(cost_and_slopes(name, c, p, q, partial(_emit, builder, c.type)))
        builder.branch(done)
    builder.position_at_end(done)
    chosen = [builder.phi(c.type) for _ in results[0]]
    for case, values in zip(cases, results, strict=True):
        for phi, value in zip(chosen, values, strict=True):
            phi.add_incoming(value, case)
    return cgutils.pack_array(builder, chosen)


@operation(lambda cost, row, column: cost)
def laned_cost_in_time(builder: Any, signature: Any, cost: Any, row: Any, column: Any) -> Any:
    row, column = (cgutils.unpack_tuple(builder, side) for side in (row, column))
    return cost_in_time(cost, row, column, partial(_emit, builder, cost.type))
