"""Learn item weights from class labels, through the soft distance.

The loss is that of neighbourhood components analysis: a sequence picks one other at random, the nearer
the likelier, and should pick one of its own class.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuseq.measure import Measure
from gpuseq.measure.timing import times_or_positions
from gpuseq.sequences import Sequences
from gpuseq.sequences.edits import thinned
from gpuseq.sequences.labels import number_labels
from gpuseq.sequences.times import with_times
from gpuseq.support.limits import MAX_WEIGHT, MIN_WEIGHT
from gpuseq.torch.batches import Collate
from gpuseq.torch.embedding.descent import descent
from gpuseq.torch.embedding.profiles import as_compared
from gpuseq.torch.soft.module import SoftEditDistance

GAMMA = 0.03
RATE = 0.1
# Nearness is measured in standard deviations of the batch's distances, times this.
SHARPNESS = 3
BATCH, LEAST_BATCH, BATCH_SETS, BATCH_CLASSES = 64, 16, 1024, 8
LONGEST = 128  # longer sequences are thinned to this many sets, which bounds a step's time and memory


def class_codes(labels: Iterable[Any], count: int) -> NDArray[np.intp]:
    names, codes = number_labels(labels, count)
    if None in names:
        raise ValueError(f"sequence {np.argmax(codes == names.index(None))} has no label: leave it out")
    return codes


def learn_weights(
    X: Sequences,
    measure: Measure,
    steps: int,
    rng: np.random.Generator,
    device: torch.device,
    report: Callable[[float], object],
) -> Measure:
    """`measure`, with item weights that bring each class of `X` together. Labels are `class_codes`."""
    classes = _classes(np.asarray(X.labels))
    X, first = as_compared(X, measure)
    if measure.is_timed:
        # Thinning would move the positions, which stand in for missing times.
        X = with_times(X, times_or_positions(X), np.zeros(len(X)))
    given, collate = dict(measure.item_weights or {}), Collate(X)
    soft = _soft(measure, first).to(device)
    descend = descent([(list(soft.parameters()), RATE)], steps, report)
    size = np.clip(BATCH_SETS // max(X.lengths.clip(max=LONGEST).mean(), 1), LEAST_BATCH, BATCH)
    for _ in range(steps):
        batch = thinned(X[_draw(classes, int(size), rng)], LONGEST, rng)
        distances = soft.cdist(collate(batch).to(device))
        if distances.requires_grad:  # A batch with no sets has nothing to teach.
            descend(_class_loss(distances, torch.tensor(batch.labels, device=device)))
    learned = np.array(soft.item_weights.tolist())  # type: ignore[union-attr]
    # Only ratios matter. This scale makes an unseen item, which weighs 1, as heavy as a typical one.
    learned /= np.median(learned / first.clip(MIN_WEIGHT)) if len(learned) else 1
    weights = np.where(first > 0, learned.clip(MIN_WEIGHT, MAX_WEIGHT), 0).tolist()
    return dataclasses.replace(measure, item_weights=given | dict(zip(X.items, weights, strict=True)))


def _classes(labels: NDArray) -> list[NDArray]:
    """The rows of each class that has at least two."""
    order = np.argsort(labels, kind="stable")
    classes = [rows for rows in np.split(order, np.cumsum(np.bincount(labels))) if len(rows) > 1]
    if len(classes) < 2:
        raise ValueError(
            f"learning from labels needs two classes with two or more sequences each; found {len(classes)}"
        )
    return classes


def _soft(measure: Measure, weights: NDArray) -> SoftEditDistance:
    cost, insert, delete = measure.cost, measure.insert, measure.delete
    if callable(cost) or callable(insert) or callable(delete) or cost == "lift":
        raise ValueError("labels teach item weights, which cannot learn through lift or a cost function")
    # The sets already hold their ancestors, and a bag is one set.
    plain = dataclasses.replace(
        measure, kind="edit" if measure.kind == "bag" else measure.kind, hierarchy=None
    )
    first = torch.tensor(weights.clip(MIN_WEIGHT), dtype=torch.float32)
    return SoftEditDistance.from_measure(plain, gamma=GAMMA, item_weights=first, learn_weights=True)


def _draw(classes: list[NDArray], size: int, rng: np.random.Generator) -> NDArray:
    """Equally many rows from each of a few classes, so that every row has a partner in the batch."""
    chosen = [classes[at] for at in rng.permutation(len(classes))[:BATCH_CLASSES]]
    return np.concatenate([rng.choice(c, min(len(c), size // len(chosen)), replace=False) for c in chosen])


def _class_loss(distances: Tensor, labels: Tensor) -> Tensor:
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    spread = (distances[~itself].var() + 1e-8).sqrt()
    picks = (-SHARPNESS * distances / spread).masked_fill(itself, -torch.inf).log_softmax(1)
    return -picks.masked_fill(labels[:, None] != labels, -torch.inf).logsumexp(1).mean()
