"""Table look-ups on vectors. The shuffles are the only code that is specific to a processor."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gpuseq.simd.vectors import AVX2, AVX512, I32, Vector, address, call, operation, rearrange

CAN_SHUFFLE = AVX512 or AVX2
SHUFFLE_ENTRIES = 32
SHORT_SHUFFLE_ENTRIES = 32 if AVX512 else 16
"""AVX2 permutes a table in parts, so a shorter one is quicker."""

_BYTE = ir.IntType(8)


@operation
def gather(array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places]`."""
    result = Vector(array.dtype, places.lanes)

    def generate(context: Any, builder: Any, data: Any, offset: Any, indices: Any) -> Any:
        first, value = address(context, builder, array, data, offset), result.llvm(ir.Undefined)
        # One load a lane: the gather instruction is no faster on AMD processors, and absent on others.
        for lane in map(I32, range(places.lanes)):
            index = builder.extract_element(indices, lane)
            entry = builder.load(builder.gep(first, [builder.zext(index, ir.IntType(64))]))
            value = builder.insert_element(value, entry, lane)
        return value

    return result, generate


def shuffle_layout(tables: NDArray) -> NDArray:
    """Rows of entries, as `shuffle` wants them. AVX2 permutes 16-bit entries as two planes of bytes."""
    if AVX512 or tables.dtype != np.uint16:
        return tables
    planes = tables.view(np.uint8).reshape(*tables.shape, 2).transpose(0, 2, 1)
    return np.ascontiguousarray(planes).reshape(len(tables), -1).view(np.uint16)


@operation
def shuffle(table: Any, indices: Any) -> Any:
    """`table[indices]` for byte indices: 32 of them for a table of uint16, and 16 for one of int32."""
    result = Vector(table.dtype, indices.lanes)

    def generate(context: Any, builder: Any, entries: Any, places: Any) -> Any:
        if not AVX512:
            return (_words_avx2 if table.dtype.bitwidth == 16 else _integers_avx2)(builder, entries, places)
        places = builder.zext(places, result.llvm)
        if table.dtype.bitwidth == 16:
            return call(builder, "llvm.x86.avx512.permvar.hi.512", result.llvm, entries, places)
        low, high = _pieces(builder, entries, 16)
        return call(builder, "llvm.x86.avx512.vpermi2var.d.512", result.llvm, low, places, high)

    return result, generate


def _pieces(builder: ir.IRBuilder, vector: ir.Value, size: int) -> list[ir.Value]:
    return [rearrange(builder, vector, range(i, i + size)) for i in range(0, vector.type.count, size)]


def _words_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    # The lanes are first put in the order that the interleaving below undoes.
    places = rearrange(builder, places, [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)])
    count, indices = entries.type.count, [places]
    if count > 16:  # an index with its top bit set gives 0, so each half of the table answers alone
        indices = [builder.add(places, places.type([shift] * 32)) for shift in (0x70, -16)]
    planes = []
    for plane in _pieces(builder, builder.bitcast(entries, ir.VectorType(_BYTE, 2 * count)), count):
        parts = (rearrange(builder, part, [*range(16)] * 2) for part in _pieces(builder, plane, 16))
        found = [
            call(builder, "llvm.x86.avx2.pshuf.b", places.type, *pair)
            for pair in zip(parts, indices, strict=True)
        ]
        planes.append(reduce(builder.or_, found))
    order = [
        byte + 32 * plane for start in (0, 16, 8, 24) for byte in range(start, start + 8) for plane in (0, 1)
    ]
    return builder.bitcast(
        rearrange(builder, planes[0], order, planes[1]), ir.VectorType(entries.type.element, 32)
    )


def _integers_avx2(builder: ir.IRBuilder, entries: ir.Value, places: ir.Value) -> ir.Value:
    results = []
    for index in _pieces(builder, builder.zext(places, ir.VectorType(I32, 16)), 8):
        found = [
            call(builder, "llvm.x86.avx2.permd", index.type, part, index)
            for part in _pieces(builder, entries, 8)
        ]
        for bit in range(3, entries.type.count.bit_length() - 1):
            is_set = builder.icmp_signed(
                "<", builder.shl(index, index.type([31 - bit] * 8)), index.type([0] * 8)
            )
            found = [
                builder.select(is_set, high, low) for low, high in zip(found[::2], found[1::2], strict=True)
            ]
        results += found
    return rearrange(builder, results[0], range(16), results[1])
