from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq.clustering.chance import Trial, dealt
from gpuseq.clustering.discrepancy import estimated_explained
from gpuseq.clustering.distances import Distances
from gpuseq.clustering.stability import best_matches
from gpuseq.datasets import make_sequences
from tests.clustering.planted import BY_LENGTH, explained, pathways

X = pathways([50, 40, 30])[0]
SHUFFLED = dealt(X, np.random.RandomState(0))
METHODS = ["kgroups", "kmedoids", "hierarchical", "dbscan", "affinity"]


def test_dealing_keeps_the_sets_the_lengths_and_the_times():
    timed = gpuseq.pack(X, times=[np.arange(length) ** 2 + row for row, length in enumerate(X.lengths)])
    mixed = dealt(timed, np.random.RandomState(0))
    assert Counter(own for sets in mixed for own in sets) == Counter(own for sets in X for own in sets)
    assert np.array_equal(mixed.lengths, X.lengths)
    assert np.array_equal(mixed.times, timed.times)
    assert sum(Counter(a) == Counter(b) for a, b in zip(mixed, X, strict=True)) == 0


@pytest.mark.parametrize("method", METHODS)
def test_structure_beats_chance_and_its_shuffled_copy_does_not(method):
    found, shuffled = (gpuseq.cluster(data, method, measure=BY_LENGTH) for data in (X, SHUFFLED))
    assert (found.beats_chance, shuffled.beats_chance) == (True, False)
    assert "The clusters beat chance" in str(found)
    assert "do not" in shuffled.verdict
    assert found.explained == pytest.approx(explained(gpuseq.cdist(X, measure=BY_LENGTH), found.labels))


def test_chance_is_what_shuffled_data_explains():
    found, shuffled = (gpuseq.cluster(data, clusters=3) for data in (X, SHUFFLED))
    assert found.chance == pytest.approx(shuffled.explained, rel=0.15)
    assert min(cluster.stability for cluster in found.clusters) > 0.95


def test_small_shuffled_collections_seldom_beat_chance():
    copies = (dealt(X[::4], np.random.RandomState(seed)) for seed in range(20))
    assert sum(gpuseq.cluster(copy, clusters=range(2, 6)).beats_chance for copy in copies) <= 1


@pytest.mark.parametrize(
    ("share", "shuffled", "beats"),
    [
        (0.011, (0.01, 0.01001, 0.00999), False),
        (0.2, (0.05, 0.1, 0.15), False),
        (0.02, (0.01, 0.0101, 0.0099), True),
        (0.99, (0.9, 0.901, 0.899), True),
        (0, (0, 0, 0), False),
        (1, (1, 1, 1), False),
    ],
)
def test_a_lead_must_be_both_significant_and_of_some_size(share, shuffled, beats):
    assert Trial(2, share, shuffled).beats_chance == beats


@pytest.mark.parametrize("heaviest", [1, 5])
def test_explained_is_exact_without_the_matrix_and_unbiased_on_samples(tune, heaviest):
    rng, bulk = np.random.RandomState(0), {"measure": BY_LENGTH}
    labels = np.where(rng.rand(len(X)) < 0.5, X.labels, rng.randint(-1, 5, len(X)))
    weights = 1.0 + rng.randint(heaviest, size=len(X))
    expected = explained(gpuseq.cdist(X, **bulk), labels, weights)
    tune(clustering_sample=10, clustering_part=300)
    assert estimated_explained(Distances(X, bulk, weights), labels, rng) == pytest.approx(expected)
    tune(clustering_sample=50, clustering_matrix=100)
    estimates = [estimated_explained(Distances(X, bulk, weights), labels, rng) for _ in range(60)]
    assert np.mean(estimates) == pytest.approx(expected, abs=0.015)


def test_clusters_of_length_alone_are_called_that():
    sequences = make_sequences(40, length=[3, 20], set_size=3, n_items=30, seed=0)
    found = gpuseq.cluster(sequences, clusters=3, measure="edit")
    logs = np.log(sequences.lengths)
    within = sum(
        logs[found.labels == label].var() * np.mean(found.labels == label) for label in set(found.labels)
    )
    assert found.length_share == pytest.approx(1 - within / logs.var())
    assert "largely a matter of length" in str(found)
    assert not found.beats_chance
    assert "not a matter of length" in str(
        gpuseq.cluster(make_sequences(20, length=5, set_size=3, n_items=30))
    )


def test_the_halves_of_a_true_cluster_are_unstable():
    sequences = make_sequences(
        [60, 20], length=6, set_size=8, item=["normal:20,6", "normal:80,1"], n_items=100, seed=0
    )
    found = gpuseq.cluster(sequences, clusters=5)
    apart = found.labels[-1]
    assert found.clusters[apart].steadiness == "stable"
    assert max(cluster.stability for label, cluster in enumerate(found.clusters) if label != apart) < 0.75
    assert "change when a part of the data is left out" in str(found)


@given(
    st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 3), st.integers(1, 4)), min_size=1, max_size=20)
)
def test_best_matches_are_jaccard_indices(rows):
    labels, others, weights = np.transpose(rows)

    def jaccard(a, b):
        return weights[a & b].sum() / weights[a | b].sum()

    expected = [
        max(jaccard(labels == own, others == other) for other in range(4)) if own in labels else np.nan
        for own in range(4)
    ]
    np.testing.assert_allclose(best_matches(labels, others, weights, 4), expected)


def test_outcomes_are_shares_or_for_many_numbers_means():
    sequences = ["ab"] * 6 + ["xy"] * 4 + ["q"]
    found = gpuseq.cluster(gpuseq.pack(sequences, labels=[*"ssssdd", "d", "d", "d", None, "s"]), clusters=2)
    assert found.clusters[1].outcomes == {"d": 0.75, None: 0.25}
    assert found.outcome_table.header == ["cluster", "d", "s", "(missing)"]
    assert [row[:2] for row in found.outcome_table.rows] == [
        ["0", "33%"],
        ["1", "75%"],
        ["-1", "0%"],
        ["all", "45%"],
    ]
    ages = gpuseq.cluster(gpuseq.pack(sequences, labels=[*map(str, range(10)), None]), clusters=2)
    assert ages.outcome_table.rows == [["0", "2.5"], ["1", "7.5"], ["-1", ""], ["all", "4.5"]]
    names = gpuseq.cluster(gpuseq.pack(sequences, labels=list("abcdefghijk")), clusters=2)
    assert (names.outcome_table.header[-1], names.outcome_table.rows[1][-1]) == ("(others)", "75%")
    assert gpuseq.cluster(sequences).outcome_table is None


def test_the_verdict_on_real_data(data):
    mvad = gpuseq.read(data / "mvad.csv", sequence="id", steps="Sep.93:Jun.99")
    groceries = gpuseq.read(
        data / "Groceries_dataset.csv", sequence="transaction_number", time="date", item="items"
    )
    assert [gpuseq.cluster(real, clusters=5).beats_chance for real in (mvad, groceries)] == [True, False]
