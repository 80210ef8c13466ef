"""A tile's tensors as the arrays of the kernel in `sets.py`, and its results as tensors."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuseq.sequences import ragged
from gpuseq.simd.transposing import BLOCK
from gpuseq.torch.batches import SetBatch
from gpuseq.torch.soft.cpu import sets
from gpuseq.torch.soft.cpu.groups import planned
from gpuseq.torch.soft.cpu.host import as_array, on_threads, room
from gpuseq.torch.soft.cpu.sweeps import ROW_COUNT, Pairs, lane_count
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS

if TYPE_CHECKING:
    from gpuseq.torch.soft.tile import Side, Terms, Tile


def fused_distances(tile: "Tile", terms: "Terms") -> Tensor:
    return torch.from_numpy(_run(tile, terms, None, False)[0])


def fused_gradients(tile: "Tile", terms: "Terms", upstream: Tensor, by_counts: bool) -> list[Tensor]:
    """The gradients by the counts, if wanted, and by each side's sizes; and each pair's weighted matches."""
    _, (first, *others) = _run(tile, terms, upstream, by_counts)
    counts, p, q = first.count_gradients, first.x.size_gradients, first.y.size_gradients
    for part in others:
        p, q = p + part.x.size_gradients, q + part.y.size_gradients
        if tile.is_sparse:
            counts += part.count_gradients
    shapes = (
        terms.counts.shape if by_counts and terms.counts is not None else -1,
        terms.p.shape,
        terms.q.shape,
        -1,
    )
    found = counts, p, q, first.matches
    return [torch.from_numpy(array.reshape(shape)) for array, shape in zip(found, shapes, strict=True)]


def _run(
    tile: "Tile", terms: "Terms", upstream: Tensor | None, by_counts: bool
) -> tuple[NDArray, list[sets.Sets]]:
    """The distances, and each thread's data with its share of the gradients."""
    x = _side(tile.x, tile.rows, terms.p, terms.row_clocks, tile.is_sparse)
    y = _side(tile.y, tile.columns, terms.q, terms.column_clocks, tile.is_sparse)
    dtype, count = x.features.dtype, len(x.firsts)
    counts = (
        np.ones(tile.x.sets.item_count, dtype) if terms.counts is None else as_array(terms.counts).ravel()
    )
    pairs = Pairs._make(
        (*map(as_array, (tile.n, tile.m, terms.insert, terms.delete)), np.empty(count, dtype))
    )
    factors = np.empty(0, dtype) if upstream is None else np.array(upstream.numpy(force=True), dtype)
    formula, lanes = TRACEABLE_COSTS.index(tile.settings.pricing.cost), lane_count(8 * dtype.itemsize)
    gradients, matches = np.zeros(len(counts) * by_counts, dtype), np.zeros(len(factors), dtype)
    shared = sets.Sets(x, y, counts, gradients, tile.strides, formula, factors, matches)
    # A loss on mined triplets or on the nearest neighbours has no gradient by most pairs.
    chosen = np.arange(count) if upstream is None else np.flatnonzero(factors != 0)
    height, width = tile.x.longest, tile.y.longest
    order, groups, widest, tallest, largest = planned(pairs.n, pairs.m, chosen, height, width, lanes)

    def solve(own: NDArray) -> sets.Sets:
        row, column, cells = ((size + BLOCK) * lanes for size in (widest, tallest, largest))
        shares = (0 if upstream is None else cells,)
        features = (len(x.features) + 1, column), (len(y.features) + 1, row)
        rows, *laned = room(dtype, (ROW_COUNT, row), (cells,), shares, shares, *features, (lanes,))
        data = shared
        if upstream is not None:
            x_own, y_own = (side._replace(size_gradients=np.zeros_like(side.features[0])) for side in (x, y))
            # Each intersection belongs to one pair, but every thread adds to the items' weights.
            by_count = np.zeros_like(gradients) if tile.is_sparse else gradients
            data = shared._replace(x=x_own, y=y_own, count_gradients=by_count)
        sets.kernel(8 * dtype.itemsize)(
            data, pairs, tile.settings.gamma, order, own, rows, sets.Laned(*laned)
        )
        return data

    return pairs.distances, on_threads(solve, groups, count * height * width, lanes)


def _side(
    side: "Side", sequences: Tensor, sizes: Tensor, clocks: Tensor | None, is_sparse: bool
) -> sets.Side:
    features = as_array(sizes if clocks is None else torch.cat([sizes[None], clocks])).reshape(
        -1, sizes.numel()
    )
    offsets = codes = owners = np.empty(0, np.int64)
    if is_sparse and isinstance(batch := side.sets, SetBatch):
        offsets, codes = ragged.offsets_of(as_array(batch.sizes).ravel()), as_array(batch.codes)
        # The kernel checks no index, and anyone can make a batch.
        if offsets[-1] != len(codes) or codes.min(initial=0) < 0 or codes.max(initial=-1) >= batch.item_count:
            raise ValueError(
                "the codes of a SetBatch must be as many as its sizes say, and places in its items"
            )
        owners = ragged.owners(offsets)
    return sets.Side(
        as_array(side.starts)[as_array(sequences)], features, features[0, :0], offsets, codes, owners
    )
