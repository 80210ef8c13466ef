"""Rows that lie anywhere in an array, moved into the lanes of vectors and back, `BLOCK` columns at a time.

Lane `k` has the row that starts at `array[starts[k]]`. In `laned`, each column is one vector. A block is
four columns, because four floats shuffle within 128 bits, which is quick on every processor.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuseq.simd.vectors import I32, VOID, call, joined, operation, rearrange

BLOCK = 4


@operation(lambda *_: types.none)
def into_lanes(
    builder: Any, signature: Any, laned: Any, at: Any, array: Any, starts: Any, columns: Any, lanes: Any
) -> None:
    """`laned[at + j * lanes + k] = array[starts[k] + j]`, for j below `columns`, in whole blocks."""
    count, piece = signature.args[-1].literal_value, ir.VectorType(_element(signature), BLOCK)
    rows = [builder.gep(array, [_entry(builder, starts, lane)]) for lane in range(count)]
    with _blocks(builder, columns.type(0), columns) as column:
        pieces = [builder.load(_address(builder, row, column, piece), align=1, typ=piece) for row in rows]
        vectors = _transposed(builder, [joined(builder, pieces[k::BLOCK]) for k in range(BLOCK)])
        for vector, address in zip(vectors, _block(builder, laned, at, column, vectors[0].type), strict=True):
            builder.store(vector, address, align=1)


@operation(lambda *_: types.none)
def out_of_lanes(
    builder: Any,
    signature: Any,
    laned: Any,
    at: Any,
    array: Any,
    starts: Any,
    ends: Any,
    columns: Any,
    spare: Any,
    lanes: Any,
) -> None:
    """The reverse of `into_lanes`. Lane k writes only the columns below `ends[k]`, of at most `columns`.

    A lane that has none writes to `spare` instead, so that it does not hold up the others.
    """
    count, element = signature.args[-1].literal_value, _element(signature)
    kind, rows, limits = ir.VectorType(element, count), [], []
    for lane in range(count):
        end = _entry(builder, ends, lane)
        is_idle = builder.icmp_signed("==", end, end.type(0))
        rows.append(builder.select(is_idle, spare, builder.gep(array, [_entry(builder, starts, lane)])))
        limits.append(end)
    ends_kind = ir.VectorType(columns.type, count)
    earlier = builder.sub(
        builder.load(_address(builder, ends, I32(0), ends_kind), align=1, typ=ends_kind),
        ends_kind([1] * count),
    )
    # As unsigned numbers, the idle lanes' -1 is the largest.
    least = call(builder, f"llvm.vector.reduce.umin.v{count}i64", columns.type, earlier)
    common = builder.and_(builder.add(least, least.type(1)), least.type(-BLOCK))

    def pieces(column: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
        vectors = [builder.load(own, align=1, typ=kind) for own in _block(builder, laned, at, column, kind)]
        squares = _transposed(builder, vectors)
        for lane, row in enumerate(rows):
            first = lane // BLOCK * BLOCK
            piece = rearrange(builder, squares[lane % BLOCK], range(first, first + BLOCK))
            yield piece, _address(builder, row, column, piece.type)

    with _blocks(builder, columns.type(0), common) as column:
        for piece, address in pieces(column):
            builder.store(piece, address, align=1)
    # A masked store is slow on some processors, so only the block that a row ends in takes one.
    with _blocks(builder, common, columns) as column:
        for (piece, address), end in zip(pieces(column), limits, strict=True):
            left = builder.sub(end, column)
            with builder.if_else(builder.icmp_signed(">=", left, left.type(BLOCK))) as (whole, partial):
                with whole:
                    builder.store(piece, address, align=1)
                with partial, builder.if_then(builder.icmp_signed(">", left, left.type(0))):
                    _store_first(builder, piece, address, builder.trunc(left, I32))


@contextmanager
def _blocks(builder: ir.IRBuilder, start: ir.Value, stop: ir.Value) -> Iterator[ir.Value]:
    """A loop, which gives the first column of each block."""
    with cgutils.for_range_slice(builder, start, stop, start.type(BLOCK)) as (column, _):
        yield column


def _block(
    builder: ir.IRBuilder, laned: ir.Value, at: ir.Value, column: ir.Value, kind: Any
) -> list[ir.Value]:
    """The addresses of a block's vectors."""
    first = builder.gep(laned, [builder.add(at, builder.mul(column, column.type(kind.count)))])
    return [_address(builder, first, I32(j * kind.count), kind) for j in range(BLOCK)]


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
