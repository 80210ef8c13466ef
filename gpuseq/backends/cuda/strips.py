"""Have the device build the bitmask tiles of some strips, and the padded sets that stream past them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.cuda.layout import WARP
from gpuseq.backends.cuda.runtime import kernel
from gpuseq.backends.protocol import Array
from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged

PADDED_ITEMS = 7

_THREADS = 256
_ITEMS_PER_THREAD = 1 << 10


class Strips(NamedTuple):
    """The strips of one launch, on the device, as the first arguments of the kernel `gains`."""

    lanes: Array
    slots: Array
    vocabulary: int
    mask_starts: Array
    masks: Array
    largest_tile_bytes: int

    @property
    def nbytes(self) -> int:
        return self.lanes.nbytes + self.slots.nbytes + self.masks.nbytes


def build_strips(gpu: Gpu, block: Block, host_lanes: NDArray[np.int32]) -> Strips:
    xp, count = gpu.xp, len(host_lanes)
    # One code more than the block has, for padding.
    vocabulary = block.vocabulary + 1
    lanes, slots = xp.asarray(host_lanes), xp.zeros((count, vocabulary), np.int32)
    items = (lanes, *_members(gpu, block), slots, vocabulary)
    grid = count, block.most_codes // _ITEMS_PER_THREAD + 1

    slot_counts = xp.zeros(count, np.int32)
    kernel("prepare.cu", "number_items")(grid, _THREADS, *items, slot_counts)
    words = (slot_counts.get().astype(np.int64) + 1) * WARP
    mask_starts, masks = xp.asarray(ragged.offsets_of(words)), xp.zeros(int(words.sum()), np.uint32)
    kernel("prepare.cu", "fill_masks")(grid, _THREADS, *items, mask_starts, masks)
    xp.cuda.get_current_stream().synchronize()
    return Strips(lanes, slots, vocabulary, mask_starts, masks, 4 * int(words.max()))


def padded_sets(gpu: Gpu, block: Block) -> Array:
    """Every set as a `Set` of small_sets.cuh."""
    count, members = len(block.sizes), _members(gpu, block)
    padded = gpu.xp.empty((count, PADDED_ITEMS + 1), np.int32)
    arguments = (*members, gpu.xp.asarray(block.sizes), count, block.vocabulary, padded)
    kernel("prepare.cu", "pad_sets")((-(-padded.size // _THREADS),), _THREADS, *arguments)
    gpu.xp.cuda.get_current_stream().synchronize()
    return padded


def _members(gpu: Gpu, block: Block) -> tuple[Array, Array]:
    return gpu.upload(block, "set_offsets", np.int64), gpu.upload(block, "codes", np.int32)
