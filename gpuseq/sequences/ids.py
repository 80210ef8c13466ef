"""Columns of ids: finding rows by id, and joining the ids of several collections."""

from collections.abc import Iterable, Sequence
from itertools import count, repeat
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import ragged


def are_positions(ids: NDArray) -> bool:
    return ids.dtype.kind == "i" and np.array_equal(ids, np.arange(len(ids)))


def as_list(values: Any) -> list:
    """Several values, or a lone one, as Python's own. Dates stay, as `tolist` may make them numbers."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    is_time = getattr(getattr(values, "dtype", None), "kind", "") == "M"
    return values.tolist() if hasattr(values, "tolist") and not is_time else list(values)


def rows_of(ids: NDArray, wanted: Any) -> NDArray[np.int64]:
    """The row of each wanted id. One that no row has, or that several have, is an error."""
    wanted, own = as_list(wanted), as_list(ids)
    slots = dict(zip(wanted, count()))
    slot_of_wanted = np.fromiter(map(slots.__getitem__, wanted), np.int64, len(wanted))
    slot_of_row = np.fromiter(map(slots.get, own, repeat(-1)), np.int64, len(own))
    found = np.flatnonzero(slot_of_row >= 0)
    holders = np.bincount(slot_of_row[found], minlength=len(wanted))[slot_of_wanted]
    if len(unknown := np.flatnonzero(holders == 0)):
        raise UnknownIdError(unknown_id(wanted[unknown[0]], len(unknown) - 1, own))
    if len(shared := np.flatnonzero(holders > 1)):
        raise ValueError(f"{holders[shared[0]]:,} sequences have the id {wanted[shared[0]]!r}")
    rows = np.empty(len(wanted), np.int64)
    rows[slot_of_row[found]] = found
    return rows[slot_of_wanted]


class UnknownIdError(KeyError, ValueError):
    """An id is a key, and an unknown one is a wrong value, so callers may catch either."""

    __str__ = ValueError.__str__


def unknown_id(id: Any, others: int, own: list) -> str:
    message = f"no sequence has the id {id!r}" + (f", nor {others:,} more of those asked for" * bool(others))
    if str(id) in (texts := list(map(str, own))):
        return f"{message}; there is {own[texts.index(str(id))]!r}, which is of another type"
    return f"{message}; the ids are {', '.join(map(repr, own[:5])) or 'none'}{', ...' * (len(own) > 5)}"


def joined(columns: Sequence[NDArray]) -> NDArray:
    """Ids or labels end to end. Columns of different kinds become objects, so that 1 never becomes 1.0."""
    filled = [column for column in columns if len(column)] or columns[:1]
    if len({column.dtype.kind for column in filled}) > 1:
        filled = [np.fromiter(as_list(column), object, len(column)) for column in filled]
    return np.concatenate(filled)


def joined_ids(columns: Sequence[NDArray], explicit: Sequence[bool]) -> NDArray:
    """The explicit ids as they are, and in place of each default one its position in the whole.

    If an explicit id is one of those positions, the default ones count on from the largest number instead.
    """
    offsets = ragged.offsets_of([len(column) for column in columns])
    if not any(explicit):
        return np.arange(offsets[-1])
    is_given = np.repeat(explicit, np.diff(offsets))
    given = joined([column for column, keep in zip(columns, explicit, strict=True) if keep])
    if (twice := _first_repeat(given)) is not None:
        first, second = ragged.owners(offsets)[is_given][list(twice)]
        where = f"twice in collection {first}" if first == second else f"in collections {first} and {second}"
        raise ValueError(
            f"the id {as_list(given[[twice[0]]])[0]!r} is {where}: leave one out, "
            "or give new ids with gpuseq.pack(X, ids=...)"
        )
    if is_given.all():
        return given
    whole = joined([given, _unused(np.flatnonzero(~is_given), as_list(given))])
    ids = np.empty_like(whole)
    ids[np.argsort(~is_given, kind="stable")] = whole
    return ids


def _first_repeat(ids: NDArray) -> tuple[int, int] | None:
    """The two rows of the first id that comes again."""
    if ids.dtype != object and (np.diff(np.sort(ids)) != 0).all():
        return None
    values, rows = as_list(ids), dict[Any, int]()
    if len(set(values)) == len(values):
        return None
    return next((rows[id], row) for row, id in enumerate(values) if rows.setdefault(id, row) != row)


def _unused(positions: NDArray[np.int64], given: list) -> NDArray:
    """The positions, or else new numbers. Text counts too, because 7 and "7" are one id in a CSV file."""
    taken = set(given)
    if taken.isdisjoint(numbers := positions.tolist()) and taken.isdisjoint(map(str, numbers)):
        return positions
    return numbered(first_number_after(np.fromiter(taken, object)), len(positions))


def first_number_after(ids: NDArray) -> int:
    """The least number from 0 on that is beyond every id that is a whole number, or spells one."""
    if ids.dtype.kind in "iu":
        return int(ids.max()) + 1 if (ids >= 0).any() else 0
    wholes = (
        id
        for id in as_list(ids)
        if (id.isdecimal() and len(id) < 100 if isinstance(id, str) else isinstance(id, Real) and id % 1 == 0)
    )
    return max(max(map(int, wholes), default=-1) + 1, 0)


def numbered(first: int, how_many: int) -> NDArray:
    return np.fromiter(range(first, first + how_many), np.int64 if first + how_many < 2**63 else object)
