"""Train a `SequenceEncoder`, to imitate a measure or from class labels."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch

from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number
from gpuseq.support.progress import Progress, reporting
from gpuseq.torch.embedding.encoder import MAX_DIMENSIONS, SequenceEncoder, checked_device
from gpuseq.torch.embedding.evaluation import accuracy, nearest, recall, rms_error
from gpuseq.torch.embedding.imitation import calibrate, imitate
from gpuseq.torch.embedding.supervision import class_codes, learn_weights

MAX_ITEMS = 16_384
MAX_HELD_OUT = 500
# Training takes a *pool* of sequences at a time. Finding its neighbours takes time quadratic in its sets,
# and its features take memory in proportion to the members of those sets.
POOL, LEAST_POOL, POOL_SETS, POOL_MEMBERS = 16_384, 128, 300_000, 2_000_000
STEPS_PER_POOL = 100
CALIBRATION_ROWS, CALIBRATION_COLUMNS = 128, 512


@torch.enable_grad()
def fit_encoder(
    X: SequencesLike,
    *,
    measure: MeasureLike = "edit",
    labels: Iterable[Hashable] | None = None,
    dimensions: int = 512,
    steps: int | None = None,
    holdout: float = 0.1,
    seed: int | None = 0,
    device: torch.device | str = "cpu",
    progress: Progress = False,
    backend: str = "auto",
    workers: int | None = None,
    client: Any = None,
) -> SequenceEncoder:
    """Train an encoder whose vectors are close where the sequences are.

    Args:
        X: `Sequences`, or anything that `pack` takes.
        measure: The exact measure to imitate.
        labels: A class for each sequence, such as `X.labels`. The measure's item weights then learn from
            them through the soft distance, the encoder imitates the result within each class, and
            `encoder.measure` is the learned measure.
        dimensions: The size of a vector.
        steps: The steps of gradient descent; by default 100 to 400, by the size of `X`.
        holdout: The share of `X`, up to 500 sequences, that is kept from training for `encoder.figures`.
        seed: The same seed gives the same model on the same CPU and number of threads. None draws one.
        device: Where PyTorch trains, and where the encoder stays.
        progress: True for a bar, or a function of (done, total).
        backend, workers, client: As for `cdist`, for the exact distances.
    """
    bulk = {"backend": backend, "workers": workers, "client": client}
    X, given, device = pack(X, labels=labels), as_measure(measure), checked_device(device)
    whole_number("dimensions", dimensions, 1, MAX_DIMENSIONS)
    steps = min(max(len(X) // 30, 100), 400) if steps is None else whole_number("steps", steps, 1, 10**7)
    classes = None if labels is None or X.labels is None else class_codes(X.labels, len(X))
    X = Sequences(X.sequence_offsets, X.set_offsets, X.codes, X.items, X.ids, classes)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0, 2**64 - 1))
    held, train, pools = _split(X, holdout, steps, rng)

    label_steps = 0 if labels is None else steps
    with reporting(progress, label_steps + steps, "training") as report:
        learned = given if labels is None else learn_weights(train, given, steps, rng, device, report)
        encoder = SequenceEncoder(_commonest_items(train), dimensions, measure=learned, seed=seed).to(device)
        imitate(encoder, pools, steps, rng, bulk, lambda done: report(label_steps + done))
        calibrate(encoder, pools[0][:CALIBRATION_ROWS], pools[0][:CALIBRATION_COLUMNS], bulk)
        if len(held):
            encoder.figures = _figures(encoder, given, held, pools[0], bulk)
    return encoder


def _split(
    X: Sequences, holdout: float, steps: int, rng: np.random.Generator
) -> tuple[Sequences, Sequences, list[Sequences]]:
    """The held-out sequences; a random sample of the rest, as large as the steps can use; and its pools."""
    if not 0 <= holdout < 1:
        raise ValueError(f"holdout must be a share from 0 up to, but not including, 1; got {holdout}")
    crowding = max(len(X) / POOL, len(X.set_sizes) / POOL_SETS, len(X.codes) / POOL_MEMBERS, 1)
    size = max(int(len(X) / crowding), LEAST_POOL)
    held, rest = np.split(rng.permutation(len(X)), [min(int(holdout * len(X)), MAX_HELD_OUT, size)])
    if len(rest) < 3:
        raise ValueError(f"training needs at least 3 sequences that are not held out; got {len(rest)}")
    count = min(-(-len(rest) // size), -(-steps // STEPS_PER_POOL))
    sample = rest[: count * size]
    return X[held], X[sample], [X[rows] for rows in np.array_split(sample, count)]


def _commonest_items(X: Sequences) -> list[Hashable]:
    holders = np.bincount(X.bags().codes)
    codes = np.argsort(-holders, kind="stable")[: min(MAX_ITEMS, np.count_nonzero(holders))]
    return [X.items[code] for code in codes.tolist()]


def _figures(
    encoder: SequenceEncoder, given: Measure, held: Sequences, pool: Sequences, bulk: dict[str, Any]
) -> dict[str, float]:
    exact = cdist(held, pool, measure=encoder.measure, **bulk)
    cosines = encoder.encode(held) @ encoder.encode(pool).T
    found = nearest(-cosines, 100)
    figures = {
        "queries": len(held),
        "database": len(pool),
        "recall_at_10": recall(exact, found[:, :10]),
        "recall_at_100": recall(exact, found),
        "distance_error": rms_error(exact, encoder.readout(cosines, held.lengths[:, None], pool.lengths)),
        "distance_spread": float(exact.std()),
    }
    if held.labels is not None and pool.labels is not None:
        before = cdist(held, pool, measure=given, **bulk)
        stages = {"accuracy_before": before, "accuracy_after": exact, "accuracy_of_vectors": -cosines}
        figures |= {name: accuracy(matrix, held.labels, pool.labels) for name, matrix in stages.items()}
    return figures
