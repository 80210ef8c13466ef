"""Have the device build the bitmasks of some strips, and the forms of the sets that stream past them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.cuda.layout import WARP, field
from gpuseq.backends.cuda.runtime import kernel
from gpuseq.backends.protocol import Array
from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged
from gpuseq.simd.compiling import compiled

PACKET_ITEMS = 8
LINE_BYTES = 4 * WARP

_THREADS = 256
_ITEMS_PER_THREAD = 1 << 10


class Strips(NamedTuple):
    """Strips on the device, as the first arguments of the kernel `gains`; and the size of the largest."""

    lanes: Array
    slots: Array | None
    vocabulary: int
    mask_starts: Array
    masks: Array
    largest_bytes: int


def build_strips(gpu: Gpu, block: Block, host_lanes: NDArray[np.int32], direct: bool) -> Strips:
    """If `direct`, every item of the vocabulary has a line in each strip, and there are no slots."""
    xp, count = gpu.xp, len(host_lanes)
    vocabulary = block.vocabulary + 1  # The last code fills up sets, and no strip holds it.
    lanes, grid = xp.asarray(host_lanes), (count, block.most_codes // _ITEMS_PER_THREAD + 1)
    slots = None if direct else xp.zeros((count, vocabulary), np.int32)
    items, lines = (lanes, *_members(gpu, block), slots, vocabulary), np.full(count, vocabulary)
    if not direct:
        # The device counts the same, but the host would have to wait for its answer.
        starts = block.set_offsets[field(host_lanes, "first_set")]
        stops = block.set_offsets[field(host_lanes, "first_set") + field(host_lanes, "rows")]
        codes = block.codes.view(np.uint32)
        codes.flags.writeable = False  # Numba would compile again for a writable array.
        _count_lines(codes, starts, stops, np.full(vocabulary, -1, np.int32), lines)
        kernel("prepare.cu", "number_items")(grid, _THREADS, *items, xp.zeros(count, np.int32))
    mask_starts = xp.asarray(ragged.offsets_of(lines * WARP))
    masks = xp.zeros(int(lines.sum()) * WARP, np.uint32)
    kernel("prepare.cu", "fill_masks")(grid, _THREADS, *items, mask_starts, masks)
    return Strips(lanes, slots, vocabulary, mask_starts, masks, int(lines.max()) * LINE_BYTES)


@compiled(_nrt=False)
def _count_lines(codes: Any, starts: Any, stops: Any, last_strips: Any, lines: Any) -> None:
    """A line for each distinct code among a strip's runs of `codes`, and the empty line."""
    for strip in range(len(lines)):
        count = 1
        for lane in range(WARP):
            for code in codes[starts[strip, lane] : stops[strip, lane]]:
                count += last_strips[code] != strip
                last_strips[code] = strip
        lines[strip] = count


def padded_sets(gpu: Gpu, block: Block) -> Array:
    """Every set as a `Set` of small_sets.cuh."""

    def build() -> Array:
        count = len(block.sizes)
        padded = gpu.xp.empty((count, PACKET_ITEMS), np.int32)
        arguments = (*_members(gpu, block), gpu.xp.asarray(block.sizes), count, block.vocabulary, padded)
        kernel("prepare.cu", "pad_sets")((-(-padded.size // _THREADS),), _THREADS, *arguments)
        return padded

    return gpu.kept(block, "padded sets", build)


def packet_offsets(block: Block) -> NDArray[np.int64]:
    """Even a set with no codes has a packet, which spares the kernel a test for each column."""
    return ragged.offsets_of(np.maximum(-(-np.diff(block.set_offsets) // PACKET_ITEMS), 1))


def packets(gpu: Gpu, block: Block) -> Array:
    """Every set's codes as `Packet`s of packets.cuh."""

    def build() -> Array:
        offsets, count = packet_offsets(block), len(block.sizes)
        filled = gpu.xp.full((int(offsets[-1]), PACKET_ITEMS), block.vocabulary, np.int32)
        arguments = (*_members(gpu, block), gpu.xp.asarray(offsets), count, filled)
        kernel("prepare.cu", "fill_packets")((-(-count * PACKET_ITEMS // _THREADS),), _THREADS, *arguments)
        return filled

    return gpu.kept(block, "packets", build)


def _members(gpu: Gpu, block: Block) -> tuple[Array, Array]:
    return gpu.upload(block, "set_offsets", np.int64), gpu.upload(block, "codes", np.int32)
