"""A corpus that changes while it is searched."""

import os
import threading
from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import from_keys, to_keys
from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.neighbors import nearest
from gpuseq.io.index_file import StoredIndex, read_index, write_index
from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.measure.timing import require_comparable_times
from gpuseq.search.segments import Segment, as_one, tidied
from gpuseq.sequences import Sequences, replaced
from gpuseq.sequences.ids import UnknownIdError, as_list, first_number_after, joined, numbered, unknown_id
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress

_COPIED_SHARE = 32
"""If a filter leaves one sequence in this many, copying them out is quicker than passing over the rest."""


class Index:
    """Sequences under their ids, to be searched exactly, added to and removed from.

    Any thread may call any method. A search sees the index as it was before a change or after it.

    >>> index = Index({"ann": "abc", "bob": "xbc"})
    >>> index.add({"cy": "abd", "bob": "xyz"}).tolist()
    ['cy', 'bob']
    >>> index.search(["abc"], k=2)[1].tolist()
    [['ann', 'cy']]
    """

    def __init__(self, X: SequencesLike = (), measure: MeasureLike = "edit") -> None:
        self._measure, self._changing = as_measure(measure), threading.Lock()
        self._segments: tuple[Segment, ...] = ()
        self._next_id = 0
        X = pack(X)
        # A part of a collection keeps its default ids, so that results point into the whole.
        self.add(X if X.explicit_ids or len(np.unique(X.ids)) < len(X) else replaced(X, explicit_ids=True))

    @property
    def measure(self) -> Measure:
        return self._measure

    @property
    def sequences(self) -> Sequences:
        """What it holds, in the order of adding. That order also decides between equal distances."""
        segments = self._segments
        return as_one(segments) if segments else pack([])

    @property
    def ids(self) -> NDArray:
        """Those of `sequences`."""
        return joined([part.sequences.ids[part.is_held] for part in self._segments] or [np.arange(0)])

    def __len__(self) -> int:
        return sum(segment.held for segment in self._segments)

    def __contains__(self, id: Any) -> bool:
        return any(segment.rows_of([id])[0] >= 0 for segment in self._segments)

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} sequences, {self._measure!r}>"

    def __reduce__(self) -> tuple:
        return self._restored, tuple(self._stored())

    def search(
        self,
        queries: SequencesLike,
        k: int = 5,
        among: Any = None,
        *,
        backend: str = "auto",
        workers: int | None = None,
        progress: Progress = False,
        client: Any = None,
    ) -> tuple[NDArray[np.float32], NDArray]:
        """The distances and the ids of each query's `k` nearest, each of shape (len(queries), k).

        `among` lists the ids that may be returned. The keywords are those of `cdist`.
        """
        k, queries, segments = whole_number("k", k), pack(queries), self._segments
        if among is None:
            eligible = [(segment.sequences, segment.is_held, segment.held) for segment in segments]
        else:
            rows = _located(segments, list(dict.fromkeys(_listed_ids(among))))
            eligible = [_only(s.sequences, r) for s, r in zip(segments, rows, strict=True) if len(r)]
        if k > (count := sum(held for _, _, held in eligible)):
            where = "the index holds" if among is None else "among names"
            raise ValueError(f"k is {k}, but {where} only {count:,} sequence{'s' * (count != 1)}")
        require_memory((len(queries), k, 8), np.int64, f"{len(queries):,} x {k:,} neighbours", "lower k")

        keys: list[NDArray] = []
        ids: list[NDArray] = []
        for Y, allowed, held in eligible:
            job = Job(queries, Y, self._measure, y_is_corpus=True)
            executor = choose_executor(job, backend, workers, client, progress if 2 * held > count else False)
            distances, found = from_keys(nearest(job, min(k, held), executor, allowed))
            # Each segment's finds are in order, and so are the segments, so their places here settle ties.
            keys.append(to_keys(distances, sum(map(len, ids)) + np.arange(found.size).reshape(found.shape)))
            ids.append(Y.ids[found.ravel()])
        distances, places = from_keys(np.sort(np.hstack(keys), axis=1)[:, :k])
        return distances, joined(ids)[places]

    def add(self, Y: SequencesLike) -> NDArray:
        """Add sequences, and return their ids.

        A sequence with an explicit id replaces the one that has it, if any. One without gets a number
        that this index has never used.
        """
        Y = pack(Y)
        Job(Y[:1], Y, self._measure)  # What the measure refuses must not get in, to spoil every later search.
        with self._changing:
            segments = self._segments
            if segments:
                refuse_respelled(Y.items, segments[0].sequences.item_codes, "the new sequences and the index")
            for segment in segments if self._measure.is_timed else ():
                require_comparable_times(segment.sequences, Y, 0, "the index and the new sequences")
            ids = Y.ids.copy() if Y.explicit_ids else numbered(self._next_id, len(Y))
            added = Segment.of(replaced(Y, ids=ids, explicit_ids=True))
            if len(added.rows) < len(Y):
                _refuse_repeats(as_list(ids))
            given = list(added.rows) if Y.explicit_ids and segments else []
            _refuse_twins(segments, given)
            kept = [segment.without((rows := segment.rows_of(given))[rows >= 0]) for segment in segments]
            self._segments = tidied([*kept, added])
            self._next_id = max(self._next_id, first_number_after(ids))
        return ids.copy()

    def remove(self, ids: Any) -> None:
        """Remove the sequences with these ids. If one is unknown or repeated, nothing is removed."""
        ids = _listed_ids(ids)
        _refuse_repeats(ids)
        with self._changing:
            self._segments = tidied(list(map(Segment.without, self._segments, _located(self._segments, ids))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sequences and the measure to one file, whose name should end in `.index`."""
        write_index(path, self._stored())

    @classmethod
    def load(cls, path: str | os.PathLike[str], measure: MeasureLike | None = None) -> "Index":
        """Read a saved index. `measure` replaces the saved one, and is needed if that had a function."""
        return cls._restored(*read_index(path, None if measure is None else as_measure(measure)))

    def _stored(self) -> StoredIndex:
        with self._changing:
            segments, next_id = self._segments, self._next_id
        return StoredIndex(as_one(segments) if segments else pack([]), self._measure, next_id)

    @classmethod
    def _restored(cls, sequences: Sequences, measure: Measure, next_id: int) -> "Index":
        index = cls(sequences, measure)
        index._next_id = max(index._next_id, next_id)
        return index


def _listed_ids(ids: Any) -> list:
    listed = as_list(ids)
    if listed and all(isinstance(id, bool | np.bool_) for id in listed):
        raise TypeError("give ids, not a mask: index.ids[mask] turns one into the other")
    return listed


def _located(segments: tuple[Segment, ...], ids: list) -> list[NDArray[np.int64]]:
    """For each segment, the rows of those ids that it holds. Each id must be in one."""
    rows, missing = [], ids
    for segment in segments:
        found = segment.rows_of(missing)
        rows.append(found[found >= 0])
        missing = [missing[place] for place in np.flatnonzero(found < 0).tolist()]
    if missing:
        held = chain.from_iterable(as_list(segment.sequences.ids[segment.is_held]) for segment in segments)
        raise UnknownIdError(unknown_id(missing[0], len(missing) - 1, list(held)))
    return rows


def _only(Y: Sequences, rows: NDArray[np.int64]) -> tuple[Sequences, NDArray[np.bool_], int]:
    if len(rows) * _COPIED_SHARE < len(Y):
        return Y[np.sort(rows)], np.ones(len(rows), bool), len(rows)
    return Y, np.bincount(rows, minlength=len(Y)) > 0, len(rows)


def _refuse_repeats(ids: list) -> None:
    for id, times in Counter(ids).most_common(1):
        if times > 1:
            raise ValueError(f"the id {id!r} is given {times} times, and must be given once")


def _refuse_twins(segments: tuple[Segment, ...], ids: list) -> None:
    """Ids from a CSV file are text. "7" would be added beside 7, when it was meant to replace it."""
    twins = {str(id): id for id in ids if type(id) is int}
    numbers = (id for id in ids if isinstance(id, str) and id.isdecimal() and len(id) < 100)
    others: dict[Any, Any] = {**twins, **{int(id): id for id in numbers if str(int(id)) == id}}
    for segment in segments:
        for twin in np.fromiter(others, object)[segment.rows_of(list(others)) >= 0]:
            raise ValueError(
                f"the id {others[twin]!r} is new, but the index has {twin!r}, which is of another type: "
                "give all ids the same type"
            )
