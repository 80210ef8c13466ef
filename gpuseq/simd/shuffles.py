"""Look-ups in a table that is held in registers. Each kind of processor has its own instructions for it."""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gpuseq.simd.vectors import AVX2, AVX512, I32, NEON, Vector, call, joined, operation, pieces, rearrange

CAN_SHUFFLE = AVX512 or AVX2 or NEON
SHUFFLE_ENTRIES = 32
QUICK_ENTRIES = 16 if AVX2 and not AVX512 else SHUFFLE_ENTRIES
"""Past this size, a look-up takes more than twice as long."""

_BYTE = ir.IntType(8)
_INTERLEAVED = [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)]


def shuffle_layout(rows: NDArray) -> NDArray:
    """Each row as a table for `shuffle`, padded to its size.

    AVX2 and NEON read a table in parts, so a shorter one is quicker. Where they can look up only bytes, the
    table is laid out in planes: the lowest byte of every entry, then the next byte of every entry, and so on.
    """
    width = rows.shape[1]
    tables = np.zeros((len(rows), 16 if width <= 16 and not AVX512 else SHUFFLE_ENTRIES), rows.dtype)
    tables[:, :width] = rows
    if AVX512 or (AVX2 and tables.dtype != np.uint16):
        return tables
    planes = tables.view(np.uint8).reshape(*tables.shape, tables.itemsize).transpose(0, 2, 1)
    return np.ascontiguousarray(planes).reshape(len(tables), -1).view(tables.dtype)


def indices_loaded(entry_type: np.dtype) -> int:
    """How many bytes `shuffle` takes for one look-up. It may use only every other one."""
    return (64 if AVX512 else 32) if entry_type == np.uint16 else 16


def in_index_order(by_lane: NDArray, entry_type: np.dtype) -> NDArray:
    """Values for the lanes of consecutive look-ups, in the order in which `shuffle` wants their indices.

    This spares a table of uint16 one instruction. AVX-512 reads the low byte of each lane, so the indices of
    two look-ups alternate. AVX2 interleaves two planes within each half of a vector.
    """
    if entry_type != np.uint16 or not AVX2:
        return by_lane
    return (
        by_lane.reshape(-1, 2, 32).swapaxes(1, 2) if AVX512 else by_lane.reshape(-1, 32)[:, _INTERLEAVED]
    ).ravel()


@operation(lambda values, tests: values)
def zero_where_zero(builder: Any, signature: Any, values: Any, tests: Any) -> Any:
    """On AVX2, bytes that are 0 where `tests`, which are under 128, are 0."""
    name = "avx2.psign.b" if values.type.count == 32 else "ssse3.psign.b.128"
    return call(builder, f"llvm.x86.{name}", values.type, values, tests)


@operation(lambda table, indices: Vector(table.dtype, 512 // table.dtype.bitwidth))
def shuffle(builder: Any, signature: Any, table: Any, indices: Any) -> Any:
    """`table[indices]` for byte indices, in 32 lanes of uint16 or 16 of int32."""
    result = signature.return_type.llvm
    if NEON:
        return _planes_neon(builder, table, indices)
    if not AVX512:
        return (_words_avx2 if result.element.width == 16 else _integers_avx2)(builder, table, indices)
    if result.element.width == 16:
        return call(
            builder, "llvm.x86.avx512.permvar.hi.512", result, table, builder.bitcast(indices, result)
        )
    low, high = pieces(builder, table, 16)
    return call(builder, "llvm.x86.avx512.vpermi2var.d.512", result, low, builder.zext(indices, result), high)


def _planes_neon(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    count, bits = entries.type.count, entries.type.element.width
    planes = pieces(builder, builder.bitcast(entries, ir.VectorType(_BYTE, count * bits // 8)), count)
    look_up, results = partial(call, builder, f"llvm.aarch64.neon.tbl{count // 16}.v16i8"), []
    for index in pieces(builder, places, 16):
        found = [look_up(index.type, *pieces(builder, plane, 16), index) for plane in planes]
        while len(found) > 1:
            found = list(map(partial(_zipped, builder), found[::2], found[1::2]))
        results += found
    return joined(builder, results)


def _zipped(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    """Lanes of twice the width, each made of one lane of `low` and one of `high`."""
    lanes = low.type.count
    halves = rearrange(builder, low, [lane + half for lane in range(lanes) for half in (0, lanes)], high)
    return builder.bitcast(halves, ir.VectorType(ir.IntType(2 * low.type.element.width), lanes))


def _words_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    count, indices = entries.type.count, [places]
    if count > 16:  # an index with its top bit set gives 0, so each half of the table answers alone
        indices = [builder.add(places, places.type([shift] * 32)) for shift in (0x70, -16)]
    planes = []
    for plane in pieces(builder, builder.bitcast(entries, ir.VectorType(_BYTE, 2 * count)), count):
        parts = (rearrange(builder, part, [*range(16)] * 2) for part in pieces(builder, plane, 16))
        found = map(partial(call, builder, "llvm.x86.avx2.pshuf.b", places.type), parts, indices)
        planes.append(reduce(builder.or_, found))
    order = [byte + 32 * plane for byte in _INTERLEAVED for plane in (0, 1)]
    words = rearrange(builder, planes[0], order, planes[1])
    return builder.bitcast(words, ir.VectorType(entries.type.element, 32))


def _integers_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    results, parts = [], pieces(builder, entries, 8)
    for index in pieces(builder, builder.zext(places, ir.VectorType(I32, 16)), 8):
        found = [call(builder, "llvm.x86.avx2.permd", index.type, part, index) for part in parts]
        # Each part answers for the index's three low bits. Each higher bit then chooses between two answers.
        for bit in range(3, entries.type.count.bit_length() - 1):
            as_sign = builder.shl(index, index.type([31 - bit] * 8))
            is_set = builder.icmp_signed("<", as_sign, index.type(None))
            found = list(map(partial(builder.select, is_set), found[1::2], found[::2]))
        results += found
    return rearrange(builder, results[0], range(16), results[1])
