"""Train an encoder to rank each sequence's exact neighbours first.

The engine finds the neighbours within a pool of bounded size, so no full matrix is ever held.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from torch import Tensor, nn
from torch.nn.functional import normalize

from gpuseq.pairwise import cdist
from gpuseq.search.neighbors import kneighbors
from gpuseq.sequences import Sequences
from gpuseq.torch.embedding import statistics
from gpuseq.torch.embedding.base import Encoder
from gpuseq.torch.embedding.descent import Rates, descent
from gpuseq.torch.embedding.encoder import SequenceEncoder
from gpuseq.torch.embedding.profiles import Profiles, as_compared
from gpuseq.torch.embedding.rates import learning_rates

NEIGHBORS = 64
BATCH, LEAST_BATCH, BATCH_ENTRIES = 1024, 128, 40_000
# A small pool that is taken whole at every step is soon learned by heart.
LEAST_BATCHES = 4
FIRST_SHARPNESS, SHARPNESS_RATE = 20, 0.02
CALIBRATION_ROWS, CALIBRATION_NEAR, CALIBRATION_FAR = 128, 64, 512


def imitate(
    encoder: Encoder,
    pools: list[Sequences],
    steps: int,
    rng: np.random.Generator,
    bulk: dict[str, Any],
    report: Callable[[float], object],
) -> None:
    """Train on each pool in turn. If the pools have labels, only neighbours of the same class count.

    A new `SequenceEncoder` first adapts to the data, and learns its sums for a while before it projects them.
    """
    own = encoder if isinstance(encoder, SequenceEncoder) else None
    new = own if own is not None and own.is_untrained else None
    log_sharpness = nn.Parameter(torch.tensor(math.log(FIRST_SHARPNESS), device=encoder.device))
    rates, matrices = learning_rates(encoder, pools[0], steps)
    descend = descent([*rates, ([log_sharpness], SHARPNESS_RATE)], steps, report, matrices)
    unprojected = steps // 3 if new else 0
    for pool, own_steps in zip(pools, np.array_split(np.arange(steps), len(pools)), strict=True):
        neighbors, weights = _targets(pool, encoder, bulk)
        inputs: Any = own.profile(pool) if own else pool
        if new and pool is pools[0]:
            statistics.adapt(new, inputs)
        entries = len(as_compared(pool, encoder.measure)[0].bags().codes)
        size = min(BATCH_ENTRIES * len(pool) // max(entries, 1), BATCH, len(pool) // LEAST_BATCHES)
        size = min(max(size, LEAST_BATCH), len(pool))
        with _learning(encoder, rates + matrices):
            for step in own_steps:
                if new and step == unprojected:
                    statistics.set_projection(new, pool)
                batch = rng.choice(len(pool), size, replace=False)
                places = np.full(len(pool), -1)
                places[batch] = np.arange(size)
                vectors = _vectors(own, inputs[batch], step >= unprojected) if own else encoder(inputs[batch])
                picks = _picks(vectors, log_sharpness.exp())
                descend(_ranking_loss(picks, places[neighbors[batch]], weights[batch]))


@contextmanager
def _learning(encoder: Encoder, rates: Rates) -> Iterator[None]:
    """Training mode, in which a parameter without a rate is spared its gradient."""
    learners = {parameter for parameters, _ in rates for parameter in parameters}
    fixed = [p for p in encoder.parameters() if p.requires_grad and p not in learners]
    encoder.train()
    for parameter in fixed:
        parameter.requires_grad = False
    try:
        yield
    finally:
        encoder.eval()
        for parameter in fixed:
            parameter.requires_grad = True


def _targets(pool: Sequences, encoder: Encoder, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
    """Each sequence's neighbours, with weights that fall by rank to 0. Ties weigh the same."""
    count = min(NEIGHBORS, len(pool) - 1)
    distances, neighbors = kneighbors(pool, k=count, measure=encoder.measure, **bulk)
    weights = 1 / (rankdata(distances, "max", axis=1) + 3.0) - 1 / (count + 3.0)
    if pool.labels is not None:
        weights *= pool.labels[neighbors] == pool.labels[:, None]
    return neighbors, weights.clip(0).astype(np.float32)


def _vectors(encoder: SequenceEncoder, batch: Profiles, is_projected: bool) -> Tensor:
    """What the encoder gives, but sooner."""
    sums, projection = encoder.sums(batch), encoder.projection
    return normalize(_product(sums, projection) if is_projected and projection is not None else sums)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, in 16 bits where the CPU is quicker at those."""
    # Older releases of torch do not say what the CPU can do.
    known = a.is_cpu and hasattr(torch.cpu, "get_capabilities")
    dtype = torch.bfloat16 if known and torch.cpu.get_capabilities().get("avx512_bf16") else a.dtype
    return (a.to(dtype) @ b.to(dtype)).float()


def _picks(vectors: Tensor, sharpness: Tensor) -> Tensor:
    """The log probability that each sequence picks each other one as its neighbour."""
    # Minus infinity on the diagonal would give NaN where it meets a weight of 0.
    return _product(vectors * sharpness, vectors.T).fill_diagonal_(-1e4).log_softmax(1)


def _ranking_loss(picks: Tensor, places: NDArray, weights: NDArray) -> Tensor:
    """Cross-entropy of picking each row's neighbours from the batch. A place of -1 is outside the batch."""
    weights = weights * (places >= 0)
    weights /= (weights.sum(1, keepdims=True) + 1e-4) * len(weights)
    picked = picks.gather(1, torch.as_tensor(places.clip(0), device=picks.device))
    return -(picked * picks.new_tensor(weights)).sum()


def calibrate(encoder: Encoder, pool: Sequences, vectors: NDArray, bulk: dict[str, Any]) -> None:
    """Fit the encoder's predicted distances to exact ones, on each of some rows' nearest and on a sample."""
    rows = pool[:CALIBRATION_ROWS]
    cosines = vectors[: len(rows)] @ vectors.T
    is_kept = np.broadcast_to(np.arange(len(pool)) < CALIBRATION_FAR, cosines.shape).copy()
    np.put_along_axis(is_kept, np.argsort(-cosines, axis=1)[:, :CALIBRATION_NEAR], True, axis=1)
    exact = cdist(rows, pool, measure=encoder.measure, **bulk)
    pairs = np.broadcast_arrays(cosines, rows.lengths[:, None], pool.lengths, exact)
    encoder.readout.fit(*(part[is_kept] for part in pairs))
