"""Queue the launches that stream one part's sequences past the strips of another."""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.gpu import Budget, Gpu
from gpuseq.backends.cuda.layout import HEIGHTS, WARP, Layout, field, lay_out, ranked
from gpuseq.backends.cuda.parts import Part
from gpuseq.backends.cuda.sources import choose_source
from gpuseq.backends.cuda.strips import LINE_BYTES, PACKET_ITEMS, Strips, build_strips
from gpuseq.backends.cuda.timing import timing_arguments
from gpuseq.backends.protocol import Array
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.support.thresholds import thresholds

# Columns for one warp. In a long run, loading the strip and draining the wavefront hardly count.
_LONG_RUN, _SHORT_RUN = 1 << 10, 1 << 8
_WARPS_PER_MULTIPROCESSOR = 20
_SETS_TO_FILL_LANES = 1 << 13
_PACKETS_PER_COLUMN = 2
"""What a column costs beside its items, in packets of items."""

NO_SCREEN = (None, None, 0, 0, None, None, 0, 0, None, None, None, None, 0)
"""The SCREEN_PARAMETERS of a launch that stores its scores."""


class Shape(IntEnum):
    """As in gains.cu."""

    RECTANGLE, TRIANGLE, PAIRED = range(3)


class Streamed(NamedTuple):
    """The sequences to stream, by rank: as the `Streamed` of gains.cu on the device, and their lengths."""

    fields: Array
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, gpu: Gpu, part: Part, order: NDArray) -> "Streamed":
        fields = part.block.sequence_offsets[order], part.block.lengths[order], part.sequences[order]
        return cls(gpu.xp.asarray(np.stack(fields, axis=1, dtype=np.int32)), fields[1])

    def longest_worklist(self, warps: int) -> int:
        """The most columns that one of so many warps gets, when the sequences are dealt out in turn."""
        whole = len(self.lengths) // warps * warps
        totals = self.lengths[:whole].reshape(-1, warps).sum(axis=0)
        totals[: len(self.lengths) - whole] += self.lengths[whole:]
        return int(totals.max())


def a_takes_lanes(a: Block, b: Block) -> bool:
    """Strips cost more to prepare than a stream, and the engine keeps to one `b` for many tiles in a row.

    So `b` lies in the lanes, unless it would leave most of them idle and `a` would not.
    """
    return len(b.sizes) < _SETS_TO_FILL_LANES and len(a.sizes) > 2 * len(b.sizes)


def layout_of(part: Part) -> Layout:
    block = part.block
    return block.prepared.get_bulky("layout", lambda: lay_out(block, np.arange(len(block)), part.sequences))


def order_of(block: Block) -> NDArray[np.int64]:
    """The sequences that are not empty, by rank."""
    return block.prepared.get("ranked", lambda: ranked(block.lengths)[0])


class Sweep:
    """`rows` lie in the lanes, as side a of the rule, and `columns` stream past. Both must hold some set.

    `pairs` lists the sequences of each side that meet, if not all do.
    """

    def __init__(
        self, gpu: Gpu, budget: Budget, rows: Part, columns: Part, rule: GainRule,
        shape: Shape = Shape.RECTANGLE, pairs: tuple[NDArray, NDArray] | None = None,
    ) -> None:  # fmt: skip
        self._gpu, self._budget, self._rows, self._shape = gpu, budget, rows.block, shape
        self.source = choose_source(rows.block, columns.block, rule)
        if pairs is None:
            self.layout = layout_of(rows)
            build = partial(Streamed.of, gpu, columns, order_of(columns.block))
            self._streamed = gpu.kept(columns.block, "streamed", build)
        else:
            self.layout = lay_out(rows.block, pairs[0], pairs[0])
            self._streamed = Streamed.of(gpu, columns, pairs[1][self.layout.order])

    def store(self, threads: Threads) -> Array:
        """The scores, by the rank of the streamed sequence and the place of the other; one row if PAIRED."""
        paired = self._shape is Shape.PAIRED
        shape = 1 if paired else len(self._streamed.lengths), self.layout.pitch
        scores = self._gpu.xp.empty(shape, self.source.score)
        self._launch_all((scores, 0 if paired else self.layout.pitch), NO_SCREEN, threads)
        return scores

    def screen(self, screen: tuple, threads: Threads) -> None:
        """Test each score as it is found, by these SCREEN_PARAMETERS."""
        self._launch_all((None, 0), screen, threads)

    def _launch_all(self, scores: tuple, screen: tuple, threads: Threads) -> None:
        gpu, source, layout = self._gpu, self.source, self.layout
        columns, crossed = len(source.columns.sizes), int((layout.depths > 1).sum())
        lines = (self._rows.vocabulary + 1) * (LINE_BYTES if source.direct else 4)
        most_bands = self._budget.strips(lines + bool(crossed) * 2 * columns * source.score.itemsize)
        borders = [gpu.xp.empty((min(most_bands, crossed), columns), source.score) for _ in range(2)]
        times = timing_arguments(gpu, source.rule.timing, self._rows, source.columns, source.score)
        supplies = (*source.arguments(gpu), *times, *scores, np.int64(source.scale), *screen)
        for chosen in layout.turns(most_bands):
            build = partial(self._build, chosen)
            name = "strips", source.direct, int(chosen[0]), len(chosen)
            strips = (
                build()
                if self._shape is Shape.PAIRED
                else gpu.kept(self._rows, name, build, chosen.tobytes())
            )
            heights = field(layout.lanes[chosen, 0], "height")
            for run in self._runs(len(chosen)):
                self._launch(strips, run, int(heights[run].sum()), (*borders, columns), supplies, threads)
            borders.reverse()

    def _build(self, chosen: NDArray) -> Strips:
        return build_strips(self._gpu, self._rows, self.layout.lanes_of(chosen), self.source.direct)

    def _runs(self, strips: int) -> Iterator[slice]:
        """The strips of each launch. A display's watchdog would end a launch that took two seconds."""
        lengths = self._streamed.lengths
        columns = int(lengths.max() if self._shape is Shape.PAIRED else lengths.sum())
        most = max(1, int(self._gpu.launch_cells / (WARP * HEIGHTS[0] * columns * self.source.slowness)))
        count = -(-strips // most)
        return (slice(strips * k // count, strips * (k + 1) // count) for k in range(count))

    def _launch(
        self, strips: Strips, run: slice, rows: int, borders: tuple, supplies: tuple, threads: Threads
    ) -> None:
        """Stream everything past a run of strips, whose heights sum to `rows`."""
        gpu, source, streamed, paired = self._gpu, self.source, self._streamed, self._shape is Shape.PAIRED
        count, columns, strip_count = len(streamed.lengths), len(source.columns.sizes), run.stop - run.start
        # One warp's worklist may be too long for a launch even so. It then pauses, and goes on in the next.
        packets = -(-source.columns.most_codes // PACKET_ITEMS) + _PACKETS_PER_COLUMN
        stretch = max(thresholds().gpu_launch_packets // packets, thresholds().gpu_fewest_columns)
        for pauses in False, True:
            kernel, most_threads, shared_bytes = source.variant(gpu, strips.largest_bytes, pauses)
            warps = 1 if paired else min(most_threads // WARP, count)
            blocks = (
                1 if paired else _blocks_per_strip(strip_count, count, columns, warps, gpu.multiprocessors)
            )
            longest = streamed.longest_worklist(count if paired else blocks * warps)
            if longest <= stretch:
                break
        grid: Any = blocks, strip_count
        saved = gpu.xp.empty((*grid, warps * WARP, HEIGHTS[0] + 1), source.score) if pauses else None
        # With too few warps to fill the GPU, a launch still takes as long as its longest worklist.
        lanes = max(rows * blocks * warps, rows / strip_count * gpu.multiprocessors * 8) * WARP
        for done in range(0, longest, stretch):
            threads.raise_if_cancelled()
            stream = (streamed.fields, count, self._shape, *borders, done, stretch, saved)
            kernel(
                grid,
                warps * WARP,
                strips.lanes[run],
                *strips[1:-1],
                *stream,
                *supplies,
                shared_bytes=shared_bytes,
            )
            gpu.count_launch(lanes * min(stretch, longest - done) * source.slowness)


def _blocks_per_strip(strips: int, sequences: int, columns: int, warps: int, multiprocessors: int) -> int:
    """Few enough for long runs, unless that leaves the GPU short of work."""
    fewest, most = (columns // (warps * run) for run in (_LONG_RUN, _SHORT_RUN))
    busy = _WARPS_PER_MULTIPROCESSOR * multiprocessors // (strips * warps)
    return max(min(max(fewest, busy), most, -(-sequences // warps)), 1)
