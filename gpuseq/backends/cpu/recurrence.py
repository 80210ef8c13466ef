"""One cell of the recurrence, for a vector of lanes, in the two forms that the sweep uses.

Each takes the gain `w` and the cells to the left, above and on the diagonal. It returns what the next column
takes as its left and its diagonal, and what the next row takes as above. Each row waits for the one above,
so `above` is used last.
"""

from typing import Any

from gpuseq.simd.compiling import inlined
from gpuseq.simd.hints import settled
from gpuseq.simd.vectors import AVX512, maximum, select, widened_like


@inlined
def by_totals(w: Any, left: Any, above: Any, diagonal: Any) -> Any:
    """Keep G itself. That takes the fewest instructions, and a sequence's last cell is its result."""
    best = maximum(settled(maximum(w + diagonal, left)), above)
    return best, above, best


@inlined
def by_differences(w: Any, left: Any, above: Any, diagonal: Any) -> Any:
    """Keep how far the left and upper cells exceed the diagonal one. The result is the last column's sum.

    No difference is more than the largest gain, so narrow lanes hold sequences of any length.
    """
    best = maximum(settled(maximum(w, left)), above)
    return best - above, diagonal, best - left


@inlined
def by_unsigned_differences(w: Any, left: Any, above: Any, diagonal: Any) -> Any:
    """The same, with less for the next column to wait for: one instruction subtracts and stops at 0."""
    rise = maximum(settled(maximum(w, left)), above) - above
    return rise, diagonal, rise + settled(above - left)


@inlined
def continued(values: Any, continues: Any) -> Any:
    """`values`, or 0 in the lanes where a sequence begins. In both forms, that is its top border."""
    return select(continues < 0, values, 0) if AVX512 else values & widened_like(continues, values)
