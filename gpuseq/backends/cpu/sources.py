"""Three ways from a vector of intersection sizes to a vector of gains, and the choice between them.

- "shuffle": the sizes on the lane side are so few and small that all their gains against one set fit in
  a register. Counts start at each size's place in that table, so a gain is one permute. Where the gains
  share a factor that brings them into 16 bits, as Jaccard's do for sets of up to six, lanes are doubled.
- "formula": the similarity is computed in float32.
- "table": costs are gathered from a `CostTable`.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gpuseq.measure import costs
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import CostTable, GainRule
from gpuseq.sequences import ragged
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
    """`factor` times the kernel's gains are the rule's."""

    rule: GainRule
    variant: Variant
    table: NDArray
    factor: int = 1


def choose(rows: Block, columns: Block, rule: GainRule) -> Source:
    """The fastest source for sweeping `columns` past a panel of `rows`."""
    few = rows.largest_size < SHUFFLE_ENTRIES and len(columns.distinct_sizes) <= _MAX_SHUFFLE_TABLES
    if CAN_SHUFFLE and few and rows.weights is None and len(rows.codes) and rule.largest < 2**31:
        p, q = tuple(rows.distinct_sizes.tolist()), tuple(columns.distinct_sizes.tolist())
        if sum(max(size, 1) + 1 for size in p) <= SHUFFLE_ENTRIES:
            short = min(rows.lengths.max(), columns.lengths.max()) <= 1 << 16
            return (_remembered_shuffle if isinstance(rule.cost, str) else _shuffle)(rule, p, q, bool(short))
    return computed(rows, columns, rule, np.dtype(np.int32 if rule.largest < 2**31 else np.int64))


def computed(rows: Block, columns: Block, rule: GainRule, state: np.dtype) -> Source:
    """The source that suits any sizes. Rare needs share a kernel, so that there are few to compile."""
    if isinstance(rule.cost, CostTable):
        state = np.promote_types(state, rule.cost.values.dtype)
    most_common, weighted = min(rows.largest_size, columns.largest_size), rows.weights is not None
    counters = (np.int32, np.int64) if weighted or state == np.int64 else (np.uint8, np.uint16, np.int32)
    counter = next(np.dtype(kind) for kind in counters if most_common <= np.iinfo(kind).max)
    row_credits = rule.credit_a.sizes is not None or state == np.int64
    if isinstance(rule.cost, CostTable):
        return Source(rule, Variant("table", counter, state, weighted, row_credits), rule.cost.values)
    return Source(
        rule,
        Variant("formula", counter, state, weighted, row_credits, str(rule.cost), rule.flipped),
        _NO_TABLE,
    )


_NO_TABLE = np.empty((0, 0), np.int32)


def _shuffle(rule: GainRule, sizes_p: tuple[int, ...], sizes_q: tuple[int, ...], short: bool) -> Source:
    starts = _shuffle_starts(np.array(sizes_p))
    c, p, q = ragged.positions(starts), np.array(sizes_p)[ragged.owners(starts)], np.array(sizes_q)[:, None]
    entries = SHORT_SHUFFLE_ENTRIES if len(c) <= SHORT_SHUFFLE_ENTRIES else SHUFFLE_ENTRIES
    gains = np.zeros((len(q), entries), np.int64)
    gains[:, : len(c)] = rule(np.minimum(c, np.maximum(q, 1)), p, q)
    factor = max(1, int(np.gcd.reduce(gains, axis=None)))
    state = np.dtype(np.uint16 if short and gains.max() // factor < 1 << 16 else np.int32)
    return Source(
        rule,
        Variant("shuffle", np.dtype(np.uint8), state, entries=entries),
        shuffle_layout((gains // factor).astype(state)),
        factor,
    )


_remembered_shuffle = lru_cache(maxsize=256)(_shuffle)


def _shuffle_starts(sizes: NDArray) -> NDArray[np.int64]:
    return ragged.offsets_of(np.maximum(sizes, 1) + 1)


def _ranks(block: Block, among: NDArray) -> NDArray[np.int64]:
    if block.largest_size > len(block.sizes):
        return np.searchsorted(among, block.sizes)
    return np.searchsorted(among, np.arange(block.largest_size + 1))[block.sizes]


def row_side(block: Block, rule: GainRule, variant: Variant) -> Side:
    """By set, for the side in the lanes. With "shuffle", the keys are where its counts start."""
    credits = (rule.credit_a(block.sizes) if variant.row_credits else np.empty(0)).astype(variant.state)
    if variant.source == "shuffle":
        starts = _shuffle_starts(block.distinct_sizes).astype(np.uint8)
        return Side(starts[_ranks(block, block.distinct_sizes)], credits)
    if isinstance(rule.cost, CostTable):
        return Side(_ranks(block, rule.cost.sizes_a).astype(np.int32), credits)
    return Side(np.maximum(block.sizes, 1).astype(np.float32), credits)


def column_side(block: Block, rule: GainRule, variant: Variant) -> Side:
    """By set, for the side that streams past."""
    if variant.source == "shuffle":
        return Side(_ranks(block, block.distinct_sizes) * variant.entries, np.empty(0, variant.state))
    credits = rule.credit_b(block.sizes) + (0 if variant.row_credits else rule.credit_a.units[0])
    if isinstance(rule.cost, CostTable):
        starts = rule.cost.starts[_ranks(block, rule.cost.sizes_b)] * len(rule.cost.sizes_a)
        return Side(starts, credits.astype(variant.state))
    return Side(np.maximum(block.sizes, 1).astype(np.float32), (credits - costs.UNIT).astype(variant.state))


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
