"""Hints to the compiler and the processor. None changes a value."""

from typing import Any

from llvmlite import ir
from numba import types

from gpuseq.simd.vectors import I32, I64, VOID, call, elementwise, operation


@operation(lambda array, index: types.none)
def prefetch(builder: Any, signature: Any, array: Any, index: Any) -> None:
    for_reading, all_caches, as_data = I32(0), I32(3), I32(1)
    address = builder.bitcast(builder.gep(array, [index]), I64.as_pointer())
    call(builder, "llvm.prefetch.p0", VOID, address, for_reading, all_caches, as_data)


@operation(lambda: types.none)
def keep_rolled(builder: Any, signature: Any) -> None:
    """Stop the compiler from unrolling the loop that calls this.

    An unrolled loop ends in a second one for the remainder. Where the count is small and varies, the
    processor mispredicts the end of both.
    """
    builder.asm(ir.FunctionType(VOID, []), "", "", [], side_effect=True)


@operation(lambda vector: vector)
def settled(builder: Any, signature: Any, vector: Any) -> Any:
    """The same vector. The compiler may not regroup the arithmetic before it with the arithmetic after it."""
    floats = ir.VectorType(ir.FloatType(), vector.type.count * vector.type.element.width // 32)
    return builder.bitcast(
        elementwise(builder, "arithmetic.fence", builder.bitcast(vector, floats)), vector.type
    )
