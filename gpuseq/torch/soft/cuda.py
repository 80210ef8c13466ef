"""The soft distance of CUDA tensors: kernels/soft.cu and soft_sets.cu, on torch's memory and stream."""

import math
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import runtime
from gpuseq.support.thresholds import thresholds
from gpuseq.torch.soft.set_costs import COLUMN_CLOCKS, ROW_CLOCKS
from gpuseq.torch.soft.slopes import cost_and_slopes, cost_in_time

if TYPE_CHECKING:
    from gpuseq.torch.soft.tile import Terms, Tile

WARP, COLUMNS, RUN = 32, 4, 64
# In a block. Float64 takes twice the registers, which only half as many warps can have.
MOST_WARPS = {torch.float32: 16, torch.float64: 8}

_REALS = {torch.float32: "float", torch.float64: "double"}
_OPERATIONS = {
    "constant": "Count({!r})",
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "(-{})",
    "absolute": "Count(fabs({}))",
    "sqrt": "Count(sqrt({}))",
    "minimum": "min({}, {})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "bitwise_and": "({} && {})",
    "where": "({} ? {} : {})",
}


@cache
def is_usable(device: torch.device) -> bool:
    """Only a launch tells: CuPy imports with no compiler, or with one that does not know this GPU."""
    if torch.version.hip:
        return False
    cost = torch.zeros(1, 1, 1, dtype=torch.float32, device=device)
    length, price = cost.new_ones(1, dtype=torch.int64), cost.new_ones(1, dtype=torch.float64)
    try:
        soft_distance(cost, length, length, price, price, 1.0, False)
    except Exception as error:
        missing = isinstance(error, BackendUnavailableError)
        cause = error if missing else f"Its kernel failed ({runtime.first_line(error)}): {runtime.INSTALL}"
        warnings.warn(f"the soft distance runs in plain torch, which is far slower. {cause}", stacklevel=2)
        return False
    return True


def kernel(dtype: torch.dtype) -> runtime.Kernel:
    return runtime.kernel("soft.cu", "soft_distance", MOST_WARPS=MOST_WARPS[dtype], **_sweep_macros(dtype))


@cache
def sets_kernel(
    cost: str, dtype: torch.dtype, counted_in: torch.dtype, sparse: bool, timed: bool
) -> runtime.Kernel:
    formulas = dict(
        zip(("COST", "BY_C", "BY_P", "BY_Q"), cost_and_slopes(cost, "c", "p", "q", _emit), strict=True)
    )
    row, column = [f"row({k})" for k in range(ROW_CLOCKS)], [f"column({k})" for k in range(COLUMN_CLOCKS)]
    return runtime.kernel(
        "soft_sets.cu",
        "soft_sets",
        Count=_REALS[counted_in],
        SPARSE=int(sparse),
        TIMED=int(timed),
        COST_IN_TIME=cost_in_time("cost", row, column, _emit),
        MOST_WARPS=MOST_WARPS[counted_in],
        **formulas,
        **_sweep_macros(dtype),
    )


def _sweep_macros(dtype: torch.dtype) -> dict[str, object]:
    gain = "FloatPair" if dtype == torch.float32 else "double"
    return {"Real": _REALS[dtype], "Gain": gain, "COLUMNS": COLUMNS, "RUN": RUN}


def _emit(operation: str, *operands: Any) -> str:
    is_infinity = operation == "constant" and operands[0] == math.inf
    return "Count(__int_as_float(0x7f800000))" if is_infinity else _OPERATIONS[operation].format(*operands)


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    batch, height, width = cost.shape
    alignment = cost.new_zeros(batch, height, width * align)
    pairs = n, m, insert, delete
    return _launch(
        kernel(cost.dtype), [cost, alignment], pairs, height, width, gamma, cost.dtype, align
    ), alignment


def fused_distances(tile: "Tile", terms: "Terms") -> Tensor:
    return _launch_fused(tile, terms, [None] * 5)


def fused_gradients(tile: "Tile", terms: "Terms", upstream: Tensor, by_counts: bool) -> list[Tensor]:
    """As `cpu.fused_gradients`."""
    shapes = (terms.counts.shape if by_counts else 0), terms.p.shape, terms.q.shape, len(upstream)  # type: ignore[union-attr]
    results = [terms.p.new_zeros(shape) for shape in shapes]
    _launch_fused(tile, terms, [upstream.to(terms.p.dtype), *results])
    return results


def _launch_fused(tile: "Tile", terms: "Terms", backward: list) -> Tensor:
    def side(batch: Any, sequences: Tensor, sizes: Tensor, clocks: Tensor | None) -> list:
        features = sizes if clocks is None else torch.cat([sizes[None], clocks])
        if not tile.is_sparse:
            return [sequences, features, None, None, sizes.numel()]
        offsets = torch.nn.functional.pad(batch.sizes.flatten().cumsum(0), (1, 0))
        return [sequences, features, offsets.int(), batch.codes.int(), sizes.numel()]

    counts = terms.p.new_ones(tile.x.item_count) if terms.counts is None else terms.counts
    own = [
        *side(tile.x, tile.rows, terms.p, terms.row_clocks),
        *side(tile.y, tile.columns, terms.q, terms.column_clocks),
        counts,
        *map(np.int64, tile.strides),
        *backward,
    ]
    chosen = sets_kernel(
        tile.pricing.cost, tile.dtype, terms.p.dtype, tile.is_sparse, terms.row_clocks is not None
    )
    pairs, align = (tile.n, tile.m, terms.insert, terms.delete), backward[0] is not None
    return _launch(chosen, own, pairs, tile.x.longest, tile.y.longest, tile.gamma, tile.dtype, align)


def _launch(
    chosen: runtime.Kernel,
    own: list,
    pairs: tuple[Tensor, Tensor, Tensor, Tensor],
    height: int,
    width: int,
    gamma: float,
    dtype: torch.dtype,
    align: bool,
) -> Tensor:
    """The distances. A kernel takes its `own` arguments, and then those of the sweeps.

    `pairs` are the lengths and prices: `n`, `m`, `insert` and `delete`.
    """
    insert, batch, lanes_needed = pairs[2], len(pairs[2]), math.ceil(width / COLUMNS)
    lanes, strips = min(WARP, lanes_needed), math.ceil(lanes_needed / WARP)
    most_warps = min(MOST_WARPS[x.dtype] for x in own if isinstance(x, Tensor) and x.is_floating_point())
    warps = min(most_warps, strips, math.ceil(height / RUN), math.ceil(thresholds().soft_busy_warps / batch))

    distances, shares = (
        insert.new_empty(batch, dtype=dtype),
        insert.new_empty(batch, height, width * align, 2, dtype=dtype),
    )
    borders = insert.new_empty(batch, height, 2 * (strips > 1))
    given = [
        x.detach().contiguous() if isinstance(x, Tensor) else x
        for x in (*own, *pairs, borders, distances, shares)
    ]

    # Torch frees memory in the order of its stream, so the temporaries may go as soon as this is queued.
    # Its device guard, unlike CuPy's, opens no context on the device that it goes back to.
    xp = runtime.cupy()
    with torch.cuda.device_of(insert), xp.cuda.Stream.from_external(runtime.torch_stream(insert)):
        arguments = [
            (runtime.from_torch(x) if x.numel() else None) if isinstance(x, Tensor) else x for x in given
        ]
        grid = (math.ceil(batch / (WARP // lanes)),)
        chosen(grid, warps * WARP, *arguments, np.float64(gamma), batch, height, width, lanes)
    return distances
