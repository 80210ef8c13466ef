"""What threads tell each other from inside compiled code."""

from typing import Any

from llvmlite import ir
from numba import types

from gpuseq.simd.vectors import I32, address, operation


@operation
def is_raised(flag: Any) -> Any:
    """`flag[0] != 0`, read afresh each time, because another thread sets it."""

    def generate(context: Any, builder: Any, data: Any) -> Any:
        value = builder.load_atomic(address(context, builder, flag, data, I32(0)), "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return types.boolean, generate


@operation
def take_ticket(counter: Any) -> Any:
    """Add 1 to `counter[0]` and return its old value, which no other thread gets."""

    def generate(context: Any, builder: Any, data: Any) -> Any:
        return builder.atomic_rmw(
            "add", address(context, builder, counter, data, I32(0)), ir.IntType(64)(1), "monotonic"
        )

    return types.int64, generate
