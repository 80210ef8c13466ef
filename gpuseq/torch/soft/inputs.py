"""What users give the module, checked and made into two batches that can be compared."""

import dataclasses
from typing import TypeAlias

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.pooled import Pooled, unmarked
from gpuseq.torch.soft.checks import Lengths, at_least_float32, checked_lengths, require, widest_float, within
from gpuseq.torch.vocabulary import Vocabulary

Times: TypeAlias = Tensor | ArrayLike | None

EMBEDDING_COSTS = ("cosine", "euclidean")


def as_batch(given: Tensor | SetBatch, lengths: Lengths, times: Times, name: str, cost: str) -> Batch:
    if isinstance(given, SetBatch):
        if lengths is not None or times is not None:
            raise ValueError(f"{name} is a SetBatch, which has its own lengths and times")
        return given
    if not isinstance(given, Tensor):
        raise TypeError(f"{name} must be a tensor or a batch from Collate, got {type(given).__name__}")
    lengths = getattr(given, "set_lengths", None) if lengths is None else lengths
    times = getattr(given, "set_times", None) if times is None else times
    if isinstance(given, Pooled):
        if lengths is None:
            raise ValueError(
                f"{name} comes from pooled vectors by an operation that may have moved their padding, such "
                f"as a transpose or a concatenation: pass lengths_{name}, and any times as times_{name}"
            )
        given = unmarked(given)
    values = at_least_float32(given, name, "batch", "length", "width")
    batch, longest, _ = values.shape
    checked = checked_lengths(lengths, f"lengths_{name}", batch, longest, values.device)
    if cost not in EMBEDDING_COSTS:
        require(
            ((values >= 0) & (values <= 1)).all(2) | ~within(checked, longest),
            f'the memberships of {name} must lie in [0, 1]; embeddings take cost="cosine" or "euclidean"',
        )
    if times is None:
        return DenseBatch(values, checked)
    moments = torch.as_tensor(times, dtype=widest_float(values.device), device=values.device)
    if moments.shape != (batch, longest):
        raise ValueError(f"times_{name} must have the shape ({batch}, {longest}), got {tuple(moments.shape)}")
    return DenseBatch(values, checked, moments.where(within(checked, longest), 0))


def comparable(x: Batch, y: Batch) -> Vocabulary | None:
    """The vocabulary of two sides, if either has one. Sides that cannot be compared are refused."""
    if isinstance(x, SetBatch) and isinstance(y, SetBatch) and x.vocabulary != y.vocabulary:
        raise ValueError("a and b have different vocabularies: make both with one Collate(X, Y)")
    if x.item_count != y.item_count:
        raise ValueError(f"a has a width of {x.item_count:,} and b of {y.item_count:,}")
    if x.lengths.device != y.lengths.device:
        raise ValueError(f"a is on {x.lengths.device} and b on {y.lengths.device}: move one with .to(device)")
    return x.vocabulary if isinstance(x, SetBatch) else y.vocabulary if isinstance(y, SetBatch) else None


def with_comparable_times(x: Batch, y: Batch, is_timed: bool) -> tuple[Batch, Batch]:
    """The sides with times, or positions where neither has any; or with none, if they do not matter."""
    # A side with no sets has nothing to time.
    if is_timed and (x.times is None) != (y.times is None) and x.longest and y.longest:
        timed, untimed = "ba" if x.times is None else "ab"
        raise ValueError(
            f"{timed} has times and {untimed} has none, but the distance has a time_cost or a window: pack "
            f"{untimed} with times= or, if it is a tensor, pass times_{untimed}"
        )
    own = _with_times(x, _times_or_positions(x, "a") if is_timed else None)
    return own, own if y is x else _with_times(y, _times_or_positions(y, "b") if is_timed else None)


def _times_or_positions(side: Batch, name: str) -> Tensor:
    if side.times is None:
        device = side.lengths.device
        return torch.arange(side.longest, dtype=widest_float(device), device=device).expand(
            len(side.lengths), -1
        )
    require(
        side.times.isfinite(),
        f"some times of {name} are missing or infinite: a time_cost or a window needs times for all the "
        "sequences or for none",
    )
    return side.times


def _with_times(side: Batch, times: Tensor | None) -> Batch:
    if times is side.times:
        return side
    return (
        side._replace(times=times) if isinstance(side, DenseBatch) else dataclasses.replace(side, times=times)
    )
