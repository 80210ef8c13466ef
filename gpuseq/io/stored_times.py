"""The times of `Sequences` as files hold them: as they are, or as absolute times for tables and people."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.times import with_times

TIME_FIELDS = ("times", "origin", "dated")
_TICKS_A_DAY = {"D": 1, "s": 86_400, "ms": 86_400_000, "us": 86_400_000_000}


def time_fields(X: Sequences) -> dict[str, list]:
    """For JSON, a list for each field with an entry for each sequence. An unknown time is None."""
    if X.times is None or X.origins is None:
        return {}
    times, origins = (np.where(np.isnan(v), np.array(None), v).tolist() for v in (X.times, X.origins))
    nested = list(map(times.__getitem__, map(slice, X.sequence_offsets[:-1], X.sequence_offsets[1:])))
    return dict(zip(TIME_FIELDS, (nested, origins, [X.dated] * len(X)), strict=True))


def with_time_fields(X: Sequences, fields: Mapping[str, Any]) -> Sequences:
    """The inverse of `time_fields`. A sequence whose fields are None has no times."""
    if not fields.keys() >= set(TIME_FIELDS):
        return X
    try:
        nested = [
            [None] * n if own is None else own for own, n in zip(fields["times"], X.lengths, strict=True)
        ]
        lengths, times = list(map(len, nested)), np.array(list(chain.from_iterable(nested)), float)
        origins = np.array(fields["origin"], float)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its times are not a list of numbers for each sequence") from None
    return with_stored_times(X, lengths, times, origins, any(fields["dated"]))


def with_unknown_times(X: Sequences) -> Sequences:
    """For a file whose times cannot be used, so that a timed measure refuses it and counts no positions."""
    return with_times(X, np.full(len(X.set_offsets) - 1, np.nan), np.zeros(len(X)))


def with_stored_times(X: Sequences, lengths: Any, times: NDArray, origins: NDArray, dated: bool) -> Sequences:
    """`with_times`, for what a file holds and another program may have changed."""
    if times.ndim > 1 or origins.shape != X.shape or not np.array_equal(lengths, X.lengths):
        raise ValueError("it no longer has a time for each set and an origin for each sequence")
    wrong = np.isinf(times) | np.repeat(~np.isfinite(origins), X.lengths) & ~np.isnan(times)
    falls = np.zeros(len(times) + 1, bool)
    falls[1:-1] = times[1:] < times[:-1]
    falls[X.sequence_offsets] = False
    if (wrong := wrong | falls[:-1]).any():
        raise ValueError(f"the time of {X.locate(int(wrong.argmax()))} is out of order, or not finite")
    return with_times(X, times, origins, dated)


def absolute_times(X: Sequences) -> tuple[NDArray, NDArray]:
    """Each set's time and each origin: as dates in the coarsest unit that holds them, or as numbers."""
    times, origins, owners = (
        np.asarray(X.times),
        np.nan_to_num(np.asarray(X.origins)),
        ragged.owners(X.sequence_offsets),
    )
    for unit, per_day in _TICKS_A_DAY.items() if X.dated else [("", 1)]:
        ticks = [np.rint(values * per_day) for values in (times, origins)]
        # A float holds today's date to a third of a microsecond, and each edit of an origin may round it.
        slack = np.spacing(np.abs(origins).max(initial=0)) * X.dated
        fits = all(
            (abs(t / per_day - v) <= slack).all() for t, v in zip(ticks, (times, origins), strict=True)
        )
        if (fits or unit == "us") and sum(np.abs(t).max(initial=0) for t in ticks) < 2**63:
            since, start = (t.astype(np.int64) for t in ticks)
            kind = f"M8[{unit}]" if unit else np.int64
            return (since + start[owners]).view(kind), start.view(kind)
    return times + origins[owners], origins
