"""Three ways to turn a vector of intersection sizes into a vector of gains, and the choice between them.

- "shuffle" reads a `SmallTable`. Its row for one streamed set fits in a register, and each count starts at
  the place in that row that belongs to its own set's size, so a gain takes one permute instruction. If the
  gains fit in 16 bits, as Jaccard's do for sets of up to six items, a vector has twice as many lanes.
- "formula" computes a `Formula` in float32. With weights and a streamed set of few items, AVX-512 looks the
  intersection up among the sums of their subsets.
- "table" gathers costs from a `Table`.

Where most pairs of sets share no item, `patches` applies a formula or a table to the others alone.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.formulas import in_units, similarity_function
from gpuseq.backends.cpu.timing import TimeTests, stamps, with_time
from gpuseq.measure import costs
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule, SmallTable
from gpuseq.measure.sources import Formula, Table, ranks
from gpuseq.measure.timing import Timeline
from gpuseq.simd.compiling import inlined
from gpuseq.simd.lookups import gather
from gpuseq.simd.shuffles import (
    CAN_SHUFFLE,
    QUICK_ENTRIES,
    SHUFFLE_ENTRIES,
    in_index_order,
    shuffle,
    shuffle_layout,
    zero_where_zero,
)
from gpuseq.simd.vectors import AVX512, bitcast, convert, load, splat

BY_HITS, BY_COUNTS = "by hits", "by counts"
SUBSET_ITEMS = 5
"""So many items have as many subsets as a shuffle has entries."""
_HOLDS = -(np.arange(SHUFFLE_ENTRIES) >> np.arange(SUBSET_ITEMS)[:, None] & 1).astype(np.int32).ravel()
"""For each item and each subset, -1 if the subset holds the item, or else 0."""
_MAX_SHUFFLE_TABLES = 1024
_LARGEST = {kind: np.iinfo(kind).max for kind in (np.uint8, np.uint16, np.int32, np.int64)}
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
    shares_zero: bool = False  # whether the table is `SmallTable.sharing_zero`

    @property
    def lanes(self) -> int:
        return 32 if self.state == np.uint16 else 16

    @property
    def strip_cells(self) -> int:
        """Fewer where the first-level cache must hold whole gains or wide counts."""
        return 2048 if self.patched or self.counter.itemsize > 2 else 4096

    @property
    def by_subsets(self) -> bool:
        """Whether a count has a bit for each streamed item, and so picks the sum of their weights."""
        return self.weighted and self.counter == np.uint8

    def in_counting_order(self, by_cell: NDArray) -> NDArray:
        """A shuffle takes its counts in an order of its own."""
        return in_index_order(by_cell, self.state) if self.source == "shuffle" else by_cell


class Side(NamedTuple):
    """For each set of one side, the key under which a source finds its costs, its credit and its time."""

    keys: NDArray
    credits: NDArray
    ticks: NDArray
    ranks: NDArray
    # Only the side that streams past may have these.
    reaches: NDArray[np.int32] | None = None  # by rank
    weights: NDArray[np.int32] | None = None  # those of each set's items, if it is counted by subsets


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

    def counting_in_bytes(self) -> "Source":
        return self._replace(variant=self.variant._replace(counter=np.dtype(np.uint8)))


def choose(rows: Block, columns: Block, rule: GainRule) -> Source:
    """The fastest source for sweeping `columns` past a panel of `rows`."""
    few = rows.largest_size < SHUFFLE_ENTRIES and len(columns.distinct_sizes) <= _MAX_SHUFFLE_TABLES
    plain = rows.weights is None and len(rows.codes) and rule.largest < 2**31
    if CAN_SHUFFLE and few and plain and (np.maximum(rows.distinct_sizes, 1) + 1).sum() <= SHUFFLE_ENTRIES:
        return _by_shuffle(rows, columns, rule)
    source = computed(rows, columns, rule, np.dtype(np.int32 if rule.largest < 2**31 else np.int64))
    variant = source.variant
    has_weights = variant.formula and variant.weighted and variant.counter == np.int32
    if AVX512 and has_weights and columns.most_codes <= SUBSET_ITEMS:
        return source.counting_in_bytes()
    return source


def _by_shuffle(rows: Block, columns: Block, rule: GainRule) -> Source:
    small = SmallTable.of(rule, rows.distinct_sizes, columns.distinct_sizes)
    short = min(rows.longest, columns.longest) <= 1 << 16
    if (timing := rule.timing) is not None:
        small = small.divisible_into(timing.tick_factor(rows), timing.tick_factor(columns))
        has_few_times = max(len(Timeline.of(side).times) for side in (rows, columns)) < 1 << 16
        short &= has_few_times and (not timing.cost or rule.largest // small.factor < 1 << 15)
    shares_zero = False
    if small.gains.shape[1] > QUICK_ENTRIES > small.gains.shape[1] - len(rows.distinct_sizes):
        shorter = small.sharing_zero()
        small, shares_zero = shorter or small, shorter is not None
    table = shuffle_layout(
        small.gains.astype(np.uint16 if short and small.gains.max() < 1 << 16 else np.int32)
    )
    time = TimeTests.of(timing, rows, columns, 8 * table.itemsize, small.factor)
    variant = Variant(
        "shuffle", np.dtype(np.uint8), table.dtype, entries=table.shape[1], time=time, shares_zero=shares_zero
    )
    return Source(rule, variant, table, small)


def computed(rows: Block, columns: Block, rule: GainRule, state: np.dtype) -> Source:
    """The source for sets of any size. Rare cases share the widest kernel, so that few are compiled."""
    source, weighted = rule.source, rows.weights is not None
    if isinstance(source, Table):
        state = np.promote_types(state, source.values.dtype)
    most_common = min(rows.largest_size, columns.largest_size) if len(rows.codes) else 0
    counters = (np.int32, np.int64) if weighted or state == np.int64 else (np.uint8, np.uint16, np.int32)
    counter = next(np.dtype(kind) for kind in counters if most_common <= _LARGEST[kind])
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
    side = Side(rule.source.keys_b(block.sizes), credits.astype(variant.state), *_stamps(block, source))
    if not variant.by_subsets:
        return side
    assert block.weights is not None
    weights = np.zeros((len(block.sizes), SUBSET_ITEMS), np.int32)
    weights[np.arange(SUBSET_ITEMS) < np.diff(block.set_offsets)[:, None]] = block.weights[block.codes]
    return side._replace(weights=weights.ravel())


def _stamps(block: Block, source: Source) -> tuple[NDArray, NDArray]:
    return stamps(block, source.rule.timing, source.variant.time, source.variant.state, source.factor)


@cache
def gain_functions(variant: Variant) -> tuple[Any, Any, Any]:
    """Three functions for kernels. A gain takes two of them, so that a slow one can be started early.

    - `column_of(side, table, s)` prepares a streamed set, as a tuple.
    - `start(counts, side, cell, table, column)` looks the counts up, or divides them.
    - `gain(started, side, cell, column)` does the rest.
    """
    if any(variant.time):
        column_of, start, gain = gain_functions(variant._replace(time=TimeTests()))
        timed_column, timed_gain = with_time(column_of, gain, variant)
        return timed_column, start, timed_gain
    if variant.patched:
        return _no_column, _as_counted, _as_started
    return (_shuffled if variant.source == "shuffle" else _computed)(variant)


@inlined
def _no_column(side: Side, table: Any, s: int) -> Any:
    return (s,)


@inlined
def _as_counted(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
    return counts


@inlined
def _as_started(started: Any, side: Side, cell: int, column: Any) -> Any:
    return started


def _shuffled(variant: Variant) -> tuple[Any, Any, Any]:
    lanes, entries, shares_zero = variant.lanes, variant.entries, variant.shares_zero

    @inlined(variant=variant)
    def table_of(side: Side, table: Any, s: int) -> Any:
        return (load(table, side.keys[np.uint64(s)], entries),)

    @inlined(variant=variant)
    def shuffled(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        if shares_zero:
            return shuffle(column[0], zero_where_zero(counts + load(side.keys, cell, lanes), counts))
        return shuffle(column[0], counts)

    return table_of, shuffled, _as_started


def _computed(variant: Variant) -> tuple[Any, Any, Any]:
    lanes, state, row_credits = variant.lanes, variant.state.type, variant.row_credits
    is_table, helper = variant.source == "table", inlined(variant=variant)
    similarity = similarity_function(variant.formula, variant.flipped)

    @helper
    def column_of(side: Side, table: Any, s: int) -> Any:
        return side.keys[np.uint64(s)], splat(side.credits[np.uint64(s)], state, lanes)

    @helper
    def gathered(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        places = convert(counts, np.int32) * table.shape[1] + load(side.keys, cell, lanes)
        return gather(table, column[0], places)

    @helper
    def evaluated(counts: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        p, q = load(side.keys, cell, lanes), splat(column[0], np.float32, lanes)
        return similarity(convert(counts, np.float32), p, q)

    @helper
    def credited(started: Any, side: Side, cell: int, column: Any) -> Any:
        credit = column[1] + load(side.credits, cell, lanes) if row_credits else column[1]
        return credit - convert(started, state) if is_table else credit + convert(in_units(started), state)

    @helper
    def with_subsets(side: Any, table: Any, s: int) -> Any:
        sums = splat(0, np.int32, SHUFFLE_ENTRIES)
        for item in range(SUBSET_ITEMS):
            weight = side.weights[np.uint64(SUBSET_ITEMS * s + item)]
            sums += load(_HOLDS, item * SHUFFLE_ENTRIES, SHUFFLE_ENTRIES) & weight
        return (*column_of(side, table, s), bitcast(convert(sums, np.float32), np.int32))

    @helper
    def of_subset(subsets: Any, side: Side, cell: int, table: Any, column: Any) -> Any:
        p, q = load(side.keys, cell, lanes), splat(column[0], np.float32, lanes)
        return similarity(bitcast(shuffle(column[2], subsets), np.float32), p, q)

    if variant.by_subsets:
        return with_subsets, of_subset, credited
    return column_of, gathered if is_table else evaluated, credited
