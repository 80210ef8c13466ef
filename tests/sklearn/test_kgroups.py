import pickle

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

import gpuseq
from gpuseq.sklearn import KGroups, KMedoids
from tests.clustering.planted import BY_LENGTH, pathways, sparse, total_discrepancy

X = pathways([20, 40, 30])[0]
MATRIX = gpuseq.cdist(X, measure=BY_LENGTH)
WEIGHTS = np.arange(len(X)) % 4


@pytest.mark.parametrize(("estimator", "method"), [(KGroups, "kgroups"), (KMedoids, "kmedoids")])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("sampled", [False, True])
def test_the_estimators_give_the_labels_of_cluster(estimator, method, weights, sampled, tune):
    if sampled:
        tune(clustering_matrix=50, clustering_sample=50)
    sequences = sparse(90, 1)
    found = gpuseq.cluster(sequences, method, clusters=5, weights=weights, seed=7)
    model = estimator(5, random_state=7)
    assert np.array_equal(model.fit_predict(sequences, sample_weight=weights), found.labels)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(list(sequences)), found.labels)
    assert model.medoid_indices_.tolist() == [cluster.medoid for cluster in found.clusters]
    assert -1 in found.labels


def test_by_default_it_chooses_the_number():
    model = KGroups(random_state=0).fit(X)
    assert (model.n_clusters_, adjusted_rand_score(X.labels, model.labels_)) == (3, 1)
    assert X.labels[model.medoids_.ids].tolist() == [1, 2, 0]


@pytest.mark.parametrize("precomputed", [False, True])
def test_transform_and_score_agree_with_the_matrix(precomputed):
    model = KGroups(3, measure="precomputed" if precomputed else BY_LENGTH, random_state=0)
    data = MATRIX if precomputed else X
    means = model.fit_transform(data, sample_weight=WEIGHTS)
    assert model.labels_.tolist() == model.predict(data).tolist() == [2] * 20 + [0] * 40 + [1] * 30
    groups = [model.labels_ == label for label in range(3)]
    expected = [np.average(MATRIX[:, own], axis=1, weights=WEIGHTS[own]) for own in groups]
    np.testing.assert_allclose(means.T, expected, atol=1e-6)
    assert -model.score(data, sample_weight=WEIGHTS) == pytest.approx(
        total_discrepancy(MATRIX, model.labels_, WEIGHTS)
    )


def test_sample_size_limits_what_is_fitted():
    model = KGroups(3, sample_size=30, random_state=0).fit(X)
    assert (len(model.segments_.sequences), adjusted_rand_score(X.labels, model.labels_)) == (30, 1)


def test_too_few_distinct_sequences_warn():
    with pytest.warns(ConvergenceWarning, match="only 2 of the 3"):
        assert KGroups(3).fit(["ab"] * 3 + ["xy"] * 2).labels_.tolist() == [0, 0, 0, 1, 1]
    with pytest.warns(ConvergenceWarning, match="only 0 of the 2"):
        assert KGroups(2).fit_transform(["a", "b"]).shape == (2, 0)


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"n_clusters": 4}, ["a", "b", "c"], "more clusters"),
        ({"n_clusters": 1.5}, ["a", "b"], "n_clusters"),
        ({"n_clusters": 2, "sample_size": 1}, ["a", "b"], "sample_size"),
        ({"measure": gpuseq.Measure(insert=2)}, ["a", "b"], "KGroups needs a symmetric measure"),
        ({"measure": "precomputed"}, MATRIX, "give n_clusters a number"),
        ({}, MATRIX, 'measure="precomputed"'),
    ],
)
def test_bad_requests_are_refused(settings, data, message):
    with pytest.raises(ValueError, match=message):
        KGroups(**settings).fit(data)


def test_predict_needs_fit():
    with pytest.raises(NotFittedError):
        KGroups().predict(["a"])
