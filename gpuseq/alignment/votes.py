"""What many sequences say of a centre to which they are aligned: which items it holds, and which it lacks."""

import dataclasses
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.alignment.recurrence import UNPAIRED
from gpuseq.sequences import Sequences, ragged

_ITEMS_AT_ONCE = 1 << 20
_MOST_BALLOTS = 1 << 21
_ROUNDING = 1e-9
"""A sum of shares that should equal the support may fall this far short of it."""


class Centre(NamedTuple):
    """`items` has a row for each step, a column for each item, and a last one for the empty set."""

    items: csr_array
    times: NDArray[np.float64]

    @property
    def key(self) -> tuple[bytes, bytes]:
        return self.items.indptr.astype(np.int64).tobytes(), self.items.indices.astype(np.int64).tobytes()


@dataclasses.dataclass
class Voters:
    """Sequences, with each one's share of the votes and each set's time."""

    X: Sequences
    shares: NDArray[np.float64]
    times: NDArray[np.float64]

    def items(self, sets: slice | NDArray) -> csr_array:
        """These sets, in the form of `Centre.items`."""
        offsets, codes = ragged.take(self.X.set_offsets, sets, self.X.codes)
        is_empty, empty = np.diff(offsets) == 0, len(self.X.items)
        codes, offsets = (
            np.insert(codes, offsets[:-1][is_empty], empty),
            offsets + ragged.offsets_of(is_empty),
        )
        return csr_array((np.ones(len(codes)), codes, offsets), (len(is_empty), empty + 1))

    def owners(self, sets: NDArray) -> NDArray[np.intp]:
        return np.searchsorted(self.X.sequence_offsets, sets, "right") - 1


class Votes:
    """The count of one alignment of all the voters.

    Attributes:
        shares: For each step of the old centre and each item, the share of the voters that hold it there.
        steps: The steps at which some item has the support.
        kept: The centre of those steps and items, each step at the median time of the sets that back it.
    """

    def __init__(self, voters: Voters, partners: NDArray, length: int, support: float) -> None:
        self.voters, self.partners, self.support = voters, partners, support
        paired = np.flatnonzero(partners != UNPAIRED)
        cuts = ragged.cuts_of(voters.X.set_sizes[paired] + 1, _ITEMS_AT_ONCE)
        parts = [paired[start:stop] for start, stop in pairwise(cuts)]
        self.shares = csr_array((length, len(voters.X.items) + 1))
        for sets in parts:
            votes = voters.shares[voters.owners(sets)], (partners[sets], np.arange(len(sets)))
            self.shares += csr_array(votes, (length, len(sets))) @ voters.items(sets)
        self.shares.sort_indices()
        held = self.shares >= support * (1 - _ROUNDING)
        self.steps = np.flatnonzero(np.diff(held.indptr))
        # A set backs its step if it holds one of the items that are kept there.
        self._backers = np.concatenate(
            [sets[np.diff(held[partners[sets]].multiply(voters.items(sets)).indptr) > 0] for sets in parts]
        )
        self.kept = Centre(held[self.steps], np.maximum.accumulate(self._median_times()))

    @property
    def score(self) -> float:
        """How much of a typical voter the kept centre holds, in items."""
        return float(self.shares[self.steps].multiply(self.kept.items).sum())

    def _median_times(self) -> NDArray[np.float64]:
        sets = self._backers[np.lexsort((self.voters.times[self._backers], self.partners[self._backers]))]
        running = np.append(0, np.cumsum(self.voters.shares[self.voters.owners(sets)]))
        starts, stops = (np.searchsorted(self.partners[sets], self.steps, side) for side in ("left", "right"))
        middles = np.searchsorted(running, (running[starts] + running[stops]) / 2 - _ROUNDING) - 1
        return self.voters.times[sets[middles.clip(starts, stops - 1)]]

    def grown(self, support: float) -> Centre:
        """The kept centre, with a new step wherever so many voters have an item to spare.

        A set that backs no step could stand in any gap between the steps that its neighbours back, so it
        votes for all of those. A new step starts with one item; the next count finds its others.
        """
        gaps, codes, times = self._proposals(support * (1 - _ROUNDING))
        length, width = self.kept.items.shape
        bounds = np.concatenate([[-np.inf], self.kept.times, [np.inf]])
        order = np.argsort(np.append(gaps, np.arange(length)), kind="stable")
        times = np.append(times.clip(bounds[gaps], bounds[gaps + 1]), self.kept.times)[order]
        all_codes = np.append(codes, self.kept.items.indices)
        all_offsets = np.append(np.arange(len(codes)), self.kept.items.indptr + len(codes))
        items = csr_array((np.ones(len(all_codes), bool), all_codes, all_offsets), (len(order), width))
        return Centre(items[order], np.maximum.accumulate(times))

    def _proposals(self, support: float) -> tuple[NDArray, NDArray, NDArray]:
        """The gap, the item and the time of each new step. Gap g lies before step g."""
        sets, first, last = self._spare_sets()
        spare, gap_count = self.voters.items(sets), len(self.steps) + 1
        rows, codes = ragged.owners(spare.indptr), spare.indices.astype(np.int64)
        owners = self.voters.owners(sets)[rows]
        # A voter with the same item to spare three times in one gap votes for a first, second and third copy.
        places = (codes * len(self.voters.X) + owners) * gap_count + first[rows]
        order = np.argsort(places, kind="stable")
        copies = np.arange(len(order)) - np.searchsorted(places[order], places[order])
        rows, shares, most_copies = rows[order], self.voters.shares[owners[order]], copies.max(initial=0) + 1
        motions, ballots = np.unique(codes[order] * most_copies + copies, return_inverse=True)

        totals = np.bincount(ballots, shares)
        leading = np.argsort(-totals, kind="stable")[: _MOST_BALLOTS // gap_count + 1]
        leading = np.sort(leading[totals[leading] >= support])
        if not len(leading):
            return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        counted = np.isin(ballots, leading)
        rows, shares, ballots = rows[counted], shares[counted], np.searchsorted(leading, ballots[counted])

        def by_gap(values: NDArray) -> NDArray:
            changes = np.zeros((len(leading), gap_count + 1))
            np.add.at(changes, (ballots, first[rows]), values)
            np.subtract.at(changes, (ballots, last[rows] + 1), values)
            return changes.cumsum(axis=1)

        votes, codes = by_gap(shares), motions[leading] // most_copies
        chosen, gaps = _winners(votes, codes, support)
        return (
            gaps,
            codes[chosen],
            by_gap(shares * self.voters.times[sets[rows]])[chosen, gaps] / votes[chosen, gaps],
        )

    def _spare_sets(self) -> tuple[NDArray, NDArray, NDArray]:
        """The sets that back no step, and the first and the last gap in which each could stand."""
        is_spare = np.ones(len(self.partners), bool)
        is_spare[self._backers] = False
        sets = np.flatnonzero(is_spare)
        owners, after = self.voters.owners(sets), np.searchsorted(self._backers, sets)
        # Both lists end with a stand-in, which belongs to no voter, for the sets before or after all backers.
        backing = np.append(self.voters.owners(self._backers), -1)
        steps = np.append(np.searchsorted(self.steps, self.partners[self._backers]), 0)
        first = np.where(backing[after - 1] == owners, steps[after - 1] + 1, 0)
        return sets, first, np.where(backing[after] == owners, steps[after], len(self.steps))


def _winners(votes: NDArray, codes: NDArray, support: float) -> tuple[NDArray, ...]:
    """The rows of `votes` that become steps, and their gaps. An item's rows are its copies, in order.

    The same sets vote in neighbouring gaps, so an item takes only the best of each run of gaps in which it
    has the support. A gap takes only its best item, since the order of two is not yet known.
    """
    rows, gaps = np.nonzero((votes >= support) & (np.diff(codes, prepend=-1) != 0)[:, None])
    runs = np.cumsum(np.diff(rows * votes.shape[1] + gaps, prepend=-2) > 1)
    best = np.argsort(-votes[rows, gaps].round(9), kind="stable")
    for rivals in runs, gaps:
        best = best[np.sort(np.unique(rivals[best], return_index=True)[1])]
    winners = np.full(votes.shape[1], -1)
    winners[gaps[best]] = codes[rows[best]]
    return np.nonzero((votes >= support) & (codes[:, None] == winners))
