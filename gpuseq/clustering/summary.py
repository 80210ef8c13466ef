"""What `cluster` returns: the clusters, how far to trust them, and both in plain words."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.pathway import Consensus
from gpuseq.clustering import tables
from gpuseq.clustering.chance import Trial
from gpuseq.clustering.consensus import consensus
from gpuseq.clustering.distances import Distances
from gpuseq.clustering.profiles import Outcomes, Trait
from gpuseq.clustering.segments import NOISE, Placement, Segments
from gpuseq.clustering.stability import STABLE, steadiness
from gpuseq.clustering.tables import Table, counted, percent
from gpuseq.measure import Measure
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike
from gpuseq.support.prepared import cached_property

WEAK_SILHOUETTE = 0.1
SOME_LENGTH, MUCH_LENGTH = 0.1, 0.5
_NAMED_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class Cluster:
    """One cluster. All but `size` take the case weights into account.

    Attributes:
        size, share: Its number of sequences, and its share of all.
        medoid: The position of its most central sequence.
        traits: The items that set it apart.
        stability: Its mean best Jaccard match among the clusters of resamples.
        outcomes: The share of each label among its members, if the sequences have labels.
        members: The positions of its sequences.
    """

    size: int
    mean_length: float
    medoid: int
    traits: list[Trait]
    share: float
    stability: float
    outcomes: dict[Any, float]
    members: NDArray[np.intp] = field(repr=False)
    whole: Distances = field(repr=False)

    @property
    def steadiness(self) -> str:
        """`stability` in a word: "stable", "doubtful" or "unstable"."""
        return steadiness(self.stability)

    @cached_property
    def consensus(self) -> Consensus:
        """Its typical pathway, as `gpuseq.consensus` gives it. It is worked out when first asked for."""
        whole, rows = self.whole, self.members
        keywords = {name: whole.bulk[name] for name in ("measure", "workers") if name in whole.bulk}
        return consensus(whole.X[rows], weights=whole.weights[rows], **keywords)


@dataclass(repr=False, eq=False)
class Summary:
    """Clusters, and how good they are. It prints as tables and a verdict.

    Attributes:
        labels: Each sequence's cluster, numbered from the largest, or -1 for none.
        cluster_distances, margins: Each sequence's distance from its cluster, and its margin to the next.
        clusters: Each one's size, medoid, traits, stability and consensus.
        trials: The numbers of clusters that were tried on `tried` sequences, if there was a choice.
        trial: These clusters beside shuffled data.
        length_share: The share of the variance of log length that the clusters explain.
        scored, silhouettes: The positions of the sequences that have a silhouette, and those silhouettes.
        by_length: Whether the sequences' lengths alone explain most of the variance of their distances.
        segments: The rule that places a sequence.
        distances, sample: The whole collection, and a sample of it whose matrix is at hand.
    """

    distances: Distances
    sample: Distances
    weights: NDArray[np.float64] | None
    method: str
    segments: Segments
    labels: NDArray[np.intp]
    cluster_distances: NDArray[np.float64]
    margins: NDArray[np.float64]
    clusters: list[Cluster]
    trial: Trial
    trials: list[Trial]
    tried: int
    length_share: float
    scored: NDArray[np.intp]
    silhouettes: NDArray[np.float64]
    by_length: bool
    outcomes: Outcomes | None

    @property
    def X(self) -> Sequences:
        return self.distances.X

    @property
    def measure(self) -> Measure:
        return self.segments.measure

    @property
    def explained(self) -> float:
        """The share of the discrepancy that the clusters explain, with -1 as one more group."""
        return self.trial.explained

    @property
    def chance(self) -> float:
        """What the same method explains of the same sets, dealt out again at random."""
        return self.trial.chance

    @property
    def beats_chance(self) -> bool:
        """Whether the lead over `chance` is both significant and of some size."""
        return self.trial.beats_chance

    @property
    def chosen(self) -> int | None:
        """The number of clusters that was taken from `trials`, if there was a choice."""
        return self.trial.clusters if self.trials else None

    @property
    def noise(self) -> int:
        return int(np.count_nonzero(self.labels == NOISE))

    def predict(self, Y: SequencesLike, **engine: Any) -> NDArray[np.intp]:
        """The cluster of each sequence of `Y`, or -1. The keywords are those of `cdist`."""
        return self.segments.predict(Y, **engine)

    def place(self, Y: SequencesLike, **engine: Any) -> Placement:
        """As `predict`, with each sequence's distance and margin."""
        return self.segments.place(Y, **engine)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `gpuseq.load_clusters`. It holds sequences, but not their ids."""
        self.segments.save(path)

    @property
    def headline(self) -> str:
        noise = f" and {self.noise:,} as noise (-1)" if self.noise else ""
        clustered = counted(len(self.labels) - self.noise, "sequence")
        return f"{clustered} in {counted(len(self.clusters), 'cluster')}{noise}"

    @property
    def setting(self) -> str:
        return f"By {self.method}, with {'' if self.weights is None else 'case weights and '}{self.measure}."

    @property
    def verdict(self) -> str:
        """Whether the clusters beat chance, in one sentence."""
        figures = (
            f"they explain {percent(self.explained)} of the differences between sequences, "
            f"against {percent(self.chance)} on shuffled data"
        )
        if self.beats_chance:
            return f"The clusters beat chance: {figures}."
        if self.trial.is_large and self.explained > 0:
            return f"The clusters do not clearly beat chance: {figures}, a lead that could be luck."
        return f"The clusters do not beat chance: {figures}."

    def remarks(self) -> Iterator[str]:
        """What else bears on trusting the clusters, and what to try next."""
        if len(self.clusters) > 1:
            if not self.beats_chance:
                yield "Do not read them as kinds of sequence: common items and lengths alone give as much."
            yield self._on_stability()
            share = self.length_share
            extent = "largely" if share > MUCH_LENGTH else "partly" if share > SOME_LENGTH else "not"
            yield f"They are {extent} a matter of length: they explain {share:.0%} of its variance."
        if self.noise:
            yield f"-1 is for sequences {_NOISE_MEANS[self.segments.rule]}."
        if len(self.silhouettes):
            mean = self.silhouettes.mean()
            sample = f", on {len(self.scored):,} sequences" if len(self.sample) < len(self.labels) else ""
            overlap = ", so they overlap like segments of one crowd" if mean < WEAK_SILHOUETTE else ""
            yield f"Mean silhouette {mean:z.2f}{sample} (1: far apart; 0: touching){overlap}."
        else:
            yield "There is no silhouette, as that takes two clusters."
        if self.by_length:
            yield 'Length rules these distances; normalize="length" (--normalize length) compares content.'

    def _on_stability(self) -> str:
        shaky = [str(label) for label, cluster in enumerate(self.clusters) if cluster.stability < STABLE]
        if not shaky:
            caveat = "" if self.beats_chance else ", but so would those of shuffled data"
            return f"Every cluster comes back when a part of the data is left out{caveat}."
        if len(shaky) == len(self.clusters):
            subject = "Every cluster changes"
        elif len(shaky) > _NAMED_CLUSTERS:
            subject = f"{len(shaky):,} of the clusters change"
        else:
            subject = (
                f"Clusters {', '.join(shaky)} change" if len(shaky) > 1 else f"Cluster {shaky[0]} changes"
            )
        return f"{subject} when a part of the data is left out (stability under {STABLE})."

    @property
    def trial_table(self) -> Table | None:
        """The numbers of clusters that were tried."""
        if not self.trials:
            return None
        sample = f", on a sample of {self.tried:,}" if self.tried < len(self.labels) else ""
        return tables.trial_table(self.trials, self.trial.clusters, f"Numbers of clusters tried{sample}")

    @property
    def outcome_table(self) -> Table | None:
        """Each cluster's share of each label, or its mean of a label that is a number."""
        if self.outcomes is None:
            return None
        groups = {str(label): cluster.members for label, cluster in enumerate(self.clusters)}
        if self.noise:
            groups[str(NOISE)] = np.flatnonzero(self.labels == NOISE)
        return tables.outcome_table(self.outcomes, groups | {"all": np.arange(len(self.labels))})

    def __repr__(self) -> str:
        listed = [self.trial_table, tables.cluster_table(self.clusters), self.outcome_table]
        paragraphs = [f"{self.headline}.\n{self.setting}", *(str(table) for table in listed if table)]
        return "\n\n".join([*paragraphs, "\n".join([self.verdict, *self.remarks()])])


_NOISE_MEANS = {
    "groups": "that are no nearer to any other than they would be with no item in common",
    "medoids": "that are no nearer to any medoid than they would be with no item in common",
    "neighbor": "that have too few near neighbours, or nothing in common with any other",
}
