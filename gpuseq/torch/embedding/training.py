"""Train an encoder, to imitate a measure or from class labels."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.measure.timing import require_comparable_times
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences, replaced
from gpuseq.sequences.joining import concat
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number
from gpuseq.support.progress import Progress, reporting
from gpuseq.torch.batches import Collate
from gpuseq.torch.embedding import statistics
from gpuseq.torch.embedding.base import Encoder, ModuleEncoder, checked_device
from gpuseq.torch.embedding.baselines import baseline_cosines
from gpuseq.torch.embedding.encoder import MAX_DIMENSIONS, SequenceEncoder
from gpuseq.torch.embedding.evaluation import accuracy
from gpuseq.torch.embedding.figures import error_figures, ranking_figures
from gpuseq.torch.embedding.imitation import calibrate, imitate
from gpuseq.torch.embedding.supervision import class_codes, learn_weights

MAX_HELD_OUT = 500
# Training takes a *pool* of sequences at a time. Finding its neighbours takes time quadratic in its sets,
# and its features take memory in proportion to the members of those sets.
POOL, LEAST_POOL, POOL_SETS, POOL_MEMBERS = 16_384, 128, 300_000, 2_000_000
STEPS_PER_POOL = 200
FEWEST_STEPS, MOST_STEPS, SEQUENCES_PER_STEP = 150, 600, 20


@torch.enable_grad()
def fit_encoder(
    X: SequencesLike,
    *,
    measure: MeasureLike | None = None,
    labels: Iterable[Hashable] | None = None,
    dimensions: int | None = None,
    encoder: nn.Module | None = None,
    collate: Callable | None = None,
    steps: int | None = None,
    holdout: float = 0.1,
    seed: int | None = 0,
    device: torch.device | str | None = None,
    progress: Progress = False,
    backend: str = "auto",
    workers: int | None = None,
    client: Any = None,
) -> Any:
    """Train an encoder whose vectors are close where the sequences are.

    Args:
        X: `Sequences`, or anything that `pack` takes.
        measure: The exact measure to imitate; by default that of `encoder`, or else "edit".
        labels: A class for each sequence, such as `X.labels`. The measure's item weights then learn from
            them through the soft distance, the encoder imitates the result within each class, and
            `encoder.measure` is the learned measure.
        dimensions: The size of a vector; by default 256 to 2,048, by how many items are in common use.
        encoder: A `SequenceEncoder` to go on from, which is copied. Or a module of your own, which is trained
            in place: it maps a batch to a tensor of (sequences, dimensions).
        collate: Makes the batches for a module of your own; by default `Collate(X)`.
        steps: The steps of gradient descent; by default 150 to 600, by the size of `X`.
        holdout: The share of `X`, up to 500 sequences, that is kept from training for `encoder.figures`.
        seed: The same seed gives the same model on the same CPU and number of threads. None draws one.
        device: Where PyTorch trains, and the result stays; by default where `encoder` is, or else the CPU.
        progress: True for a bar, or a function of (done, total).
        backend, workers, client: As for `cdist`, for the exact distances.

    Returns:
        A `SequenceEncoder` or, around a module of your own, a `ModuleEncoder`.
    """
    bulk = {"backend": backend, "workers": workers, "client": client}
    if measure is None:
        measure = encoder.measure if isinstance(encoder, Encoder) else "edit"
    X, given = pack(X, labels=labels), as_measure(measure)
    if given.is_timed:
        require_comparable_times(X, X, given.time_cost, "X and X")
    if dimensions is not None:
        dimensions = whole_number("dimensions", dimensions, 1, MAX_DIMENSIONS)
    if steps is None:
        steps = min(max(len(X) // SEQUENCES_PER_STEP, FEWEST_STEPS), MOST_STEPS)
    steps = whole_number("steps", steps, 1, 10**7)
    classes = None if labels is None or X.labels is None else class_codes(X.labels, len(X))
    X = replaced(X, ids=np.arange(len(X)), explicit_ids=False, labels=classes)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0, 2**64 - 1))
    held, train, pools = _split(X, holdout, steps, rng)
    model = _starting_model(encoder, collate, X, given, dimensions)
    device = checked_device((model.device if model else "cpu") if device is None else device)

    label_steps = 0 if labels is None else steps
    with reporting(progress, label_steps + steps, "training") as report, _seeded(rng, device):
        rivals = {}
        # A model that has read times may be unable to read these sequences until it has the new measure.
        if model is not None and len(held) and (given.is_timed or not model.measure.is_timed):
            rivals["start"] = model.encode(held) @ model.encode(pools[0]).T
        learned = given if labels is None else learn_weights(train, given, steps, rng, device, report)
        model = (model or statistics.new_encoder(train, learned, dimensions, seed)).to(device)
        model.measure, model.figures = learned, {}
        model.readout.follow(learned)
        if isinstance(model, SequenceEncoder):
            statistics.set_clock(model, train)
        imitate(model, pools, steps, rng, bulk, lambda done: report(label_steps + done))
        vectors = model.encode(pools[0])
        calibrate(model, pools[0], vectors, bulk)
        if len(held):
            model.figures = _figures(model, given, held, pools[0], vectors, rivals, bulk)
    return model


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


def _starting_model(
    encoder: nn.Module | None,
    collate: Callable | None,
    X: Sequences,
    measure: Measure,
    dimensions: int | None,
) -> Encoder | None:
    if encoder is not None and not isinstance(encoder, nn.Module):
        raise TypeError(
            "encoder must be a torch module, such as SequenceEncoder.load(path) gives; "
            f"got a {type(encoder).__name__}"
        )
    if collate is not None and (encoder is None or isinstance(encoder, Encoder)):
        raise ValueError("collate is only for a module of your own, given as encoder=")
    if encoder is None:
        return None
    if not any(parameter.requires_grad for parameter in encoder.parameters()):
        raise ValueError("the encoder has no parameter that requires a gradient, so nothing can learn")
    if not isinstance(encoder, Encoder):
        encoder = ModuleEncoder(encoder, collate or Collate(X), measure, X[:3])
    if dimensions not in (None, encoder.dimensions):
        raise ValueError(
            f"the encoder has {encoder.dimensions:,} dimensions, so it cannot get {dimensions:,}"
        )
    # Vectors that were stored with the old model can be searched only with that model, so it must survive.
    return copy.deepcopy(encoder) if isinstance(encoder, SequenceEncoder) else encoder


@contextmanager
def _seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed what a user's module draws, such as dropout, and leave torch's own generators as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        seed = int(rng.integers(1 << 63))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def _figures(
    model: Encoder,
    given: Measure,
    held: Sequences,
    pool: Sequences,
    vectors: NDArray,
    rivals: dict[str, NDArray],
    bulk: dict[str, Any],
) -> dict[str, float]:
    exact, cosines = cdist(held, pool, measure=model.measure, **bulk), model.encode(held) @ vectors.T
    rivals = rivals | baseline_cosines(concat([held, pool]), len(held), given, model.dimensions)
    labels = None if held.labels is None or pool.labels is None else (held.labels, pool.labels)
    figures = ranking_figures(exact, cosines, rivals, labels)
    figures |= error_figures(exact, model.readout(cosines, held.lengths[:, None], pool.lengths))
    if labels is not None:
        before = cdist(held, pool, measure=given, **bulk)
        figures |= {"accuracy_before": accuracy(before, *labels), "accuracy_after": accuracy(exact, *labels)}
    return figures
