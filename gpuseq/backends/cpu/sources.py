"""Three ways from a vector of intersection sizes to a vector of gains, and the choice between them.

- "shuffle" reads a `SmallTable`. Its row for one streamed set fits in a register, and each count starts
  from its own set's place in that row, so a gain is one permute instruction. Where the table's gains fit
  in 16 bits, as Jaccard's do for sets of up to six items, a vector has twice as many lanes.
- "formula" computes a `Formula` in float32.
- "table" gathers costs from a `Table`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gpuseq.measure import costs
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule, SmallTable
from gpuseq.measure.sources import Formula, Table, ranks
from gpuseq.simd.compiling import inlined
from gpuseq.simd.lookups import (
    CAN_SHUFFLE,
    SHORT_SHUFFLE_ENTRIES,
    SHUFFLE_ENTRIES,
    gather,
    shuffle,
    shuffle_layout,
)
from gpuseq.simd.vectors import Vector, convert, elementwise, load, operation, splat

_MAX_SHUFFLE_TABLES = 1024
_NO_TABLE = np.empty((0, 0), np.int32)


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    source: str
    counter: np.dtype
    state: np.dtype
    weighted: bool = False
    row_credits: bool = False
    formula: str = ""
    flipped: bool = False
    entries: int = 0

    @property
    def lanes(self) -> int:
        return 32 if self.state == np.uint16 else 16


class Side(NamedTuple):
    """What a source needs to know of each set on one side."""

    keys: NDArray
    credits: NDArray


class Source(NamedTuple):
    """A rule as a kernel takes it. `factor` times the kernel's gains are the rule's."""

    rule: GainRule
    variant: Variant
    table: NDArray
    small: SmallTable | None = None

    @property
    def factor(self) -> int:
        return 1 if self.small is None else self.small.factor


def choose(rows: Block, columns: Block, rule: GainRule) -> Source:
    """The fastest source for sweeping `columns` past a panel of `rows`."""
    few = rows.largest_size < SHUFFLE_ENTRIES and len(columns.distinct_sizes) <= _MAX_SHUFFLE_TABLES
    plain = rows.weights is None and len(rows.codes) and rule.largest < 2**31
    if CAN_SHUFFLE and few and plain and (np.maximum(rows.distinct_sizes, 1) + 1).sum() <= SHUFFLE_ENTRIES:
        small = SmallTable.of(rule, rows.distinct_sizes, columns.distinct_sizes)
        width, short = small.gains.shape[1], min(rows.lengths.max(), columns.lengths.max()) <= 1 << 16
        entries = SHORT_SHUFFLE_ENTRIES if width <= SHORT_SHUFFLE_ENTRIES else SHUFFLE_ENTRIES
        table = np.zeros(
            (len(small.gains), entries), np.uint16 if short and small.gains.max() < 1 << 16 else np.int32
        )
        table[:, :width] = small.gains
        variant = Variant("shuffle", np.dtype(np.uint8), table.dtype, entries=entries)
        return Source(rule, variant, shuffle_layout(table), small)
    return computed(rows, columns, rule, np.dtype(np.int32 if rule.largest < 2**31 else np.int64))


def computed(rows: Block, columns: Block, rule: GainRule, state: np.dtype) -> Source:
    """The source that suits any sizes. Rare needs share a kernel, so that there are few to compile."""
    source, weighted = rule.source, rows.weights is not None
    if isinstance(source, Table):
        state = np.promote_types(state, source.values.dtype)
    most_common = min(rows.largest_size, columns.largest_size) if len(rows.codes) else 0
    counters = (np.int32, np.int64) if weighted or state == np.int64 else (np.uint8, np.uint16, np.int32)
    counter = next(np.dtype(kind) for kind in counters if most_common <= np.iinfo(kind).max)
    common = counter, state, weighted, rule.credit_a.sizes is not None or state == np.int64
    if isinstance(source, Table):
        return Source(rule, Variant("table", *common), source.values)
    assert isinstance(source, Formula)
    return Source(rule, Variant("formula", *common, source.name, source.flipped), _NO_TABLE)


def row_side(block: Block, source: Source) -> Side:
    """By set, for the side in the lanes. With "shuffle", the keys are where its counts start."""
    rule, variant, _, small = source
    credits = (rule.credit_a(block.sizes) if variant.row_credits else np.empty(0)).astype(variant.state)
    keys = rule.source.keys_a(block.sizes) if small is None else small.starts[block.sizes]
    return Side(keys.astype(np.int32) if variant.source == "table" else keys, credits)


def column_side(block: Block, source: Source) -> Side:
    """By set, for the side that streams past. Its credits hold every constant part of the gain."""
    rule, variant, _, small = source
    if small is not None:
        return Side(ranks(block.sizes, small.sizes_b) * variant.entries, np.empty(0, variant.state))
    constant = (0 if variant.row_credits else rule.credit_a.units[0]) - (costs.UNIT if variant.formula else 0)
    return Side(
        rule.source.keys_b(block.sizes), (rule.credit_b(block.sizes) + constant).astype(variant.state)
    )


@cache
def gain_functions(variant: Variant) -> tuple[Any, Any]:
    """`column(side, table, s)`, which prepares a set, and `gain(counts, side, cell, table, column)`."""
    lanes, state, row_credits = variant.lanes, variant.state.type, variant.row_credits
    flipped, entries, helper = variant.flipped, variant.entries, inlined(variant=variant)

    if variant.source == "shuffle":

        @helper
        def table_of(side: Side, table: Any, s: int) -> Any:
            return load(table, side.keys[np.uint64(s)], entries)

        @helper
        def shuffled(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
            return shuffle(column, counts)

        return table_of, shuffled

    @helper
    def column_of(side: Side, table: Any, s: int) -> Any:
        return side.keys[np.uint64(s)], splat(side.credits[np.uint64(s)], state, lanes)

    @helper
    def credit(side: Side, cell: int, column: Any) -> Any:
        return column[1] + load(side.credits, cell, lanes) if row_credits else column[1]

    if variant.source == "table":

        @helper
        def gathered(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
            places = convert(counts, np.int32) * table.shape[1] + load(side.keys, cell, lanes)
            return credit(side, cell, column) - convert(gather(table, column[0], places), state)

        return column_of, gathered

    similarity = similarity_function(variant.formula)

    @helper
    def evaluated(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        c, p, q = (
            convert(counts, np.float32),
            load(side.keys, cell, lanes),
            splat(column[0], np.float32, lanes),
        )
        units = similarity(c, q, p) if flipped else similarity(c, p, q)
        return credit(side, cell, column) + convert(units, state)

    return column_of, evaluated


_ROUNDER = np.float32(1.5 * 2**23)
"""Adding this rounds a small float, halves to even, and leaves the integer in the low bits."""


def similarity_function(formula: str) -> Any:
    """`similarity(c, p, q)` in units, from float32 vectors to an int32 one."""

    @operation
    def similarity(c: Any, p: Any, q: Any) -> Any:
        result = Vector(types.int32, c.lanes)

        def generate(context: Any, builder: ir.IRBuilder, common: Any, size_a: Any, size_b: Any) -> ir.Value:
            def constant(vector: Vector, value: Any) -> ir.Constant:
                return vector.llvm([value] * c.lanes)

            def rint(x: ir.Value) -> ir.Value:
                bits = builder.bitcast(builder.fadd(x, constant(c, float(_ROUNDER))), result.llvm)
                return builder.sub(bits, constant(result, int(_ROUNDER.view(np.int32))))

            operations: dict[str, Any] = {
                "constant": lambda value: constant(c, float(value)),
                "add": builder.fadd,
                "subtract": builder.fsub,
                "multiply": builder.fmul,
                "divide": builder.fdiv,
                "sqrt": lambda x: elementwise(builder, "sqrt", x),
                "minimum": lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y),
                "rint": rint,
            }
            return costs.trace(
                formula, common, size_a, size_b, lambda name, *values: operations[name](*values)
            )

        return result, generate

    return similarity
