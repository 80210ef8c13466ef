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
from gpuseq.measure.gains import GainRule, SmallTable
from gpuseq.measure.sources import Formula, Table
from gpuseq.sequences import ragged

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
    rows, columns, swapped = sides
    rule = rule.swapped if swapped else rule
    if (
        rows.weights is None
        and len(rows.codes)
        and max(rows.largest_size, columns.largest_size) <= PADDED_ITEMS
    ):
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
        small = SmallTable.of(rule, rows.distinct_sizes, columns.distinct_sizes, aligned=True)
        self.table = small.gains[np.searchsorted(small.sizes_b, np.arange(columns.largest_size + 1))]
        self.scale, self.starts = small.factor, small.starts

    def variant(self, tile_bytes: int, shared_limit: int, pauses: bool = False) -> tuple[Kernel, int]:
        table_bytes = self.table.size * WARP * 4
        staged = table_bytes + tile_bytes <= shared_limit
        return self.kernel(self.sides.columns.most_codes, staged, pauses), table_bytes + staged * tile_bytes

    @classmethod
    def kernel(cls, items: int, staged: bool, pauses: bool = False) -> Kernel:
        # Bitmasks are added two at a time to the first, so an even count is hardly cheaper than the next.
        macros = {"MOST_ITEMS": max(items | 1, 3), "STAGED": int(staged)}
        return _gains_kernel(cls.threads, 2, pauses, SCORE="unsigned", **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        def sets(block: Block) -> Any:
            return gpu.kept(block, "padded sets", lambda: padded_sets(gpu, block))

        table = gpu.xp.asarray(self.table.astype(self.score))
        return (
            sets(self.sides.rows),
            sets(self.sides.columns),
            None,
            None,
            table,
            table.shape[1],
            table.size,
            np.int64(int.from_bytes(self.starts.tobytes(), "little")),
        )


class AnySets(Source):
    threads = 128

    def __init__(self, sides: Sides, rule: GainRule) -> None:
        self.sides, self.rule = sides, rule
        self.table = rule.source if isinstance(rule.source, Table) else None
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
        source = self.rule.source
        formula, backward = (source.name, source.flipped) if isinstance(source, Formula) else (None, False)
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
            name, rule = (is_a, self.score), weakref.ref(self.rule)
            return gpu.kept(block, name, lambda: gpu.xp.asarray(self._sets(block, is_a)), rule)

        rows, columns, _ = self.sides
        packets = gpu.kept(columns, "packets", lambda: gpu.xp.asarray(self._packets(columns)))
        weights = None if rows.weights is None else gpu.upload(rows, "weights", self.score)
        table, width = None, 0
        if self.table:
            values, width = self.table.values, self.table.values.shape[1]
            # A cost above the largest gain is as good as any other, and this one cannot make a score wrap.
            most = np.int64(np.iinfo(self.score).max // 2)
            table = gpu.xp.asarray(np.minimum(values, most).astype(self.score))
        return sets(rows, True), sets(columns, False), packets, weights, table, width, 0, np.int64(0)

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
        source = self.rule.source
        keys = (source.keys_a if is_a else source.keys_b)(block.sizes)
        if isinstance(source, Formula):
            keys = (np.sqrt(keys) if source.name in ROOTED_COSTS else keys).view(np.int32)
        offsets = self._packet_offsets(block)
        return np.stack([credits, keys, offsets[:-1], offsets[1:]], axis=1, dtype=self.score)
