"""Rows that lie anywhere in an array, moved into the lanes of vectors and back, `BLOCK` columns at a time.

Lane `k` has the row that starts at `array[starts[k]]`. In `laned`, each column is one vector. A block is
four columns, because four floats shuffle within 128 bits, which is quick on every processor.
"""

from typing import Any

from llvmlite import ir
from numba import types

from gpuseq.simd.vectors import I32, VOID, call, joined, operation, rearrange

BLOCK = 4


@operation(lambda *_: types.none)
def into_lanes(
    builder: Any, signature: Any, laned: Any, at: Any, array: Any, starts: Any, column: Any, lanes: Any
) -> None:
    """`laned[at + j * lanes + k] = array[starts[k] + column + j]`, for each lane k and each j of a block."""
    count, element = signature.args[-1].literal_value, _element(signature)
    piece, first = ir.VectorType(element, BLOCK), builder.gep(array, [column])
    pieces = [
        builder.load(_address(builder, first, _entry(builder, starts, lane), piece), align=1, typ=piece)
        for lane in range(count)
    ]
    for j, vector in enumerate(
        _transposed(builder, [joined(builder, pieces[k::BLOCK]) for k in range(BLOCK)])
    ):
        builder.store(
            vector, _address(builder, laned, builder.add(at, at.type(j * count)), vector.type), align=1
        )


@operation(lambda *_: types.none)
def out_of_lanes(
    builder: Any,
    signature: Any,
    laned: Any,
    at: Any,
    array: Any,
    starts: Any,
    ends: Any,
    column: Any,
    lanes: Any,
) -> None:
    """The reverse of `into_lanes`. Lane k writes only the columns below `ends[k]`."""
    count, element = signature.args[-1].literal_value, _element(signature)
    kind, first = ir.VectorType(element, count), builder.gep(array, [column])
    columns = [
        builder.load(_address(builder, laned, builder.add(at, at.type(j * count)), kind), align=1, typ=kind)
        for j in range(BLOCK)
    ]
    rows, block_end = _transposed(builder, columns), builder.add(column, column.type(BLOCK))
    for lane in range(count):
        piece = rearrange(
            builder, rows[lane % BLOCK], range(lane // BLOCK * BLOCK, (lane // BLOCK + 1) * BLOCK)
        )
        address, end = (
            _address(builder, first, _entry(builder, starts, lane), piece.type),
            _entry(builder, ends, lane),
        )
        # A masked store is slow on some processors, so only the block that a row ends in takes one.
        with builder.if_else(builder.icmp_signed("<=", block_end, end), likely=True) as (whole, partial):
            with whole:
                builder.store(piece, address, align=1)
            with partial, builder.if_then(builder.icmp_signed("<", column, end)):
                _store_first(builder, piece, address, builder.trunc(builder.sub(end, column), I32))


def _store_first(builder: ir.IRBuilder, piece: ir.Value, address: ir.Value, count: ir.Value) -> None:
    places = ir.VectorType(I32, BLOCK)
    counts = rearrange(builder, builder.insert_element(places(None), count, I32(0)), [0] * BLOCK)
    mask = builder.icmp_signed("<", places(list(range(BLOCK))), counts)
    name = f"llvm.masked.store.v{BLOCK}{piece.type.element.intrinsic_name}.p0"
    call(builder, name, VOID, piece, address, I32(1), mask)


def _element(signature: Any) -> ir.Type:
    return ir.FloatType() if signature.args[0].dtype.bitwidth == 32 else ir.DoubleType()


def _entry(builder: ir.IRBuilder, array: ir.Value, lane: int) -> ir.Value:
    return builder.load(builder.gep(array, [I32(lane)]))


def _address(builder: ir.IRBuilder, array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


def _transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Four vectors, with each square of four lanes in them transposed."""
    count = vectors[0].type.count

    def mixed(a: ir.Value, b: ir.Value, picks: tuple[int, ...]) -> ir.Value:
        """In each square, picks 0 to 3 are lanes of `a`, and 4 to 7 lanes of `b`."""
        order = [
            first + pick % BLOCK + pick // BLOCK * count for first in range(0, count, BLOCK) for pick in picks
        ]
        return rearrange(builder, a, order, b)

    a, b, c, d = vectors
    halves = [(mixed(a, b, picks), mixed(c, d, picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mixed(*half, picks) for half in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
