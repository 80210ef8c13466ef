"""Choose how the kernel gets `w`, and prepare what that way needs: the host side of `Source` in kernels/."""

import weakref
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.formulas import ROOTED_COSTS, cost_expression
from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.cuda.layout import WARP
from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.backends.cuda.strips import PADDED_ITEMS, padded_sets
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import CostTable, GainRule
from gpuseq.sequences import ragged

# Where each size of row starts in a column of the small table: aligned to a power of two above the size.
_FIRST_ENTRIES = np.array([2, 4, 8, 12, 16, 24, 32, 40], "u1")

PACKET_ITEMS = 8
# As in any_sets.cuh. Larger unweighted sets take the 64-bit kernel, which divides in full.
_SMALL_DIVISORS = 1 << 17


class Sides(NamedTuple):
    """The block that lies in strips, the block streamed past it, and whether those are the rule's b and a."""

    rows: Block
    columns: Block
    swapped: bool

    def in_rule_order(self, row: Any, column: Any) -> tuple[Any, Any]:
        return (column, row) if self.swapped else (row, column)

    @property
    def most_matches(self) -> int:
        """No alignment has more gains in its sum."""
        return int(min(self.rows.lengths.max(), self.columns.lengths.max()))


class Source(ABC):
    score: np.dtype
    threads: int
    scale = 1
    """A score counts this many units."""

    @abstractmethod
    def variant(self, tile_bytes: int, shared_limit: int, pauses: bool = False) -> tuple[Kernel, int]:
        """The kernel for bitmask tiles up to this size, and its bytes of dynamic shared memory."""

    @abstractmethod
    def arguments(self, gpu: Gpu) -> tuple:
        """Those of the kernel from `row_sets` to `table_size`."""


def choose_source(sides: Sides, rule: GainRule) -> Source:
    rows, columns, _ = sides
    if rows.weights is None and max(rows.largest_size, columns.largest_size) <= PADDED_ITEMS:
        small = SmallSets(sides, rule)
        if int(small.table.max()) * sides.most_matches < 2**32:
            return small
    return AnySets(sides, rule)


def _gains_kernel(threads: int, blocks: int, pauses: bool, **macros: object) -> Kernel:
    """Pausing takes registers, so that kernel leaves room for one block fewer."""
    return kernel("gains.cu", "gains", THREADS=threads, BLOCKS=blocks - pauses, PAUSES=int(pauses), **macros)


class SmallSets(Source):
    score = np.dtype(np.uint32)
    threads = 320

    def __init__(self, sides: Sides, rule: GainRule) -> None:
        self.sides = rows, columns, _ = sides
        commons = np.arange(min(rows.most_codes, columns.most_codes) + 1)
        cases = np.stack(np.meshgrid(commons, rows.distinct_sizes, columns.distinct_sizes)).reshape(3, -1)
        common, row, column = cases[:, cases[0] <= np.maximum(cases[1:].min(axis=0), 1)]
        entries = _FIRST_ENTRIES[row] + common
        gains = np.zeros((columns.largest_size + 1, entries.max() + 1), np.int64)
        gains[column, entries] = rule(common, *sides.in_rule_order(row, column))
        # Most costs of small sets share a large factor. Without it, 32 bits hold far longer sequences.
        self.scale = max(int(np.gcd.reduce(gains, axis=None)), 1)
        self.table = gains // self.scale

    def variant(self, tile_bytes: int, shared_limit: int, pauses: bool = False) -> tuple[Kernel, int]:
        table_bytes = self.table.size * WARP * 4
        staged = table_bytes + tile_bytes <= shared_limit
        return self.kernel(self.sides.columns.most_codes, staged, pauses), table_bytes + staged * tile_bytes

    @classmethod
    def kernel(cls, items: int, staged: bool, pauses: bool = False) -> Kernel:
        entries = f"{int.from_bytes(_FIRST_ENTRIES.tobytes(), 'little')}ull"
        # Bitmasks are added two at a time to the first, so an even count is hardly cheaper than the next.
        macros = {"MOST_ITEMS": max(items | 1, 3), "STAGED": int(staged), "FIRST_ENTRIES": entries}
        return _gains_kernel(cls.threads, 2, pauses, SCORE="unsigned", **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        def sets(block: Block) -> Any:
            return gpu.kept(block, "padded sets", lambda: padded_sets(gpu, block))

        table = gpu.xp.asarray(self.table.astype(self.score))
        return sets(self.sides.rows), sets(self.sides.columns), None, None, table, table.shape[1], table.size


class AnySets(Source):
    threads = 128

    def __init__(self, sides: Sides, rule: GainRule) -> None:
        self.sides, self.rule = sides, rule
        self.table = rule.cost if isinstance(rule.cost, CostTable) else None
        rows, columns, _ = sides
        largest = max(
            rule.largest * max(sides.most_matches, 2),
            min(rows.largest_size, columns.largest_size),
            len(columns.codes),
            self.table.values.size if self.table else 0,
        )
        divisible = rows.weights is not None or rows.largest_size + columns.largest_size < _SMALL_DIVISORS
        self.score = np.dtype(np.int32 if largest < 2**31 and divisible else np.int64)

    def variant(self, tile_bytes: int, shared_limit: int, pauses: bool = False) -> tuple[Kernel, int]:
        formula = self.rule.cost if isinstance(self.rule.cost, str) else None
        backward = self.sides.swapped != self.rule.flipped and not self.rule.symmetric_cost
        weighted, wide = self.sides.rows.weights is not None, self.score == np.int64
        return self.kernel(formula, backward, weighted, wide, pauses), 0

    @classmethod
    def kernel(
        cls, formula: str | None, backward: bool, weighted: bool, wide: bool, pauses: bool = False
    ) -> Kernel:
        """`backward` makes the streamed set the formula's first."""
        # The most blocks on a multiprocessor that leave each thread enough registers.
        blocks = 2 if wide else 4 if formula and not weighted else 3
        macros: dict[str, object] = {"SCORE": "long long" if wide else "int"}
        macros["SMALL_DIVISORS"] = int(not (weighted or wide or formula in ROOTED_COSTS))
        if formula:
            sizes = ("column", "row") if backward else ("row", "column")
            macros["COST"] = cost_expression(formula, *sizes)
        return _gains_kernel(cls.threads, blocks, pauses, WEIGHTED=int(weighted), **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        def sets(block: Block, is_a: bool) -> Any:
            # Weakly, or the block would keep the table of every rule that it has met.
            name = weakref.ref(self.rule), is_a, self.score
            return gpu.kept(block, name, lambda: gpu.xp.asarray(self._sets(block, is_a)))

        rows, columns, swapped = self.sides
        packets = gpu.kept(columns, "packets", lambda: gpu.xp.asarray(self._packets(columns)))
        weights = None if rows.weights is None else gpu.upload(rows.weights, self.score)
        table, width = None, 0
        if self.table:
            values, width = self.table.values, self.table.values.shape[1]
            # A cost above the largest gain is as good as any other, and this one cannot make a score wrap.
            most = np.int64(np.iinfo(self.score).max // 2)
            table = gpu.kept(
                values, self.score, lambda: gpu.xp.asarray(np.minimum(values, most).astype(self.score, "C"))
            )
        return sets(rows, not swapped), sets(columns, swapped), packets, weights, table, width, 0

    def _packet_offsets(self, block: Block) -> NDArray[np.int64]:
        return ragged.offsets_of(-(-np.diff(block.set_offsets) // PACKET_ITEMS))

    def _packets(self, block: Block) -> NDArray[np.int32]:
        """Every set's codes as `Packet`s of any_sets.cuh."""
        offsets = self._packet_offsets(block)
        packets = np.full((offsets[-1], PACKET_ITEMS), block.vocabulary, np.int32)
        gaps = (offsets * PACKET_ITEMS - block.set_offsets)[:-1].repeat(np.diff(block.set_offsets))
        packets.ravel()[np.arange(len(block.codes)) + gaps] = block.codes
        return packets

    def _sets(self, block: Block, is_a: bool) -> NDArray:
        """Every set as a `Set` of any_sets.cuh."""
        credits = (self.rule.credit_a if is_a else self.rule.credit_b)(block.sizes)
        keys: NDArray
        if self.table is None:
            sizes = np.maximum(block.sizes, 1).astype(np.float32)
            keys = (np.sqrt(sizes) if self.rule.cost in ROOTED_COSTS else sizes).view(np.int32)
        elif is_a != self.rule.flipped:
            keys = np.searchsorted(self.table.sizes_a, block.sizes)
        else:
            keys = (
                self.table.starts[np.searchsorted(self.table.sizes_b, block.sizes)]
                * self.table.values.shape[1]
            )
        offsets = self._packet_offsets(block)
        return np.stack([credits, keys, offsets[:-1], offsets[1:]], axis=1, dtype=self.score)
