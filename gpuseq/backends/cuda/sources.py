"""Choose how the kernel gets `w`, and prepare what that way needs: the host side of `Source` in kernels/.

`rows` is the block that lies in strips, and is side a of the rule. `columns` streams past it.
"""

import weakref
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gpuseq.backends.cuda.formulas import ROOTED_COSTS, cost_expression
from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.cuda.layout import WARP
from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.backends.cuda.strips import LINE_BYTES, packet_offsets, packets, padded_sets
from gpuseq.backends.cuda.timing import timing_macros, timing_shared_bytes
from gpuseq.backends.protocol import Array
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule, SmallTable
from gpuseq.measure.sources import Formula, Table, ranks
from gpuseq.support.thresholds import thresholds

C_TYPES = {np.dtype(np.uint32): "unsigned", np.dtype(np.int32): "int", np.dtype(np.int64): "long long"}

_SMALL_DIVISORS = 1 << 17
"""As in packets.cuh. Larger unweighted sets take the 64-bit kernel, which divides in full."""
_RESERVED_BYTES = 1 << 10
"""The shared memory that the driver keeps for each thread block."""


class Variant(NamedTuple):
    """A kernel, and the threads and dynamic shared memory of each of its thread blocks."""

    kernel: Kernel
    threads: int
    shared_bytes: int


class Source(ABC):
    score: np.dtype = np.dtype(np.uint32)
    scale = 1
    """A score counts this many units."""
    slowness: float
    """About the time of a cell, where that of the quickest kernel is 1."""

    def __init__(self, rows: Block, columns: Block, rule: GainRule) -> None:
        self.rows, self.columns, self.rule = rows, columns, rule
        self.direct = rows.vocabulary <= thresholds().gpu_direct_vocabulary
        self.most_matches = int(min(rows.lengths.max(), columns.lengths.max()))
        """No alignment has more gains in its sum."""

    @abstractmethod
    def variant(self, gpu: Gpu, mask_bytes: int, pauses: bool) -> Variant:
        """The kernel for strips whose bitmasks take up to so many bytes."""

    @abstractmethod
    def arguments(self, gpu: Gpu) -> tuple:
        """The kernel's SOURCE_PARAMETERS."""

    @property
    def timing_macros(self) -> dict[str, int]:
        return timing_macros(self.rule.timing, self.rows, self.columns, self.score)

    def _variant(
        self, gpu: Gpu, threads: int, blocks: int, shared_bytes: int, pauses: bool, **macros: object
    ) -> Variant:
        """So many `threads` fill a multiprocessor's registers. They go in `blocks` thread blocks.

        A T4 or an RTX card has less shared memory than an H100. Where that holds fewer thread blocks, they
        are larger, and the multiprocessor keeps all its warps.
        """
        if pauses or self.rule.timing:  # Either takes registers, which leaves room for fewer threads.
            threads, blocks = threads // blocks * (blocks - 1), blocks - 1
        needed = shared_bytes + _RESERVED_BYTES + timing_shared_bytes(self.timing_macros, self.score)
        fitting, macros = max(1, gpu.shared_per_multiprocessor // needed), macros | self.timing_macros
        gains = kernel(
            "gains.cu", "gains", THREADS=threads, PAUSES=int(pauses), SCORE=C_TYPES[self.score], **macros
        )
        return Variant(gains, threads // WARP // min(blocks, fitting) * WARP, shared_bytes)


def choose_source(rows: Block, columns: Block, rule: GainRule) -> Source:
    """The quickest that suits these sets."""
    largest = max(rows.largest_size, columns.largest_size)
    # In 32 bits, a difference in ticks has room for a sign.
    if rows.weights is None and len(rows.codes) and (rule.timing is None or rule.largest < 2**31):
        if largest <= SmallSets.LARGEST:
            small = SmallSets(rows, columns, rule)
            if int(small.table.max()) * small.most_matches < 2**32:
                return small
        if largest <= MediumSets.LARGEST and MediumSets.suits(rule):
            medium = MediumSets(rows, columns, rule)
            if rule.largest * max(medium.most_matches, 2) < 2**32:
                return medium
    return AnySets(rows, columns, rule)


class SmallSets(Source):
    LARGEST = 7
    slowness = 1

    def __init__(self, rows: Block, columns: Block, rule: GainRule) -> None:
        super().__init__(rows, columns, rule)
        small = SmallTable.of(rule, rows.distinct_sizes, columns.distinct_sizes, aligned=True)
        if rule.timing is not None and rule.timing.cost:
            small = small.divisible_into(1)
        self.table = small.gains[ranks(np.arange(columns.largest_size + 1), small.sizes_b)]
        self.scale, self._starts = small.factor, np.int64(int.from_bytes(small.starts.tobytes(), "little"))
        self.direct = False  # A strip's own items are few enough to fit in shared memory.

    def variant(self, gpu: Gpu, mask_bytes: int, pauses: bool) -> Variant:
        table_bytes = self.table.size * LINE_BYTES
        room = gpu.shared_per_block - timing_shared_bytes(self.timing_macros, self.score)
        staged = table_bytes + mask_bytes <= room
        # Bitmasks are added two at a time to the first, so an even count is hardly cheaper than the next.
        macros = {"SMALL_SETS": 1, "MOST_ITEMS": max(self.columns.most_codes | 1, 3), "STAGED": int(staged)}
        return self._variant(gpu, 640, 2, table_bytes + staged * mask_bytes, pauses, **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        table = gpu.xp.asarray(self.table.astype(self.score))
        sets = padded_sets(gpu, self.rows), padded_sets(gpu, self.columns)
        return *sets, table, table.shape[1], table.size, self._starts


class MediumSets(Source):
    LARGEST = 255
    TABLED = 16
    """As in medium_sets.cuh."""

    _SIZES_SEEN = (("jaccard", (1, 1)), ("dice", (1, 1)), ("containment", (1, 0)))
    """The formulas that see the sizes only as `x * p + y * q`, each with its (x, y)."""

    @classmethod
    def suits(cls, rule: GainRule) -> bool:
        tabled = isinstance(rule.source, Formula) and rule.source.name in dict(cls._SIZES_SEEN)
        return tabled and rule.constant_credit is not None

    def __init__(self, rows: Block, columns: Block, rule: GainRule) -> None:
        super().__init__(rows, columns, rule)
        assert isinstance(rule.source, Formula)
        self._formula, self.slowness = rule.source, 1.5 + _items_per_set(columns) / 32
        self._steps = dict(self._SIZES_SEEN)[rule.source.name][:: -1 if rule.source.flipped else 1]
        largest = np.dot(self._steps, [max(side.largest_size, 1) for side in (rows, columns)])
        # With an odd width, the same sizes under different intersections fall in different banks.
        self._width = int(largest) + 1 | 1

    def variant(self, gpu: Gpu, mask_bytes: int, pauses: bool) -> Variant:
        macros = {"MEDIUM_SETS": 1, "SMALL_DIVISORS": 1, "COST": cost_expression(self._formula)}
        table_bytes = (self.TABLED + 1) * self._width * self.score.itemsize
        return self._variant(gpu, 512, 2, table_bytes, pauses, DIRECT=int(self.direct), **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        def sets(block: Block) -> Array:
            def build() -> Array:
                offsets, sizes = packet_offsets(block), np.maximum(block.sizes, 1)
                return gpu.xp.asarray(np.stack([sizes, offsets[:-1], offsets[1:], sizes], 1, dtype=np.int32))

            return gpu.kept(block, "medium sets", build)

        table = gpu.kept(self.rule, ("medium table", self._width), lambda: gpu.xp.asarray(self._table()))
        supplies = sets(self.rows), sets(self.columns), packets(gpu, self.columns), table
        return *supplies, self._width, *self._steps, self.rule.largest

    def _table(self) -> np.ndarray:
        """Any two sizes with the right sum serve. Entries that no sets can reach get a harmless value."""
        common, total = np.arange(self.TABLED)[:, None], np.arange(self._width)
        p = total // 2 if all(self._steps) else total
        q = total - p if all(self._steps) else total
        gains = np.zeros((self.TABLED + 1, self._width), self.score)
        gains[:-1] = np.maximum(self.rule.gains(np.minimum(common, np.maximum(p, 1)), p, q), 0)
        return gains


class AnySets(Source):
    def __init__(self, rows: Block, columns: Block, rule: GainRule) -> None:
        super().__init__(rows, columns, rule)
        self._weighted = rows.weights is not None
        largest = max(
            rule.largest * max(self.most_matches, 2),
            min(rows.largest_size, columns.largest_size),
            len(columns.codes),
            rule.source.values.size if isinstance(rule.source, Table) else 0,
        )
        divisible = self._weighted or rows.largest_size + columns.largest_size < _SMALL_DIVISORS
        self.score = np.dtype(np.int32 if largest < 2**31 and divisible else np.int64)
        self.slowness = (
            (3 + _items_per_set(columns) / (4 if self._weighted else 32)) * self.score.itemsize / 4
        )

    def variant(self, gpu: Gpu, mask_bytes: int, pauses: bool) -> Variant:
        source, wide = self.rule.source, self.score == np.int64
        macros: dict[str, object] = {"WEIGHTED": int(self._weighted), "DIRECT": int(self.direct)}
        whole_divisors = isinstance(source, Formula) and source.name not in ROOTED_COSTS
        macros["SMALL_DIVISORS"] = int(whole_divisors and not (self._weighted or wide))
        if isinstance(source, Formula):
            macros["COST"] = cost_expression(source)
        # The most thread blocks that leave each thread enough registers.
        blocks = 2 if wide else 4 if "COST" in macros and self.direct and not self._weighted else 3
        return self._variant(gpu, 128 * blocks, blocks, 0, pauses, **macros)

    def arguments(self, gpu: Gpu) -> tuple:
        def sets(block: Block, is_a: bool) -> Array:
            # The reference is weak, or the block would keep the rule's table alive.
            rule = weakref.ref(self.rule)
            return gpu.kept(block, (is_a, self.score), lambda: gpu.xp.asarray(self._sets(block, is_a)), rule)

        weights = gpu.upload(self.rows, "weights", self.score) if self._weighted else None
        table, width = None, 0
        if isinstance(source := self.rule.source, Table):
            # A cost above the largest gain is as good as any other, and this one cannot make a score wrap.
            most, width = np.int64(np.iinfo(self.score).max // 2), source.values.shape[1]
            table = gpu.kept(
                self.rule, self.score, lambda: gpu.xp.asarray(np.minimum(source.values, most), self.score)
            )
        return (
            sets(self.rows, True),
            sets(self.columns, False),
            packets(gpu, self.columns),
            weights,
            table,
            width,
        )

    def _sets(self, block: Block, is_a: bool) -> np.ndarray:
        """Every set as a `Set` of any_sets.cuh."""
        source, offsets = self.rule.source, packet_offsets(block)
        credits = (self.rule.credit_a if is_a else self.rule.credit_b)(block.sizes)
        keys = (source.keys_a if is_a else source.keys_b)(block.sizes)
        if isinstance(source, Formula):
            keys = (np.sqrt(keys) if source.name in ROOTED_COSTS else keys).view(np.int32)
        return np.stack([credits, keys, offsets[:-1], offsets[1:]], axis=1, dtype=self.score)


def _items_per_set(block: Block) -> float:
    return len(block.codes) / len(block.sizes)
