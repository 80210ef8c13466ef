"""What turns a gain into a distance, as the kernels take it: each sequence's terms, and the measure's."""

import weakref
from typing import NamedTuple

import numpy as np

from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.protocol import Array
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import Pass, Terms


class Members(NamedTuple):
    """A block's sequences as the `Member`s of screen.cuh, its distinct lengths, and its largest credit."""

    fields: Array
    lengths: Array
    largest_credit: np.int64


def members(gpu: Gpu, block: Block, step: Pass, is_a: bool) -> Members:
    def build() -> Members:
        credits, occurs = step.totals(block, block)[0 if is_a else 1], np.bincount(block.lengths) > 0
        fields = np.stack([credits, block.lengths, (np.cumsum(occurs) - 1)[block.lengths]], axis=1)
        return Members(gpu.xp.asarray(fields), gpu.xp.asarray(np.flatnonzero(occurs)), credits.max())

    if step.terms.per_pair:  # Then every credit is 0, whatever the rule and the side.
        return gpu.kept(block, "members", build)
    return gpu.kept(block, ("members", is_a), build, weakref.ref(step.rule))


def constants(terms: Terms) -> tuple:
    """The TERMS_PARAMETERS of distance.cuh."""
    return np.int64(terms.per_pair), np.float64(terms.per_deletion), np.float64(terms.per_insertion)
