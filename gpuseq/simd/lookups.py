"""Table look-ups on vectors. The shuffles are the only code that is specific to a processor."""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from gpuseq.simd.vectors import AVX2, AVX512, I32, I64, Vector, call, operation, rearrange

CAN_SHUFFLE = AVX512 or AVX2
SHUFFLE_ENTRIES = 32

_BYTE = ir.IntType(8)
_INTERLEAVED = [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)]


@operation(lambda array, start, places: Vector(array.dtype, places.lanes))
def gather(builder: Any, signature: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places]`."""
    first, value = builder.gep(array, [start]), signature.return_type.llvm(ir.Undefined)
    # One load for each lane: the gather instruction is no faster on AMD processors, and absent on others.
    # The places go through memory, which is several times as quick as taking each out of its register.
    held = cgutils.alloca_once(builder, places.type)
    builder.store(places, held)
    # This empty assembly hides where the pointer came from, or LLVM would undo that.
    held = builder.bitcast(held, I32.as_pointer())
    held = builder.asm(ir.FunctionType(held.type, [held.type]), "", "=r,0", [held], False)
    for lane in map(I32, range(places.type.count)):
        index = builder.zext(builder.load(builder.gep(held, [lane])), I64)
        value = builder.insert_element(value, builder.load(builder.gep(first, [index])), lane)
    return value


@operation(lambda a, b, c: a)
def majority(builder: Any, signature: Any, a: Any, b: Any, c: Any) -> Any:
    """Of 64-bit lanes, the bits that at least two of the three have."""
    if not AVX512:
        return builder.or_(builder.and_(a, b), builder.and_(c, builder.xor(a, b)))
    # Left to itself, LLVM takes two instructions for this.
    parts = zip(*(_pieces(builder, x, 8) for x in (a, b, c)), strict=True)
    found = [call(builder, "llvm.x86.avx512.pternlog.q.512", x.type, x, y, z, I32(0xE8)) for x, y, z in parts]
    return _joined(builder, found)


def _joined(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        parts = [
            rearrange(builder, low, order, high) for low, high in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def shuffle_layout(rows: NDArray) -> NDArray:
    """Each row as a table for `shuffle`, padded to its size.

    AVX2 permutes a table in parts, so a shorter one is quicker, and takes 16 bits as two planes of bytes.
    """
    width = rows.shape[1]
    tables = np.zeros((len(rows), 16 if width <= 16 and not AVX512 else SHUFFLE_ENTRIES), rows.dtype)
    tables[:, :width] = rows
    if AVX512 or tables.dtype != np.uint16:
        return tables
    planes = tables.view(np.uint8).reshape(*tables.shape, 2).transpose(0, 2, 1)
    return np.ascontiguousarray(planes).reshape(len(tables), -1).view(np.uint16)


@operation(lambda table, indices: Vector(table.dtype, indices.lanes))
def shuffle(builder: Any, signature: Any, table: Any, indices: Any) -> Any:
    """`table[indices]` for byte indices: 32 of them for a table of uint16, and 16 for one of int32."""
    result = signature.return_type.llvm
    if not AVX512:
        return (_words_avx2 if result.element.width == 16 else _integers_avx2)(builder, table, indices)
    places = builder.zext(indices, result)
    if result.element.width == 16:
        return call(builder, "llvm.x86.avx512.permvar.hi.512", result, table, places)
    low, high = _pieces(builder, table, 16)
    return call(builder, "llvm.x86.avx512.vpermi2var.d.512", result, low, places, high)


def _pieces(builder: ir.IRBuilder, vector: ir.Value, size: int) -> list[ir.Value]:
    return [rearrange(builder, vector, range(i, i + size)) for i in range(0, vector.type.count, size)]


def _words_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    # AVX2 interleaves the two planes within each half of a vector, so the lanes are reordered to suit it.
    places = rearrange(builder, places, _INTERLEAVED)
    count, indices = entries.type.count, [places]
    if count > 16:  # an index with its top bit set gives 0, so each half of the table answers alone
        indices = [builder.add(places, places.type([shift] * 32)) for shift in (0x70, -16)]
    planes = []
    for plane in _pieces(builder, builder.bitcast(entries, ir.VectorType(_BYTE, 2 * count)), count):
        parts = (rearrange(builder, part, [*range(16)] * 2) for part in _pieces(builder, plane, 16))
        found = map(partial(call, builder, "llvm.x86.avx2.pshuf.b", places.type), parts, indices)
        planes.append(reduce(builder.or_, found))
    order = [byte + 32 * plane for byte in _INTERLEAVED for plane in (0, 1)]
    words = rearrange(builder, planes[0], order, planes[1])
    return builder.bitcast(words, ir.VectorType(entries.type.element, 32))


def _integers_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    results, parts = [], _pieces(builder, entries, 8)
    for index in _pieces(builder, builder.zext(places, ir.VectorType(I32, 16)), 8):
        found = [call(builder, "llvm.x86.avx2.permd", index.type, part, index) for part in parts]
        # Each part answers for the index's three low bits. Each higher bit then chooses between two answers.
        for bit in range(3, entries.type.count.bit_length() - 1):
            as_sign = builder.shl(index, index.type([31 - bit] * 8))
            is_set = builder.icmp_signed("<", as_sign, index.type(None))
            found = list(map(partial(builder.select, is_set), found[1::2], found[::2]))
        results += found
    return rearrange(builder, results[0], range(16), results[1])
