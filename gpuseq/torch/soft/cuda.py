"""The soft distance of CUDA tensors: kernels/soft.cu and soft_sets.cu, on torch's memory and stream."""

import math
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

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


class _Sweeps(NamedTuple):
    """What the two sweeps need of a batch of pairs. `dtype` is that of the distances."""

    n: Tensor
    m: Tensor
    insert: Tensor
    delete: Tensor
    height: int
    width: int
    gamma: float
    dtype: torch.dtype
    align: bool


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    batch, height, width = cost.shape
    alignment = cost.new_zeros(batch, height, width * align)
    sweeps = _Sweeps(n, m, insert, delete, height, width, gamma, cost.dtype, align)
    return _launch(kernel(cost.dtype), MOST_WARPS[cost.dtype], [cost, alignment], sweeps), alignment


def fused_distances(tile: "Tile", terms: "Terms") -> Tensor:
    return _launch_fused(tile, terms, [None] * 5)


def fused_gradients(tile: "Tile", terms: "Terms", upstream: Tensor, by_counts: bool) -> list[Tensor]:
    """As `cpu.fused_gradients`."""
    counts = terms.counts.shape if by_counts and terms.counts is not None else 0
    results = [terms.p.new_zeros(shape) for shape in (counts, terms.p.shape, terms.q.shape, len(upstream))]
    _launch_fused(tile, terms, [upstream.to(terms.p.dtype), *results])
    return results


def _launch_fused(tile: "Tile", terms: "Terms", backward: list) -> Tensor:
    def side(own: Any, sequences: Tensor, sizes: Tensor, clocks: Tensor | None) -> list:
        features = sizes if clocks is None else torch.cat([sizes[None], clocks])
        offsets = codes = None
        if tile.is_sparse:
            offsets = torch.nn.functional.pad(own.sets.sizes.flatten().cumsum(0), (1, 0)).int()
            codes = own.sets.codes.int()
        return [own.starts[sequences], features, offsets, codes, sizes.numel()]

    pricing, gamma, _, dtype = tile.settings
    counted_in, is_timed = terms.p.dtype, terms.row_clocks is not None
    arguments = [
        *side(tile.x, tile.rows, terms.p, terms.row_clocks),
        *side(tile.y, tile.columns, terms.q, terms.column_clocks),
        terms.p.new_ones(tile.x.sets.item_count) if terms.counts is None else terms.counts,
        *map(np.int64, tile.strides),
        *backward,
    ]
    shape, align = (tile.x.longest, tile.y.longest), backward[0] is not None
    sweeps = _Sweeps(tile.n, tile.m, terms.insert, terms.delete, *shape, gamma, dtype, align)
    chosen = sets_kernel(pricing.cost, dtype, counted_in, tile.is_sparse, is_timed)
    return _launch(chosen, MOST_WARPS[counted_in], arguments, sweeps)


def _launch(chosen: runtime.Kernel, most_warps: int, own: list, sweeps: _Sweeps) -> Tensor:
    """The distances. A kernel takes its `own` arguments, and then those of the sweeps."""
    n, m, insert, delete, height, width, gamma, dtype, align = sweeps
    batch, lanes_needed = len(n), math.ceil(width / COLUMNS)
    lanes, strips = min(WARP, lanes_needed), math.ceil(lanes_needed / WARP)
    warps = min(most_warps, strips, math.ceil(height / RUN), math.ceil(thresholds().soft_busy_warps / batch))

    distances = insert.new_empty(batch, dtype=dtype)
    shares = distances.new_empty(batch, height, width * align, 2)
    borders = insert.new_empty(batch, height, 2 * (strips > 1))
    given = *own, n, m, insert, delete, borders, distances, shares
    held = [x.detach().contiguous() if isinstance(x, Tensor) else x for x in given]

    # Torch frees memory in the order of its stream, so the temporaries may go as soon as this is queued.
    # Its device guard, unlike CuPy's, opens no context on the device that it goes back to.
    xp = runtime.cupy()
    with torch.cuda.device_of(insert), xp.cuda.Stream.from_external(runtime.torch_stream(insert)):
        grid = (math.ceil(batch / (WARP // lanes)),)
        chosen(grid, warps * WARP, *map(_argument, held), np.float64(gamma), batch, height, width, lanes)
    return distances


def _argument(value: Any) -> Any:
    """An empty tensor goes as a null pointer."""
    if not isinstance(value, Tensor):
        return value
    return runtime.from_torch(value) if value.numel() else None
