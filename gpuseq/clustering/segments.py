"""Fitted clusters, as the rule that places any sequence in one of them or in none.

The labels of a clustering are those that its rule gives, so `predict` cannot disagree with them.
"""

import dataclasses
import os
from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.distances import parts
from gpuseq.clustering.medoids import closest
from gpuseq.clustering.related import related_to_any
from gpuseq.io.archive import Contents, Layout, reading_archive, write_archive
from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.pairwise import cdist, mean_distances
from gpuseq.search.neighbors import kneighbors
from gpuseq.sequences import Sequences, replaced
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.progress import Progress, reporting

NOISE = -1
_LAYOUT = Layout("clusters", 1, "file of clusters", "load_clusters")


class Placement(NamedTuple):
    """For each sequence: its cluster or -1, its distance from that cluster, and its margin to the next.

    A sequence in no cluster has the distance of the nearest, and a margin of 0. With only one cluster, the
    margins are NaN.
    """

    labels: NDArray[np.intp]
    distances: NDArray[np.float64]
    margins: NDArray[np.float64]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Segments:
    """Clusters that can place new sequences. `gpuseq.load_clusters` returns one.

    Attributes:
        measure: The measure that they were found under.
        sequences: Those that new sequences are compared with.
        numbers: The label of each *slot*, or -1 if it stayed empty. Slots keep the order in which they were
            fitted, because that order settles ties, while labels count from the largest cluster.
    """

    measure: Measure
    sequences: Sequences
    numbers: NDArray[np.intp]

    rule: ClassVar[str]

    def predict(self, Y: SequencesLike, **engine: Any) -> NDArray[np.intp]:
        """Each sequence's cluster, or -1. The keywords are those of `place`."""
        return self.place(Y, **engine).labels

    def place(
        self,
        Y: SequencesLike,
        *,
        backend: str = "auto",
        workers: int | None = None,
        progress: Progress = False,
        client: Any = None,
    ) -> Placement:
        """Each sequence's cluster, distance and margin. The keywords are those of `cdist`."""
        Y, bulk = pack(Y), {"measure": self.measure, "backend": backend, "workers": workers, "client": client}
        found = Placement(np.full(len(Y), NOISE), np.full(len(Y), np.nan), np.full(len(Y), np.nan))
        with reporting(progress, len(Y)) as report:
            for rows, part in parts(Y, 4 * len(self.numbers)) if self.count else ():

                def advance(done: float, total: float, rows: slice = rows) -> None:
                    report(rows.start + (rows.stop - rows.start) * done / max(total, 1))

                placed = self._placed(part, bulk | {"progress": advance if progress else False})
                for whole, values in zip(found, placed, strict=True):
                    whole[rows] = values
        return found

    def _placed(self, Y: Sequences, bulk: dict[str, Any]) -> Placement:
        distances, costs = self._costs(Y, bulk)
        costs = np.where(self.numbers == NOISE, np.inf, costs)
        slots, rows = self._slots(Y, costs, bulk), np.arange(len(Y))
        labels = np.append(self.numbers, NOISE)[slots]
        slots = np.where(labels == NOISE, costs.argmin(axis=1), slots)
        own, costs[rows, slots] = costs[rows, slots], np.inf
        margins = np.where(labels == NOISE, 0, costs.min(axis=1) - own) if self.count > 1 else own * np.nan
        return Placement(labels, distances[rows, slots], margins)

    def _costs(self, Y: Sequences, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
        """By sequence and slot: the distances to report, and the costs that margins are taken from."""
        raise NotImplementedError

    def _slots(self, Y: Sequences, costs: NDArray, bulk: dict[str, Any]) -> NDArray[np.intp]:
        """Each sequence's slot, or NOISE."""
        raise NotImplementedError

    def _is_sound(self) -> bool:
        """Whether the arrays of a loaded file fit each other."""
        raise NotImplementedError

    @property
    def count(self) -> int:
        """The number of clusters."""
        return int(np.count_nonzero(self.numbers != NOISE))

    @property
    def items(self) -> list[Hashable]:
        """Those that the sequences hold or the measure names."""
        parents = self.measure.hierarchy.parents if self.measure.hierarchy else ()
        return [*self.sequences.items, *(self.measure.item_weights or ()), *parents]

    @property
    def slots_by_label(self) -> NDArray[np.intp]:
        return np.argsort(self.numbers)[len(self.numbers) - self.count :]

    def numbered(self, X: Sequences, weights: NDArray, bulk: dict[str, Any]) -> tuple[Self, Placement]:
        """Place `X`, and number the clusters from the one that gets the most weight."""
        engine = {name: value for name, value in bulk.items() if name != "measure"}
        found = self.place(X, **engine)
        placed = found.labels != NOISE
        renumbered = ranked(found.labels[placed], weights[placed], len(self.numbers))
        segments = dataclasses.replace(self, numbers=renumbered)
        if segments.count < self.count:
            # Some margins were taken to a slot that is now gone.
            return segments, segments.place(X, **engine)
        return segments, found._replace(labels=np.append(renumbered, NOISE)[found.labels])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `load_clusters`. It holds `sequences`, but not their ids, labels or dates."""
        own = [field.name for field in dataclasses.fields(self)][2:]
        fields = {"rule": self.rule} | {name: np.asarray(getattr(self, name)).tolist() for name in own}
        contents = Contents(_anonymous(self.sequences, self.measure), self.measure, fields)
        write_archive(path, _LAYOUT, contents, ids=False)

    def __repr__(self) -> str:
        return f"<Segments: {self.count:,} clusters, by {self.rule}, with {self.measure}>"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ByGroups(Segments):
    """The rule of k-groups: the least mean distance to a group's members, less its discrepancy over its size.

    Attributes:
        slots, weights: Those of each of `sequences`.
        spreads: Each slot's discrepancy over its size.
    """

    slots: NDArray[np.intp]
    weights: NDArray[np.float64]
    spreads: NDArray[np.float64]

    rule = "groups"

    def _costs(self, Y: Sequences, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
        means = mean_distances(Y, self.sequences, self.slots, self.weights, **bulk)
        return means, means - self.spreads

    def _slots(self, Y: Sequences, costs: NDArray, bulk: dict[str, Any]) -> NDArray[np.intp]:
        return np.where(related_to_any(Y, self.sequences, bulk), costs.argmin(axis=1), NOISE)

    def _is_sound(self) -> bool:
        each_sequence = self.slots.shape == self.weights.shape == (len(self.sequences),)
        each_slot = np.array_equal(np.unique(self.slots), np.arange(len(self.numbers)))
        return each_sequence and each_slot and self.spreads.shape == self.numbers.shape


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ByMedoids(Segments):
    """The nearest medoid. `sequences` holds one for each slot."""

    rule = "medoids"

    def _costs(self, Y: Sequences, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
        distances = cdist(Y, self.sequences, **bulk).astype(np.float64)
        return distances, distances

    def _slots(self, Y: Sequences, costs: NDArray, bulk: dict[str, Any]) -> NDArray[np.intp]:
        return nearest_medoids(Y, self.sequences, *closest(costs), related_to_any(Y, self.sequences, bulk))

    def _is_sound(self) -> bool:
        return len(self.numbers) == len(self.sequences)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ByNeighbor(Segments):
    """The cluster of the nearest fitted sequence, for methods whose clusters may have any shape.

    Attributes:
        slots: That of each of `sequences`, or NOISE.
        medoids: Each slot's position in `sequences`. Distances and margins are taken to these.
        radius: A sequence with no neighbour within it is in no cluster. None sets no limit.
    """

    slots: NDArray[np.intp]
    medoids: NDArray[np.intp]
    radius: float | None

    rule = "neighbor"

    def _costs(self, Y: Sequences, bulk: dict[str, Any]) -> tuple[NDArray, NDArray]:
        distances = cdist(Y, self.sequences[self.medoids], **bulk).astype(np.float64)
        return distances, distances

    def _slots(self, Y: Sequences, costs: NDArray, bulk: dict[str, Any]) -> NDArray[np.intp]:
        found = kneighbors(Y, self.sequences, 1, **bulk)
        distances, nearest = found[0][:, 0], found[1][:, 0]
        placed = _is_copy(Y, self.sequences, nearest, distances)
        if len(others := np.flatnonzero(~placed)):
            placed[others] = related_to_any(Y[others], self.sequences[self.slots != NOISE], bulk)
        if self.radius is not None:
            placed &= distances <= np.float32(self.radius)
        return np.where(placed, self.slots[nearest], NOISE)

    def _is_sound(self) -> bool:
        size, count = len(self.sequences), len(self.numbers)
        shapes = (self.slots.shape, self.medoids.shape) == ((size,), (count,))
        return shapes and _are_within(self.slots, NOISE, count) and _are_within(self.medoids, 0, size)


def nearest_medoids(
    Y: Sequences, medoids: Sequences, nearest: NDArray, distances: NDArray, related: NDArray
) -> NDArray[np.intp]:
    """Each sequence's `nearest` medoid, or NOISE if it is `related` to none.

    A medoid is in its own cluster even if it has no items, and so are its copies.
    """
    return np.where(related | _is_copy(Y, medoids, nearest, distances), nearest, NOISE)


def _is_copy(Y: Sequences, others: Sequences, nearest: NDArray, distances: NDArray) -> NDArray[np.bool_]:
    # The lengths must agree too, as partial distance puts the empty sequence at 0 from all.
    return (distances == 0) & (Y.lengths == others.lengths[nearest])


def ranked(slots: NDArray, weights: NDArray, count: int) -> NDArray[np.intp]:
    """For each of `count` slots, its place by the weight of its sequences; NOISE if it has none."""
    sizes = np.bincount(slots, weights, count)
    return np.where(sizes > 0, np.argsort(np.argsort(-sizes, kind="stable")), NOISE)


def load_clusters(path: str | os.PathLike[str], *, measure: MeasureLike | None = None) -> Segments:
    """Open what `found.save` or `gpuseq cluster --save` wrote, to `predict` or `place` new sequences.

    The file holds no code. If a cost of the measure was a function, give the same `measure` again.
    """
    with reading_archive(path, _LAYOUT, None if measure is None else as_measure(measure)) as stored:
        kind = {kind.rule: kind for kind in (ByGroups, ByMedoids, ByNeighbor)}[stored.fields["rule"]]
        own = {field.name: _loaded(field.name, stored.fields) for field in dataclasses.fields(kind)[2:]}
        segments = kind(stored.measure, stored.sequences, **own)
        if not (_are_within(segments.numbers, NOISE, len(segments.numbers)) and segments._is_sound()):
            raise ValueError("its clusters do not fit its sequences")
        return segments


def _loaded(name: str, fields: dict[str, Any]) -> Any:
    if name == "radius":
        return None if fields[name] is None else float(fields[name])
    return np.array(fields[name], np.float64 if name in ("weights", "spreads") else np.intp)


def _are_within(values: NDArray, least: int, stop: int) -> bool:
    return values.ndim == 1 and bool(((values >= least) & (values < stop)).all())


def _anonymous(X: Sequences, measure: Measure) -> Sequences:
    """`X` with only what prediction needs: no labels, no dates, and no item that it does not hold."""
    used, codes = np.unique(X.codes, return_inverse=True)
    timed = measure.is_timed and X.times is not None
    return replaced(
        X,
        codes=codes.astype(np.int32),
        items=tuple(X.items[code] for code in used.tolist()),
        labels=None,
        times=X.times if timed else None,
        origins=np.zeros(len(X)) if timed else None,
    )
