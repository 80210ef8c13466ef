"""The times of sets: taking them from users' values, and counting them from an origin.

Dates count in days from 1970-01-01, and numbers in their own unit.
"""

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, TimedSequence, ragged, replaced, with_sets
from gpuseq.sequences.ids import as_list

ORIGINS = ("first", "last", "calendar")
_MICROSECONDS_A_DAY = 86_400 * 10**6


class Moments(NamedTuple):
    """Times as exact numbers, of which `per_unit` make a day or a unit. A missing one is NaN."""

    counts: NDArray
    per_unit: int
    dated: bool


def with_times(
    X: Sequences, times: NDArray | None, origins: NDArray | None, dated: bool = False
) -> Sequences:
    """`X` with these times for its sets and these origins for its sequences, and nothing checked."""
    return replaced(X, times=times, origins=origins, dated=dated)


def with_given_times(X: Sequences, nested: Any) -> Sequences:
    """`X` with times that are nested like its sets. Each sequence's origin is its first set."""
    if isinstance(nested, str | AbstractSet) or not isinstance(nested, Iterable):
        raise TypeError(f"times must hold a list of times for each sequence; got a {type(nested).__name__}")
    rows = _for_each_id(nested, X, "times") if isinstance(nested, Mapping) else list(nested)
    if len(rows) != len(X):
        raise ValueError(f"there are {len(X):,} sequences but {len(rows):,} lists of times")
    for row, (own, length) in enumerate(zip(rows, X.lengths.tolist(), strict=True)):
        if isinstance(own, str | AbstractSet | Mapping) or not hasattr(own, "__len__"):
            raise TypeError(f"the times of sequence {row} must be a list; got a {type(own).__name__}")
        if len(own) != length:
            raise ValueError(f"sequence {row} has {length:,} sets but {len(own):,} times")
    counts, per_unit, dated = moments(list(chain.from_iterable(rows)), "times")
    if counts.dtype.kind == "f" and not (finite := np.isfinite(counts)).all():
        raise ValueError(f"the time of {X.locate(int(finite.argmin()))} is missing or infinite")
    falls = (counts[1:] < counts[:-1]) & (ragged.positions(X.sequence_offsets)[1:] > 0)
    if falls.any():
        raise ValueError(
            f"the time of {X.locate(int(falls.argmax()) + 1)} is earlier than the one before it: sort each "
            "sequence by time, or let gpuseq.from_events do so"
        )
    origins, filled = np.zeros(len(X), counts.dtype), X.lengths > 0
    origins[filled] = counts[X.sequence_offsets[:-1][filled]]
    # Whole numbers are subtracted before they become floats, so that large ones lose no digits.
    return with_times(X, (counts - np.repeat(origins, X.lengths)) / per_unit, origins / per_unit, dated)


def with_carried_times(X: Sequences, sequences: list) -> Sequences:
    """`X`, which was packed from these lists, with the times of those that came from other `Sequences`."""
    if TimedSequence not in map(type, sequences):
        return X
    timed = [type(own) is TimedSequence and own.times is not None for own in sequences]
    if not any(timed):
        return X
    carriers = [own for own, has_times in zip(sequences, timed, strict=True) if has_times]
    times, origins = np.full(len(X.set_offsets) - 1, np.nan), np.full(len(X), np.nan)
    times[np.repeat(timed, X.lengths)] = np.concatenate([own.times for own in carriers])
    origins[timed] = [own.origin for own in carriers]
    return with_times(X, times, origins, all(own.dated for own in carriers))


def moments(values: list, name: str) -> Moments:
    """Numbers, dates or durations, all of one sort. Text must be an ISO date, such as 2024-01-31."""
    types = set(map(type, values)) - {type(None)}
    if any(hasattr(kind, "start_time") or kind.__name__ == "NAType" for kind in types):
        return moments(list(map(_without_pandas, values)), name)
    if not any(issubclass(kind, str | date | np.datetime64 | timedelta | np.timedelta64) for kind in types):
        if bad := [kind for kind in types if not issubclass(kind, Real | Decimal) or kind is bool]:
            raise TypeError(f"{name} must be numbers or dates; got a {bad[0].__name__}")
        numbers = np.array(values)
        is_exact = numbers.dtype.kind in "iu" and np.abs(numbers.astype(float)).max(initial=0) < 2**62
        return Moments(numbers.astype(np.int64 if is_exact else np.float64), 1, False)
    dated = not any(issubclass(kind, timedelta | np.timedelta64) for kind in types)
    stamps = np.array([_stamp(value, dated, name) for value in values], "M8[us]" if dated else "m8[us]")
    counts = stamps.view(np.int64)
    missing = np.isnat(stamps)
    return Moments(np.where(missing, np.nan, counts) if missing.any() else counts, _MICROSECONDS_A_DAY, dated)


def _without_pandas(value: Any) -> Any:
    """A Period's time is its start, and NA is missing."""
    return None if type(value).__name__ == "NAType" else getattr(value, "start_time", value)


def _stamp(value: Any, dated: bool, name: str) -> Any:
    if value is None or value != value:
        return None
    if dated and isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(
                f"{name} must be numbers or dates such as 2024-01-31; got the text {value!r}"
            ) from None
    if not isinstance(value, date | np.datetime64 if dated else timedelta | np.timedelta64):
        raise TypeError(f"{name} must be all numbers, all dates or all durations; got {value!r} among others")
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def recounted(X: Sequences, origin: Any) -> Sequences:
    """`X.with_origin(origin)`."""
    times, origins = _own_times(X, "with_origin")
    if hasattr(origin, "items"):
        counts, per_unit, dated = moments(_for_each_id(origin, X, "origins"), "origins")
        _require_like(X, dated, "the origins are")
        if not (finite := np.isfinite(counts)).all():
            raise ValueError(f"the origin of {as_list(X.ids)[finite.argmin()]!r} is missing or infinite")
        moved = counts / per_unit
        shifts = moved - origins
    elif not isinstance(origin, str) or origin not in ORIGINS:
        raise ValueError(f"origin must be {', '.join(ORIGINS)} or a mapping from id to time; got {origin!r}")
    elif origin == "calendar":
        moved, shifts = np.zeros(len(X)), -origins
    else:
        ends = X.sequence_offsets[:-1] if origin == "first" else X.sequence_offsets[1:] - 1
        shifts = np.zeros(len(X))
        shifts[X.lengths > 0] = times[ends[X.lengths > 0]]
        moved = origins + shifts
    recount = times - np.repeat(shifts, X.lengths)
    return with_times(X, _to_clock(recount, X.dated), moved, X.dated)


def _to_clock(days: NDArray, dated: bool) -> NDArray:
    """Sums of fractions of a day, put back on whole microseconds, so that equal moments stay equal."""
    if not dated or not (days % 1).any():
        return days
    return np.where(days % 1 == 0, days, np.rint(days * _MICROSECONDS_A_DAY) / _MICROSECONDS_A_DAY)


def between(X: Sequences, start: Any, stop: Any) -> Sequences:
    """`X.between(start, stop)`."""
    times, origins = _own_times(X, "between")
    kept, bounds = np.ones(len(times), bool), []
    for name, bound, holds in ("start", start, np.greater_equal), ("stop", stop, np.less):
        if bound is None:
            continue
        (count,), per_unit, dated = moments([bound], name)
        if count != count:
            raise ValueError(f"{name} must be a time, or None for no bound; got {bound!r}")
        _require_like(X, dated, f"{name} is")
        limit = count / per_unit
        bounds.append((dated, limit))
        kept &= holds(times, np.repeat(_to_clock(limit - origins, True), X.lengths) if dated else limit)
    if len(bounds) == 2 and bounds[0][0] == bounds[1][0] and bounds[0] > bounds[1]:
        raise ValueError(f"start must not be after stop; got {start!r} and {stop!r}")
    return with_sets(X, ragged.offsets_of(kept)[X.sequence_offsets], np.flatnonzero(kept))


def _own_times(X: Sequences, call: str) -> tuple[NDArray, NDArray]:
    if X.times is None or X.origins is None:
        raise ValueError(
            f"{call} needs times, and these sequences have none: read them from a table of events, or give "
            "pack(..., times=). X.sliced cuts by position"
        )
    require_all_timed(X, call)
    return X.times, X.origins


def require_all_timed(X: Sequences, user: str) -> None:
    if X.times is not None and not X.has_times:
        if np.isnan(X.times).all():
            raise ValueError(
                f"{user} needs times, but the file told only their order: read it with date_format= "
                "(--date-format). `gpuseq describe` says why"
            )
        row = np.searchsorted(X.sequence_offsets, np.isnan(X.times).argmax(), side="right") - 1
        raise ValueError(
            f"{user} needs times for all the sequences or for none, but sequence {row} has none where others "
            "have: give them with pack(..., times=)"
        )


def _require_like(X: Sequences, dated: bool, subject: str) -> None:
    if dated and not X.dated:
        raise ValueError(f"{subject} given as a date, but the times of these sequences are numbers")


def _for_each_id(mapping: Any, X: Sequences, name: str) -> list:
    """Ids from a CSV file are text, so the key 7 serves for the id "7" where no key is "7"."""
    exact = dict(mapping.items())
    if len(exact) < len(mapping):
        raise ValueError(f"the {name} list an id more than once")
    ids = as_list(X.ids)
    if not all(map(exact.__contains__, ids)):
        as_text = {str(key): value for key, value in exact.items()}
        if lacking := [id for id in ids if id not in exact and str(id) not in as_text]:
            raise ValueError(
                f"the {name} lack {len(lacking):,} of the {len(X):,} ids, such as {lacking[0]!r}"
            )
        return [exact[id] if id in exact else as_text[str(id)] for id in ids]
    return [exact[id] for id in ids]
