"""Train an encoder to rank each sequence's exact neighbours first.

The engine finds the neighbours within a pool of bounded size, so no full matrix is ever held.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from torch import Tensor, nn

from gpuseq.pairwise import cdist
from gpuseq.search.neighbors import kneighbors
from gpuseq.sequences import Sequences
from gpuseq.torch.embedding.descent import descent
from gpuseq.torch.embedding.encoder import SequenceEncoder

NEIGHBORS = 64
BATCH, LEAST_BATCH, BATCH_ENTRIES = 1024, 128, 1 << 15
NETWORK_RATE = 0.03
# The table's rate is this times the root of a pool's size, over the steps, so more steps do not overfit it.
TABLE_TRAVEL = 0.014
# An item that fewer sequences hold learns more slowly, or its embedding would memorise them.
FULL_PACE_HOLDERS = 1000
FIRST_SHARPNESS = 20


def imitate(
    encoder: SequenceEncoder,
    pools: list[Sequences],
    steps: int,
    rng: np.random.Generator,
    bulk: dict[str, Any],
    report: Callable[[float], object],
) -> None:
    """Train on each pool in turn. If the pools have labels, only neighbours of the same class count."""
    table, before = encoder.table, torch.empty_like(encoder.table)
    log_sharpness = nn.Parameter(table.new_tensor(math.log(FIRST_SHARPNESS)))
    networks = [*encoder.gates.parameters(), *encoder.summary.parameters(), log_sharpness]
    table_rate = TABLE_TRAVEL * math.sqrt(len(pools[0])) / max(steps, 100)
    descend = descent([([table], table_rate), (networks, NETWORK_RATE)], steps, report)
    for number, pool in enumerate(pools):
        profiles = encoder.profile(pool)
        if number == 0:
            encoder.standardize(profiles)
        holders = np.bincount(profiles.rows, minlength=table.shape[1]) * len(pools)
        drag = table.new_tensor(1 - np.sqrt(np.minimum(holders / FULL_PACE_HOLDERS, 1)))[:, None]
        neighbors, weights = _targets(pool, encoder, bulk)
        affordable = BATCH_ENTRIES * len(pool) // max(len(profiles.rows), 1)
        size = min(max(affordable, LEAST_BATCH), BATCH, len(pool))
        for _ in range(number, steps, len(pools)):
            batch = rng.choice(len(pool), size, replace=False)
            places = np.full(len(pool), -1)
            places[batch] = np.arange(size)
            vectors = encoder(profiles.select(batch))
            picks = _picks(vectors, log_sharpness.exp())
            loss = _ranking_loss(picks, places[neighbors[batch]], weights[batch])
            before.copy_(table.data)
            descend(loss)
            table.data.lerp_(before, drag)


def _targets(pool: Sequences, encoder: SequenceEncoder, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
    """Each sequence's neighbours, with weights that fall by rank to 0. Ties weigh the same."""
    count = min(NEIGHBORS, len(pool) - 1)
    distances, neighbors = kneighbors(pool, k=count, measure=encoder.measure, **bulk)
    weights = (rankdata(distances, "max", axis=1) + 3.0) ** -1.5 - (count + 3.0) ** -1.5
    if pool.labels is not None:
        weights *= pool.labels[neighbors] == pool.labels[:, None]
    return neighbors, weights.clip(0).astype(np.float32)


def _picks(vectors: Tensor, sharpness: Tensor) -> Tensor:
    """The log probability that each sequence picks each other one as its neighbour."""
    # Older releases of torch do not say what the CPU can do.
    known = vectors.is_cpu and hasattr(torch.cpu, "get_capabilities")
    fast = known and torch.cpu.get_capabilities().get("avx512_bf16")
    dtype = torch.bfloat16 if fast else vectors.dtype
    scores = (vectors * sharpness).to(dtype) @ vectors.to(dtype).T
    # Minus infinity on the diagonal would give NaN where it meets a weight of 0.
    return scores.float().fill_diagonal_(-1e4).log_softmax(1)


def _ranking_loss(picks: Tensor, places: NDArray, weights: NDArray) -> Tensor:
    """Cross-entropy of picking each row's neighbours from the batch. A place of -1 is outside the batch."""
    weights = weights * (places >= 0)
    weights /= max(weights.sum(), 1e-9)
    picked = picks.gather(1, torch.as_tensor(places.clip(0), device=picks.device))
    return -(picked * picks.new_tensor(weights)).sum()


def calibrate(encoder: SequenceEncoder, X: Sequences, Y: Sequences, bulk: dict[str, Any]) -> None:
    """Fit the encoder's predicted distances to the exact ones from `X` to `Y`."""
    exact = cdist(X, Y, measure=encoder.measure, **bulk)
    pairs = np.broadcast_arrays(encoder.encode(X) @ encoder.encode(Y).T, X.lengths[:, None], Y.lengths, exact)
    encoder.readout.fit(*(part.ravel() for part in pairs))
