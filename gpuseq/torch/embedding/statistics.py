"""The parts of a `SequenceEncoder` that follow from the training sequences in closed form."""

import math
from collections.abc import Hashable

import numpy as np
import torch
from torch.nn.functional import normalize

from gpuseq.measure import Measure
from gpuseq.measure.timing import times_or_positions
from gpuseq.sequences import Sequences
from gpuseq.sequences.histograms import shares
from gpuseq.torch.embedding.base import parts_of
from gpuseq.torch.embedding.encoder import SequenceEncoder, amplitudes, rounded_codes
from gpuseq.torch.embedding.profiles import Profiles, as_compared

MAX_ITEMS = 8192
FEWEST_DIMENSIONS, MOST_DIMENSIONS = 256, 2048
CLOCK_TICKS = 65
SPREADING_ROUNDS = 5
# The codes are spread as if this share of the mass lay on all rows alike, which leaves room for new items.
UNSEEN_SHARE = 0.03
SEQUENCES_PER_DIMENSION = 4
# A scale of 1 would keep lengths. A little less trades some of that for less noise.
SKETCH_SCALE = 0.85


def new_encoder(X: Sequences, measure: Measure, dimensions: int | None, seed: int | None) -> SequenceEncoder:
    """An untrained encoder for the items of `X`."""
    X, weights = as_compared(X, measure)
    masses = shares(X, weights).T @ np.repeat(1 / X.lengths.clip(1), X.lengths)
    heaviest = np.argsort(-masses, kind="stable")[:MAX_ITEMS].tolist()
    items: list[Hashable] = [X.items[code] for code in heaviest]
    return SequenceEncoder(items, dimensions or _dimensions_for(masses), measure=measure, seed=seed)


def _dimensions_for(masses: np.ndarray) -> int:
    """The power of two that gives two dimensions to each item, counting items by their perplexity."""
    chances = masses[masses > 0] / masses.sum()
    bits = math.ceil(1 - (chances * np.log2(chances)).sum())
    return min(max(2**bits, FEWEST_DIMENSIONS), MOST_DIMENSIONS)


def set_clock(encoder: SequenceEncoder, X: Sequences) -> None:
    """Give the encoder the scale of the times in `X`, if its measure is timed and it has none yet."""
    if not encoder.measure.is_timed or not len(X.set_sizes):
        encoder.clock = None
    elif encoder.clock is None:
        encoder.clock = np.quantile(times_or_positions(X), np.linspace(0, 1, CLOCK_TICKS)).tolist()
        encoder.has_times = X.times is not None


@torch.no_grad()
def adapt(encoder: SequenceEncoder, profiles: Profiles) -> None:
    """Fit the items' codes, and the scale of the networks' inputs, to a sample."""
    rows, kinds = encoder.table.shape[1], len(profiles.weights)
    holders = np.bincount(profiles.rows[0], np.bincount(profiles.items, minlength=kinds), rows)
    holders[len(encoder.items) + 1 :] = 0
    encoder.popularity.copy_(torch.from_numpy(np.log1p(holders)))
    encoder.standardize(profiles)

    energies = np.bincount(profiles.items, amplitudes(profiles) ** 2, kinds) / len(profiles)
    masses = np.array([np.bincount(own, energies, rows) for own in profiles.rows]) + UNSEEN_SHARE / rows
    encoder.table.copy_(rounded_codes(_spread(encoder.table, encoder.table.new_tensor(masses))))


def _spread(codes: torch.Tensor, masses: torch.Tensor) -> torch.Tensor:
    """Push each segment's codes apart, so that common items get directions of their own.

    Two items whose codes overlap make a false match whenever they meet. The overlap to be expected is least
    where the codes, weighted by mass, fill all directions evenly, so whiten and normalise in turn.
    """
    for _ in range(SPREADING_ROUNDS):
        values, vectors = torch.linalg.eigh((codes.mT @ (codes * masses[:, :, None])).cpu().double())
        whitening = vectors * (values + 0.01 * values.mean(1, keepdim=True)).rsqrt()[:, None]
        codes = normalize(codes @ whitening.to(codes), dim=2)
    return codes


@torch.no_grad()
def set_projection(encoder: SequenceEncoder, X: Sequences) -> None:
    """Keep the directions in which the sums of `X` vary most.

    Those of a small sample hold all of its own sums, but little of any other. Scaled back to unit length, a
    new sequence would then seem near to everything. So a random sketch of the other directions joins them.
    """
    if encoder.projection is None:
        return
    moments = encoder.projection.new_zeros(len(encoder.projection), len(encoder.projection))
    for rows in parts_of(X):
        sums = normalize(encoder.sums(encoder.profile(X[rows])))
        moments.addmm_(sums.T, sums)
    directions = torch.linalg.eigh(moments.cpu().double())[1].flip(1)
    size = encoder.dimensions
    kept = min(len(X), size // 2) if len(X) < SEQUENCES_PER_DIMENSION * size else size
    rest = directions[:, kept:]
    mixtures = torch.linalg.qr(torch.randn(rest.shape[1], size - kept, dtype=rest.dtype))[0]
    scale = SKETCH_SCALE * math.sqrt(rest.shape[1] / max(size - kept, 1))
    encoder.projection.copy_(torch.cat([directions[:, :kept], scale * rest @ mixtures], 1))
