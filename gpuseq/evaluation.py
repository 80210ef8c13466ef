"""Which distance suits labelled sequences, and whether their order matters."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.kgroups import partition_groups
from gpuseq.clustering.medoids import partition_matrix
from gpuseq.measure import Measure, require_symmetric
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.edits import shuffled
from gpuseq.sequences.labels import number_labels
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import require_keywords, whole_number
from gpuseq.support.extras import needs_extra
from gpuseq.support.progress import Progress, reporting

TEST_SHARE = 0.3
MEDOID_RUNS = 5
# The measure under test is the best of four, so chance alone would too often give it two standard errors.
STANDARD_ERRORS = 2.5


class Score(NamedTuple):
    """One measure's k-NN accuracy on each split, and how its clusters agree with the labels.

    `ari` and `ami` are those of k-medoids, which Piernik and Morzy used.
    """

    accuracies: NDArray[np.float64]
    ari: float
    ami: float
    kgroups_ari: float
    kgroups_ami: float

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def spread(self) -> float:
        """The standard deviation of the accuracy over the splits."""
        return float(self.accuracies.std(ddof=1))

    def beats(self, other: "Score") -> bool:
        """Whether the lead is beyond chance, with Nadeau and Bengio's correction for overlapping splits."""
        leads = self.accuracies - other.accuracies
        error = leads.std(ddof=1) * math.sqrt(1 / len(leads) + TEST_SHARE / (1 - TEST_SHARE))
        return bool(leads.mean() > STANDARD_ERRORS * error)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. It prints as a table and a verdict.

    Attributes:
        scores: By name: "bag", "edit", "partial", "edit by length", "partial by length", and last the
            control, which is `best_ordered` again with each sequence's sets shuffled.
        best_ordered: The most accurate of the four measures that see order.
        baseline: The accuracy of always answering with the largest class.
        setting: The data and the protocol, in words.
    """

    scores: dict[str, Score]
    best_ordered: str
    baseline: float
    setting: str

    @property
    def control(self) -> Score:
        return self.scores[f"{self.best_ordered}, shuffled"]

    @property
    def order_matters(self) -> bool:
        """Whether shuffling lowers accuracy. Beating the bag is no proof, as a bag also ignores length."""
        return self.scores[self.best_ordered].beats(self.control)

    @property
    def verdict(self) -> str:
        name, best, bag = self.best_ordered, self.scores[self.best_ordered], self.scores["bag"]
        finding = "Order matters" if self.order_matters else "No clear sign that order matters"
        against_bag = "beats" if best.beats(bag) else "loses to" if bag.beats(best) else "is on a par with"
        return (
            f"{finding}: {name} scores {best.accuracy:.3f}, and {self.control.accuracy:.3f} with the sets "
            f"shuffled.\nIt {against_bag} the bag ({bag.accuracy:.3f}). "
            f"Always naming the largest class scores {self.baseline:.3f}."
        )

    def __repr__(self) -> str:
        rows = [
            f"{name:<28}{score.accuracy:8.3f} {score.spread:7.3f}"
            f"{score.kgroups_ari:z9.3f} {score.kgroups_ami:z6.3f}{score.ari:z9.3f} {score.ami:z6.3f}"
            for name, score in self.scores.items()
        ]
        methods = f"{'k-groups':>60}{'k-medoids':>16}"
        header = f"{'measure':<28}accuracy {'spread':>7}" + f"{'ARI':>9} {'AMI':>6}" * 2
        return "\n".join([self.setting, "", methods, header, *rows, "", self.verdict])


def evaluate(
    X: SequencesLike,
    labels: Iterable[Any] | None = None,
    *,
    cost: str = "jaccard",
    universe: int | None = None,
    item_weights: Mapping[Hashable, float] | None = None,
    hierarchy: Hierarchy | None = None,
    time_cost: float = 0,
    window: float | None = None,
    k: int = 3,
    repeats: int = 20,
    max_sequences: int = 5000,
    seed: int = 0,
    progress: Progress = False,
    **bulk: Any,
) -> Evaluation:
    """Compare bag, edit, partial and length-normalised distances by classifying and by clustering.

    Args:
        X: The sequences.
        labels: A class for each; by default, the labels that `X` holds.
        cost: The set cost of every measure. It must be symmetric.
        universe: The number of possible items, for the cost "lift".
        item_weights, hierarchy: As in `Measure`, for every measure.
        time_cost, window: Likewise, for all but the bag. The shuffle leaves the times in their places.
        k: The number of neighbours that vote.
        repeats: The number of stratified 70/30 splits, which all measures share.
        max_sequences: From more than this, a random sample is evaluated.
        seed: Fixes the sample, the splits, the shuffle and the clustering.
        progress: True for a bar on long work, or a function of (done, total).
        bulk: Keywords of `cdist`, such as `backend` and `workers`.
    """
    with needs_extra("sklearn", "evaluate"):
        from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

    whole_number("k", k)
    whole_number("repeats", repeats, 2)
    whole_number("max_sequences", max_sequences, 2)
    whole_number("seed", seed, 0)
    measures = {
        "bag": Measure("bag", cost, universe=universe, item_weights=item_weights, hierarchy=hierarchy)
    }
    for kind in ("edit", "partial"):
        measures[kind] = replace(measures["bag"], kind=kind, time_cost=time_cost, window=window)
    require_symmetric(measures["edit"], "clustering")
    for kind in ("edit", "partial"):
        measures[f"{kind} by length"] = replace(measures[kind], normalize="length")

    require_keywords(evaluate, bulk, cdist)
    rng, whole = np.random.default_rng(seed), pack(X, labels=labels)
    # Shuffle, because files are often sorted by class, and a tie in distance goes to the earlier sequence.
    rows = rng.permutation(len(whole))[:max_sequences]
    X, classes = whole[rows], np.unique(_classes(whole)[rows], return_inverse=True)[1]
    tests, count = stratified_tests(classes, repeats, rng), classes.max() + 1
    if k > (training := np.count_nonzero(~tests[0])):
        raise ValueError(f"k is {k:,}, but a split has only {training:,} training sequences")

    scores: dict[str, Score] = {}
    with reporting(progress, len(measures) + 1, "measures") as report:

        def score(name: str, sequences: Sequences, measure: Measure) -> None:
            def advance(done: float, total: float) -> None:
                report(len(scores) + done / max(total, 1))

            matrix = cdist(sequences, measure=measure, progress=advance, **bulk)
            by_medoids = partition_matrix(matrix, count, np.random.RandomState(seed), MEDOID_RUNS).labels
            (by_groups,) = partition_groups(matrix, np.ones(len(matrix)), [count], seed)
            agreement = (
                agree(classes, clusters)
                for clusters in (by_medoids, by_groups)
                for agree in (adjusted_rand_score, adjusted_mutual_info_score)
            )
            scores[name] = Score(knn_accuracies(matrix, classes, tests, k), *agreement)

        for name, measure in measures.items():
            score(name, X, measure)
        best = max(list(measures)[1:], key=lambda name: scores[name].accuracy)
        score(f"{best}, shuffled", shuffled(X, rng), measures[best])

    sample = f"A sample of {len(X):,} out of " if len(X) < len(whole) else ""
    setting = (
        f"{sample}{len(whole):,} sequences in {count:,} classes.\n"
        f"{k}-NN accuracy: mean and standard deviation over {repeats:,} stratified 70/30 splits.\n"
        "ARI and AMI compare the classes with as many clusters."
    )
    tested = np.bincount(classes[tests[0]])
    return Evaluation(scores, best, float(tested.max() / tested.sum()), setting)


def _classes(X: Sequences) -> NDArray[np.intp]:
    if X.labels is None:
        raise ValueError(
            "the sequences have no labels: pass labels=, or name a table's column of them with --label"
        )
    names, classes = number_labels(X.labels, len(X))
    if None in names:
        row = int(np.argmax(classes == names.index(None)))
        raise ValueError(f"sequence {row} (id {X.ids.tolist()[row]!r}) has no label")
    return classes


def stratified_tests(classes: NDArray, repeats: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """For each split, a mask of its test sequences: 30% of each class. A class of one stays in training."""
    sizes = np.bincount(classes)
    if np.count_nonzero(sizes > 1) < 2:
        raise ValueError(
            "the labels must give at least two classes of two sequences or more; "
            f"got {len(classes):,} sequences in {len(sizes):,} class{'es' * (len(sizes) != 1)}"
        )
    chosen = ragged.positions(ragged.offsets_of(sizes)) < np.repeat(np.rint(TEST_SHARE * sizes), sizes)
    tests = np.empty((repeats, len(classes)), bool)
    for test in tests:
        test[np.lexsort((rng.random(len(classes)), classes))] = chosen
    return tests


def knn_accuracies(
    matrix: NDArray[np.float32], classes: NDArray, tests: NDArray, k: int
) -> NDArray[np.float64]:
    """The accuracy on each split. Equal distances go to the earlier sequence, equal votes to the nearer."""
    # Non-negative floats sort as their bits do, so one sort of (distance, index) serves every split.
    ranking = np.left_shift(matrix.view(np.int32), 32, dtype=np.int64)
    ranking |= np.arange(len(matrix))
    ranking.sort(axis=1)
    accuracies, depth = [], 4 * k
    for test in tests:
        while True:
            candidates = ranking[test, :depth].astype(np.int32)
            trained = ~test[candidates]
            counts = trained.cumsum(axis=1)
            if counts[:, -1].min() >= k or depth >= len(matrix):
                break
            depth *= 2
        votes = classes[candidates[trained & (counts <= k)]].reshape(-1, k)
        ballots = votes + len(classes) * np.arange(len(votes))[:, None]
        _, voters, support = np.unique(ballots.ravel(), return_inverse=True, return_counts=True)
        winners = support[voters].reshape(-1, k).argmax(axis=1)
        accuracies.append(np.mean(votes[np.arange(len(votes)), winners] == classes[test]))
    return np.array(accuracies)
