"""Whether given groups of sequences differ: an analysis of variance on distances.

This is the discrepancy analysis of Studer, Ritschard, Gabadinho and Müller, which ecologists know as
PERMANOVA. The p-value comes from giving the sequences to the groups again at random.
"""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.backends.choice import thread_count
from gpuseq.clustering.discrepancy import discrepancies, share_explained
from gpuseq.clustering.distances import Distances, in_order, relative_weights, weighted_sample
from gpuseq.clustering.medoids import matrix_fits
from gpuseq.clustering.methods import BY_LENGTH
from gpuseq.clustering.tables import Table, counted, percent, shown_label
from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.sequences.labels import case_weights, number_labels
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.simd.compiling import compiled
from gpuseq.simd.vectors import aligned, fma, load, select, splat, store
from gpuseq.support.checks import whole_number
from gpuseq.support.progress import Progress, reporting
from gpuseq.support.thresholds import thresholds

SIGNIFICANCE = 0.05
_LANES = 16
# The groups and weights of this many columns stay in the first-level cache while every row passes.
_COLUMNS = 128
# A permutation that only renames the groups, or swaps equal sequences, must count as a tie despite rounding.
_TIE = 1e-11


class Group(NamedTuple):
    """`spread` is the discrepancy over the size: half the mean distance between two members."""

    name: Any
    size: int
    share: float
    spread: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare_groups` found. It prints as a table and a verdict.

    Attributes:
        pseudo_r2: The share of the discrepancy that the groups explain.
        pseudo_f: The discrepancy between the groups over that within them, each by its degrees of freedom.
        p_value: The share of permutations, counting the data itself as one, that explain as much or more.
        groups: Each one's name, size, share of the weight and spread, in sorted order.
        setting: The data and the test, in words.
    """

    pseudo_f: float
    pseudo_r2: float
    p_value: float
    groups: list[Group]
    setting: str

    @property
    def verdict(self) -> str:
        finding = (
            "The groups differ" if self.p_value <= SIGNIFICANCE else "No clear sign that the groups differ"
        )
        share = percent(self.pseudo_r2)
        return (
            f"{finding} (p = {self.p_value:.3g}): they explain {share} of the differences between sequences."
        )

    def __repr__(self) -> str:
        rows = [
            [shown_label(g.name), f"{g.size:,}", f"{g.share:.0%}", f"{g.spread:.4g}"] for g in self.groups
        ]
        table = Table("", ["group", "size", "share", "spread"], rows)
        figures = f"Pseudo F {self.pseudo_f:z.7g}, pseudo R2 {self.pseudo_r2:z.7g}."
        return f"{self.setting}\n\n{table}\n\n{figures}\n{self.verdict}"


def compare_groups(
    X: SequencesLike,
    groups: Iterable[Any] | None = None,
    weights: ArrayLike | None = None,
    *,
    permutations: int = 999,
    seed: int = 0,
    measure: MeasureLike = BY_LENGTH,
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> Comparison:
    """Test whether the sequences of some groups, such as men and women, differ.

    Args:
        X: The sequences.
        groups: A label for each; by default, the labels that `X` holds. Sequences with none are left out.
        weights: A weight for each sequence, 0 or more, as in a survey. Only their ratios matter.
        permutations: The least possible p-value is 1 over one more than this.
        seed: Fixes the permutations.
        measure: A symmetric measure; edit by length by default, as in `cluster`.
        backend, workers, progress, client: As in `cdist`.
    """
    whole_number("permutations", permutations)
    rng, measure = np.random.default_rng(whole_number("seed", seed, 0)), as_measure(measure)
    require_symmetric(measure, "compare_groups")
    X = pack(X, labels=groups)
    if X.labels is None:
        raise ValueError("the sequences have no groups: pass groups=, or name a table's column with --label")
    names, numbers = number_labels(X.labels, len(X), "groups")
    has_group = numbers != (names.index(None) if None in names else -1)
    weights = in_order(weights, X)
    case_weights(weights, numbers, names)
    relative = relative_weights(weights, len(X)) if len(X) else np.empty(0)
    rows = np.flatnonzero(has_group & (relative > 0))
    present, numbers = np.unique(numbers[rows], return_inverse=True)
    if not 2 <= len(present) < len(rows):
        raise ValueError(
            "comparing takes at least two groups, and more sequences than groups; "
            f"got {counted(len(rows), 'sequence')} in {counted(len(present), 'group')}"
        )
    bulk = {
        "measure": measure,
        "backend": backend,
        "workers": workers,
        "progress": progress,
        "client": client,
    }
    whole = Distances(X if len(rows) == len(X) else X[rows], bulk, relative[rows])

    tested = whole if matrix_fits(len(whole)) else _balanced_sample(whole, numbers, rng)
    p_value = _p_value(tested, np.unique(numbers[tested.rows], return_inverse=True)[1], permutations, rng)
    within, total = discrepancies(whole, numbers)
    r2 = share_explained(within.sum(), total)
    pseudo_f = r2 / (1 - r2) * (len(rows) - len(present)) / (len(present) - 1) if r2 < 1 else math.inf

    sizes, totals = np.bincount(numbers).tolist(), np.bincount(numbers, whole.weights)
    shares, spreads = (totals / totals.sum()).tolist(), (within / totals).tolist()
    left_out = f", leaving out {len(X) - len(rows):,} with no group or no weight" * (len(rows) < len(X))
    weighted = "" if weights is None else "case weights and "
    setting = (
        f"{len(rows):,} sequences in {len(present):,} groups{left_out}.\n"
        f"With {weighted}{measure}, and {counted(permutations, 'permutation')}"
        f"{f' of a sample of {len(tested):,}' * (tested is not whole)}."
    )
    described = list(map(Group, (names[number] for number in present), sizes, shares, spreads))
    return Comparison(pseudo_f, r2, p_value, described, setting)


def _balanced_sample(whole: Distances, groups: NDArray, rng: np.random.Generator) -> Distances:
    """Small groups are drawn more often, as they limit the power of the test. It stays valid."""
    size = max(thresholds().clustering_sample, thresholds().clustering_matrix // 2)
    size = size if matrix_fits(size) else thresholds().clustering_sample
    legacy = np.random.RandomState(rng.integers(2**32))
    return whole.part(weighted_sample(1 / np.bincount(groups)[groups], size, legacy)[0])


def _p_value(sequences: Distances, groups: NDArray, permutations: int, rng: np.random.Generator) -> float:
    """A weight stays with its group and not with its sequence, because surveys weigh by such groups."""
    matrix, weights, bulk = sequences.matrix, sequences.weights, sequences.bulk
    # By sequence, what a permutation hands to another: its group, its weight, and its share of the group.
    roles = np.array([groups, weights, weights / np.bincount(groups, weights)[groups]])
    unmoved = np.broadcast_to(np.arange(len(groups)), (_LANES, len(groups)))

    def unexplained(orders: NDArray) -> NDArray:
        dealt = (
            role.take(orders.T.ravel(), out=aligned(orders.size, np.float64), mode="clip") for role in roles
        )
        within, total = _pair_sums(matrix, *dealt)
        return within / np.where(total > 0, total, 1)

    def batch(count: int, rng: np.random.Generator) -> NDArray:
        return unexplained(rng.permuted(unmoved, axis=1))[:count]

    observed = unexplained(unmoved)[0]
    counts = np.diff([*range(0, permutations, _LANES), permutations])
    as_good = 1
    with (
        ThreadPoolExecutor(thread_count(bulk["workers"])) as pool,
        reporting(bulk["progress"], len(counts), "permutations") as report,
    ):
        for done, found in enumerate(pool.map(batch, counts, rng.spawn(len(counts))), 1):
            as_good += int(np.count_nonzero(found <= observed * (1 + _TIE)))
            report(done)
    return as_good / (permutations + 1)


@compiled
def _pair_sums(
    matrix: NDArray, groups: NDArray, weights: NDArray, shares: NDArray
) -> tuple[NDArray, NDArray]:
    """The groups' total discrepancy, and the whole's times its weight, with one permutation in each lane."""
    within, total = np.zeros(_LANES), np.zeros(_LANES)
    for first in range(0, len(matrix), _COLUMNS):
        for i in range(first + 1, len(matrix)):
            row, group = matrix[i], load(groups, i * _LANES, _LANES)
            to_own = to_all = splat(0.0, np.float64, _LANES)
            for j in range(first, min(i, first + _COLUMNS)):
                term = load(weights, j * _LANES, _LANES) * np.float64(row[np.uint64(j)])
                to_all = to_all + term
                to_own = select(load(groups, j * _LANES, _LANES) == group, to_own + term, to_own)
            store(within, 0, fma(to_own, load(shares, i * _LANES, _LANES), load(within, 0, _LANES)))
            store(total, 0, fma(to_all, load(weights, i * _LANES, _LANES), load(total, 0, _LANES)))
    return within, total
