import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import gpuseq
from gpuseq.clustering.distances import weighted_sample
from gpuseq.clustering.kgroups import settle
from tests.clustering.planted import BY_LENGTH, discrepancy, explained, pathways, total_discrepancy


@given(
    seed=st.integers(0, 999),
    count=st.integers(1, 5),
    levels=st.sampled_from([1, 3, 1000]),
    heaviest=st.sampled_from([1, 50]),
)
def test_no_single_move_improves_whatever_the_ties(seed, count, levels, heaviest):
    rng = np.random.default_rng(seed)
    upper, weights = np.triu(rng.integers(levels, size=(14, 14)), 1), 1.0 + rng.integers(heaviest, size=14)
    matrix, groups = (upper + upper.T).astype(np.float32), rng.permutation(14) % count
    total = settle(matrix, weights, groups)
    assert total == pytest.approx(total_discrepancy(matrix, groups, weights), abs=1e-9)
    assert len(set(groups)) == count
    for point, group in np.ndindex(14, count):
        moved = np.where(np.arange(14) == point, group, groups)
        assert len(set(moved)) < count or total_discrepancy(matrix, moved, weights) > total - 1e-6


def test_the_drift_task_gives_its_two_classes():
    X = gpuseq.datasets.make_sequences(500, drift=[50, -50], seed=0)
    found = gpuseq.cluster(X)
    assert (len(found.clusters), found.beats_chance) == (2, True)
    assert adjusted_rand_score(X.labels, found.labels) >= 0.95


@pytest.mark.parametrize("sizes", [[60] * 3, [120, 80, 50, 30], [50] * 5, [90, 70, 60, 50, 40, 40]], ids=len)
def test_planted_pathways_give_their_number_and_each_is_a_consensus(sizes):
    X, planted = pathways(sizes, seed=len(sizes))
    found = gpuseq.cluster(X)
    assert [trial.clusters for trial in found.trials] == list(range(2, 11))
    assert [cluster.consensus.sets for cluster in found.clusters] == [
        planted[X.labels[cluster.medoid]] for cluster in found.clusters
    ]
    assert sorted(X.labels[cluster.medoid] for cluster in found.clusters) == list(range(len(sizes)))
    assert np.array_equal(gpuseq.cluster(X, clusters=len(sizes)).labels, found.labels)


@pytest.mark.parametrize(
    ("tried", "chosen"), [(range(2, 5), 4), (range(4, 8), 4), ([1, 4, 9], 4), (range(7, 3, -3), 4)]
)
def test_a_range_is_chosen_from(tried, chosen):
    found = gpuseq.cluster(pathways([70, 40, 30, 30])[0], clusters=tried)
    assert ([trial.clusters for trial in found.trials], found.chosen) == (sorted(tried), chosen)
    assert [row[0] for row in found.trial_table.rows if row[-1] == "chosen"] == [str(chosen)]


@pytest.mark.parametrize("count", [2, 5, 9])
def test_it_explains_at_least_as_much_as_kmedoids_and_ward(count):
    X = gpuseq.datasets.make_sequences(120, length=8, set_size=4, n_items=40, seed=count)
    own, *others = (
        gpuseq.cluster(X, name, clusters=count) for name in ("kgroups", "kmedoids", "hierarchical")
    )
    assert own.explained >= max(other.explained for other in others)


def test_a_sequence_goes_to_the_least_mean_distance_less_discrepancy_over_size():
    both = pathways([40, 30, 30], seed=1)[0]
    X, Y, weights = both[::2], both[1::2], 1.0 + np.arange(50) % 3
    found, matrix = gpuseq.cluster(X, clusters=4, weights=weights), gpuseq.cdist(X, measure=BY_LENGTH)
    groups = [found.labels == label for label in range(4)]
    to_fitted = gpuseq.cdist(Y, X, measure=BY_LENGTH)
    means = np.transpose([np.average(to_fitted[:, own], axis=1, weights=weights[own]) for own in groups])
    scores = means - [discrepancy(matrix, weights, own) / weights[own].sum() for own in groups]
    labels, distances, margins = found.place(Y)
    assert np.array_equal(labels, scores.argmin(axis=1))
    np.testing.assert_allclose(distances, means[np.arange(50), labels], atol=1e-6)
    np.testing.assert_allclose(margins, np.diff(np.sort(scores))[:, 0], atol=1e-6)
    assert found.explained == pytest.approx(explained(matrix, found.labels, weights))


@pytest.mark.parametrize("method", ["kgroups", "kmedoids"])
def test_weights_act_as_copies(method):
    X, copies = pathways([30, 20, 15], seed=2)[0], np.r_[np.arange(30) % 2, [2] * 20, np.arange(15) + 1]
    rows = np.repeat(np.arange(len(X)), copies)
    weighted, repeated = (
        gpuseq.cluster(X, method, clusters=3, weights=copies),
        gpuseq.cluster(X[rows], method, clusters=3),
    )
    assert np.array_equal(weighted.labels[rows], repeated.labels)
    assert np.array_equal(weighted.labels, repeated.predict(X))
    assert (weighted.explained, weighted.length_share) == pytest.approx(
        (repeated.explained, repeated.length_share)
    )
    for own, other in zip(weighted.clusters, repeated.clusters, strict=True):
        assert (own.share, own.mean_length) == pytest.approx((other.share, other.mean_length))
        assert own.outcomes == pytest.approx(other.outcomes)
        assert (X[own.medoid], own.consensus.sets) == (X[rows[other.medoid]], other.consensus.sets)


def test_a_series_of_weights_is_matched_by_id():
    pandas = pytest.importorskip("pandas")
    X = gpuseq.pack({"a": "ab", "b": "ab", "c": "xy", "d": "xy"})
    found = gpuseq.cluster(X, clusters=2, weights=pandas.Series({"d": 5, "c": 5, "b": 1, "a": 1}))
    assert found.labels.tolist() == [1, 1, 0, 0]


def test_a_sample_holds_the_heavy_rows_and_stands_for_the_rest():
    weights = np.r_[[500.0] * 3, [0] * 50, np.arange(1000) % 3 + 1]
    samples = [weighted_sample(weights, 100, np.random.RandomState(seed)) for seed in range(100)]
    assert all(rows[:3].tolist() == [0, 1, 2] and rows[3] >= 53 and len(rows) == 100 for rows, _ in samples)
    assert np.mean([own.sum() for _, own in samples]) == pytest.approx(weights.sum(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": [1, 2]}, "there are 4 sequences"),
        ({"weights": [1, -1, 1, 1]}, "weight of sequence 1"),
        ({"weights": [1, np.nan, 1, 1]}, "weight of sequence 1"),
        ({"weights": [0] * 4}, "every weight"),
        ({"weights": [1, 0, 0, 1], "clusters": 3}, "more clusters"),
        ({"weights": [1] * 4, "method": "hierarchical"}, "weights are for the method kgroups or kmedoids"),
        ({"clusters": range(3, 3)}, "holds no number"),
        ({"clusters": range(5, 10**12)}, "more clusters"),
    ],
)
def test_bad_requests_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        gpuseq.cluster(["ab", "ab", "bc", "cd"], **settings)
