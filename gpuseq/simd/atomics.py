"""What threads tell each other from inside compiled code."""

from typing import Any

from numba import types

from gpuseq.simd.vectors import I64, operation


@operation(lambda flag: types.boolean)
def is_raised(builder: Any, signature: Any, flag: Any) -> Any:
    """`flag[0] != 0`, read afresh each time, because another thread sets it."""
    value = builder.load_atomic(flag, "monotonic", 1)
    return builder.icmp_unsigned("!=", value, value.type(0))


@operation(lambda counter: types.int64)
def take_ticket(builder: Any, signature: Any, counter: Any) -> Any:
    """Add 1 to `counter[0]` and return its old value, which no other thread gets."""
    return builder.atomic_rmw("add", counter, I64(1), "monotonic")
