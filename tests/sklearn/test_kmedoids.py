import pickle
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score

import gpuseq
from gpuseq.clustering import distances, medoids, pam, segments
from gpuseq.datasets import Normal, make_sequences
from gpuseq.sklearn import KMedoids


def separated(per_class, seed=0):
    items = [Normal(mean, 2) for mean in (20, 50, 80)]
    return make_sequences(per_class, length=5, set_size=4, item=items, n_items=100, seed=seed)


def loss(matrix, chosen, weights=1.0):
    return (matrix[:, list(chosen)].min(axis=1).astype(float) * weights).sum()


def best_after_one_swap(matrix, chosen, weights):
    losses = []
    for slot in range(len(chosen)):
        others = matrix[:, np.delete(chosen, slot)].min(axis=1, initial=np.inf)
        losses.append((weights @ np.minimum(matrix, others[:, None])).min())
    return min(losses)


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_brute_force_optimum(seed):
    X = separated(6, seed)
    matrix = gpuseq.cdist(X)
    model = KMedoids(3, measure="edit", n_init=1, random_state=seed).fit(X)
    assert model.inertia_ == pytest.approx(min(loss(matrix, c) for c in combinations(range(len(X)), 3)))
    assert adjusted_rand_score(X.labels, model.labels_) == 1


@given(
    seed=st.integers(0, 999),
    points=st.sampled_from([1, 2, pam.LANES, 60, pam.BATCH + 1, pam.BATCH + 40]),
    count=st.integers(1, 12),
    levels=st.sampled_from([1, 3, 10**6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    heaviest=st.sampled_from([1, 50]),
)
def test_no_single_swap_improves_whatever_the_ties(seed, points, count, levels, dtype, heaviest):
    rng = np.random.RandomState(seed)
    half = rng.randint(levels, size=(points, points)) / 7
    matrix = (half + half.T).astype(dtype)
    weights = 1.0 + rng.randint(heaviest, size=points)
    chosen = pam.faster_pam(matrix, min(count, points), rng, weights)
    assert len(set(chosen)) == min(count, points)
    assert best_after_one_swap(matrix, chosen, weights) >= loss(matrix, chosen, weights) * (1 - 1e-9)


@pytest.mark.parametrize("measure", ["edit", "bag", gpuseq.Measure("partial", normalize="length")])
@pytest.mark.parametrize("sample_size", [None, 30])
def test_attributes_agree_with_the_matrix(measure, sample_size):
    X = make_sequences(90, length=6, set_size=3, n_items=40, seed=1)
    model = KMedoids(4, measure=measure, sample_size=sample_size, random_state=0).fit(list(X))
    to_medoids = gpuseq.cdist(X, measure=measure)[:, model.medoid_indices_]
    assert list(model.medoids_) == list(X[model.medoid_indices_])
    assert np.array_equal(model.transform(X), to_medoids)
    assert model.labels_.tolist() == model.predict(X).tolist()
    # A tie goes to the medoid that comes first in the training set.
    order, placed = np.argsort(model.medoid_indices_), model.labels_ != -1
    assert np.array_equal(model.labels_[placed], order[to_medoids[:, order].argmin(axis=1)][placed])
    assert (np.diff(np.bincount(model.labels_[placed])) <= 0).all()
    assert model.inertia_ == -model.score(X) == to_medoids.min(axis=1).sum(dtype=float)


def test_a_seed_gives_one_result_from_sequences_their_matrix_or_a_pickle():
    X = make_sequences(80, length=4, set_size=3, n_items=40, seed=2)
    model = KMedoids(6, measure="edit", random_state=3).fit(X)
    again = KMedoids(6, measure="precomputed", random_state=3).fit(gpuseq.cdist(X))
    assert np.array_equal(again.medoid_indices_, model.medoid_indices_)
    assert np.array_equal(again.predict(gpuseq.cdist(X[:9], X)), model.labels_[:9])
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


def test_cross_validation_slices_a_precomputed_matrix():
    X = separated(6)
    direct = cross_val_score(KMedoids(3, measure="edit", random_state=0), X, cv=3)
    sliced = cross_val_score(KMedoids(3, measure="precomputed", random_state=0), gpuseq.cdist(X), cv=3)
    assert direct.tolist() == sliced.tolist()


def test_more_runs_never_lose():
    X = make_sequences(150, length=4, set_size=3, n_items=40, seed=2)
    for sample_size in None, 50:
        models = [KMedoids(25, n_init=runs, sample_size=sample_size, random_state=0) for runs in (1, 3, 12)]
        losses = [model.fit(X).inertia_ for model in models]
        assert losses[0] >= losses[1] >= losses[2] != losses[0]


def test_samples_where_the_matrix_would_not_fit(monkeypatch, tune):
    X, sizes = separated(100), []

    def cdist(X, Y=None, **bulk):
        sizes.append(len(X) * len(X if Y is None else Y))
        return gpuseq.cdist(X, Y, **bulk)

    for module in medoids, distances, segments:
        monkeypatch.setattr(module, "cdist", cdist)
    tune(clustering_sample=50, clustering_part=1000)
    monkeypatch.setattr(medoids, "available_memory", lambda: 4 * len(X) ** 2)
    model = KMedoids(3, random_state=0).fit(X)
    assert max(sizes) == 50 * 50
    assert model.predict([]).shape == (0,)
    assert adjusted_rand_score(X.labels, model.labels_) == 1


def test_too_few_distinct_sequences_warn_and_leave_no_cluster_empty():
    with pytest.warns(ConvergenceWarning, match="only 2 of the 3"):
        model = KMedoids(3, random_state=0).fit(["ab"] * 3 + [[]] * 3)
    assert model.inertia_ == 0
    assert model.labels_[model.medoid_indices_].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"n_clusters": 4}, ["a", "b", "c"], r"more clusters \(4\) than sequences \(3\)"),
        ({"n_clusters": 0}, ["a"], "n_clusters"),
        ({"n_clusters": 1.5}, ["a", "b"], "n_clusters"),
        ({"n_init": 0}, ["a", "b"], "n_init"),
        ({"sample_size": 1}, ["a", "b", "c"], "sample_size"),
        ({}, [], "at least one sequence"),
        ({"measure": gpuseq.Measure(cost="containment")}, ["a", "b"], "needs a symmetric measure"),
        ({"measure": gpuseq.Measure(insert=2)}, ["a", "b"], "needs a symmetric measure"),
        ({"measure": "precomputed"}, np.ones((3, 2)), r"shape \(3, 3\)"),
        ({"measure": "precomputed"}, [[0, 2], [1, 0]], "needs a symmetric measure"),
        ({"measure": "precomputed"}, [[0, np.nan], [1, 0]], "finite"),
        ({"measure": "precomputed"}, [[0, np.inf], [1, 0]], "finite"),
        ({"measure": "precomputed"}, [[0, -1], [-1, 0]], "not negative"),
    ],
)
def test_bad_requests_are_refused(settings, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KMedoids(**{"n_clusters": 2} | settings).fit(X)


def test_predict_needs_fit():
    with pytest.raises(NotFittedError):
        KMedoids().predict(["a"])


def test_a_matrix_is_not_mistaken_for_sequences():
    with pytest.raises(ValueError, match='measure="precomputed"'):
        KMedoids(3).fit(gpuseq.cdist(separated(4)))
