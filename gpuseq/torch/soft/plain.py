"""The soft recurrence in plain torch operations, an anti-diagonal at a time, for any device and any gamma.

    w[i,j]   = insert + delete - cost[i,j]
    G[i,j]   = gamma * logsumexp((G[i-1,j], G[i,j-1], G[i-1,j-1] + w[i,j]) / gamma),   0 on both borders
    distance = delete * n + insert * m - G[n,m]

Each of the three moves takes a share of the paths into its cell. Sending one unit of flow back from the last
cell, split by those shares, gives the expected alignment: what passes along each diagonal move.
"""

import math

import torch
from torch import Tensor


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    """The distances and the expected alignments, in the type of `cost`.

    Args:
        cost: (batch, height, width), float32 or float64.
        n, m: (batch,), int64: the lengths without padding.
        insert, delete: (batch,), in the device's widest float type.
        align: Whether to find the alignments. If not, their last axis is empty.
    """
    batch, height, width = cost.shape
    gap = insert + delete
    rows = torch.arange(height, device=cost.device)
    spans = [(d, rows[max(0, d - width + 1) : d + 1]) for d in range(height + width - 1)]
    # G is held as the differences G[i,j] - G[i-1,j] and G[i,j] - G[i,j-1]. They never outgrow one gain,
    # so they keep their precision on a device that has only float32.
    down, across = gap.new_zeros(batch, height), gap.new_zeros(batch, width)
    alignment = cost.new_zeros(batch, height, width if align else 0)
    up_shares = torch.zeros_like(alignment)

    for diagonal, i in spans:
        j = diagonal - i
        # Paths cross the padding by one route only, which adds nothing to the gain.
        below, beside = i >= n[:, None], j >= m[:, None]
        moves = torch.stack([across[:, j], down[:, i], gap[:, None] - cost[:, i, j]])
        moves.masked_fill_(torch.stack([beside & ~below, below, below | beside]), -math.inf)
        best = moves.amax(0)
        weights = ((moves - best) / gamma).exp()
        total = weights.sum(0)
        rest = gamma * total.log()
        down[:, i], across[:, j] = best - across[:, j] + rest, best - down[:, i] + rest
        if align:
            up_shares[:, i, j], _, alignment[:, i, j] = (weights / total).to(cost.dtype)

    if align:
        upward, leftward = cost.new_zeros(batch, width), cost.new_zeros(batch, height)
        upward[:, -1:] = 1
        for diagonal, i in reversed(spans):
            j = diagonal - i
            inner = (i < height - 1) & (j < width - 1)
            slanting = alignment[:, (i + 1) % height, (j + 1) % width].where(inner, 0)
            flow = upward[:, j] + leftward[:, i] + slanting
            up, match = up_shares[:, i, j], alignment[:, i, j]
            upward[:, j], leftward[:, i] = flow * up, flow * (1 - up - match).clamp(min=0)
            alignment[:, i, j] = flow * match
    return (delete * n + insert * m - down.sum(1)).to(cost.dtype), alignment
