"""Three ways to turn a vector of intersection sizes into a vector of gains, and the choice between them.

- "shuffle" reads a `SmallTable`. Its row for one streamed set fits in a register, and each count starts at
  the place in that row that belongs to its own set's size, so a gain takes one permute instruction. If the
  gains fit in 16 bits, as Jaccard's do for sets of up to six items, a vector has twice as many lanes.
- "formula" computes a `Formula` in float32.
- "table" gathers costs from a `Table`.

Where most pairs of sets share no item, `patches` applies a formula or a table to the others alone.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from gpuseq.backends.cpu.timing import TimeTests, stamps, with_time
from gpuseq.measure import costs
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule, SmallTable
from gpuseq.measure.sources import Formula, Table, ranks
from gpuseq.measure.timing import Timeline
from gpuseq.simd.compiling import inlined
from gpuseq.simd.lookups import gather
from gpuseq.simd.shuffles import CAN_SHUFFLE, SHUFFLE_ENTRIES, shuffle, shuffle_layout
from gpuseq.simd.vectors import Vector, convert, elementwise, load, operation, splat

BY_HITS, BY_COUNTS = "by hits", "by counts"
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
    time: TimeTests = TimeTests()
    patched: str = ""

    @property
    def lanes(self) -> int:
        return 32 if self.state == np.uint16 else 16

    @property
    def strip_cells(self) -> int:
        """Fewer where the first-level cache must hold whole gains or wide counts."""
        return 2048 if self.patched or self.counter.itemsize > 2 else 4096


class Side(NamedTuple):
    """For each set of one side, the key under which a source finds its costs, its credit and its time."""

    keys: NDArray
    credits: NDArray
    ticks: NDArray
    ranks: NDArray
    reaches: NDArray[np.int32] = np.empty(0, np.int32)  # by rank, and only for the side that streams past


class Source(NamedTuple):
    """A rule as a kernel takes it. With `small`, the kernel's gains are the rule's over `small.factor`."""

    rule: GainRule
    variant: Variant
    table: NDArray
    small: SmallTable | None = None
    baseline: int = 0
    """If the gains are patched, that of two sets with no item in common."""

    @property
    def factor(self) -> int:
        return 1 if self.small is None else self.small.factor


def choose(rows: Block, columns: Block, rule: GainRule) -> Source:
    """The fastest source for sweeping `columns` past a panel of `rows`."""
    few = rows.largest_size < SHUFFLE_ENTRIES and len(columns.distinct_sizes) <= _MAX_SHUFFLE_TABLES
    plain = rows.weights is None and len(rows.codes) and rule.largest < 2**31
    if CAN_SHUFFLE and few and plain and (np.maximum(rows.distinct_sizes, 1) + 1).sum() <= SHUFFLE_ENTRIES:
        small = SmallTable.of(rule, rows.distinct_sizes, columns.distinct_sizes)
        short = min(rows.lengths.max(), columns.lengths.max()) <= 1 << 16
        if (timing := rule.timing) is not None:
            small = small.divisible_into(timing.tick_factor(rows), timing.tick_factor(columns))
            has_few_times = max(len(Timeline.of(side).times) for side in (rows, columns)) < 1 << 16
            short &= has_few_times and (not timing.cost or rule.largest // small.factor < 1 << 15)
        narrow = short and small.gains.max() < 1 << 16
        table = shuffle_layout(small.gains.astype(np.uint16 if narrow else np.int32))
        time = TimeTests.of(timing, rows, columns, 8 * table.itemsize, small.factor)
        variant = Variant("shuffle", np.dtype(np.uint8), table.dtype, entries=table.shape[1], time=time)
        return Source(rule, variant, table, small)
    return computed(rows, columns, rule, np.dtype(np.int32 if rule.largest < 2**31 else np.int64))


def computed(rows: Block, columns: Block, rule: GainRule, state: np.dtype) -> Source:
    """The source for sets of any size. Rare cases share the widest kernel, so that few are compiled."""
    source, weighted = rule.source, rows.weights is not None
    if isinstance(source, Table):
        state = np.promote_types(state, source.values.dtype)
    most_common = min(rows.largest_size, columns.largest_size) if len(rows.codes) else 0
    counters = (np.int32, np.int64) if weighted or state == np.int64 else (np.uint8, np.uint16, np.int32)
    counter = next(np.dtype(kind) for kind in counters if most_common <= np.iinfo(kind).max)
    common = counter, state, weighted, rule.credit_a.sizes is not None or state == np.int64
    time = TimeTests.of(rule.timing, rows, columns, 8 * state.itemsize)
    if isinstance(source, Table):
        return Source(rule, Variant("table", *common, time=time), source.values)
    assert isinstance(source, Formula)
    return Source(rule, Variant("formula", *common, source.name, source.flipped, time=time), _NO_TABLE)


def row_side(block: Block, source: Source) -> Side:
    """The `Side` of the block in the lanes. With "shuffle", a set's key is where its count starts."""
    rule, variant, _, small, _ = source
    credits = (rule.credit_a(block.sizes) if variant.row_credits else np.empty(0)).astype(variant.state)
    keys = rule.source.keys_a(block.sizes) if small is None else small.starts[block.sizes]
    return Side(
        keys.astype(np.int32) if variant.source == "table" else keys, credits, *_stamps(block, source)
    )


def column_side(block: Block, source: Source) -> Side:
    """The `Side` of the block that streams past. Its credits include every constant part of the gain."""
    rule, variant, _, small, _ = source
    if small is not None:
        keys = ranks(block.sizes, small.sizes_b) * variant.entries
        return Side(keys, np.empty(0, variant.state), *_stamps(block, source))
    constant = (0 if variant.row_credits else rule.credit_a.units[0]) - (costs.UNIT if variant.formula else 0)
    credits = rule.credit_b(block.sizes) + constant
    return Side(rule.source.keys_b(block.sizes), credits.astype(variant.state), *_stamps(block, source))


def _stamps(block: Block, source: Source) -> tuple[NDArray, NDArray]:
    return stamps(block, source.rule.timing, source.variant.time, source.variant.state, source.factor)


@cache
def gain_functions(variant: Variant) -> tuple[Any, Any]:
    """`column(side, table, s)`, which prepares a set, and `gain(counts, side, cell, table, column)`."""
    if any(variant.time):
        return with_time(*gain_functions(variant._replace(time=TimeTests())), variant)
    lanes, state, row_credits = variant.lanes, variant.state.type, variant.row_credits
    entries, helper = variant.entries, inlined(variant=variant)

    if variant.patched:

        @helper
        def no_column(side: Side, table: Any, s: int) -> Any:
            return s

        @helper
        def as_patched(gains: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
            return gains

        return no_column, as_patched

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

    similarity = similarity_function(variant.formula, variant.flipped)

    @helper
    def evaluated(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        p, q = load(side.keys, cell, lanes), splat(column[0], np.float32, lanes)
        units = similarity(convert(counts, np.float32), p, q)
        return credit(side, cell, column) + convert(units, state)

    return column_of, evaluated


_ROUNDER = np.float32(1.5 * 2**23)
"""Adding this rounds a small float, halves to even, and leaves the integer in the low bits."""


def similarity_function(formula: str, flipped: bool) -> Any:
    """`similarity(c, p, q)` in units, from float32 vectors to an int32 one. `flipped` swaps `p` and `q`."""

    @operation(lambda c, p, q: Vector(types.int32, c.lanes))
    def similarity(builder: Any, signature: Any, c: Any, p: Any, q: Any) -> Any:
        result, lanes = signature.return_type.llvm, c.type.count

        def rint(x: Any) -> Any:
            bits = builder.bitcast(builder.fadd(x, c.type([float(_ROUNDER)] * lanes)), result)
            return builder.sub(bits, result([int(_ROUNDER.view(np.int32))] * lanes))

        operations: dict[str, Any] = {
            "constant": lambda value: c.type([float(value)] * lanes),
            "add": builder.fadd,
            "subtract": builder.fsub,
            "multiply": builder.fmul,
            "divide": builder.fdiv,
            "sqrt": lambda x: elementwise(builder, "sqrt", x),
            "minimum": lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y),
            "rint": rint,
        }
        p, q = (q, p) if flipped else (p, q)
        return costs.trace(formula, c, p, q, lambda name, *values: operations[name](*values))

    return similarity
