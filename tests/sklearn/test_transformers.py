import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.sparse import save_npz
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN, AffinityPropagation, AgglomerativeClustering
from sklearn.exceptions import NotFittedError
from sklearn.manifold import MDS, TSNE
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import gpuseq
from gpuseq.datasets import Normal, make_sequences
from gpuseq.sklearn import (
    BagOfItems,
    DistanceTransformer,
    KGroups,
    KMedoids,
    NeighborsTransformer,
    PositionHistogram,
)
from tests import reference

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")

X = make_sequences(20, length=6, set_size=5, item=[Normal(20, 2), Normal(60, 2)], n_items=80, seed=0)
RADIUS = 5.0
ESTIMATORS = [
    DistanceTransformer(),
    NeighborsTransformer(3),
    NeighborsTransformer(3, symmetric=True, idf=True),
    BagOfItems(),
    PositionHistogram(),
    KMedoids(2, random_state=0),
    KGroups(2, random_state=0),
]
PRECOMPUTED = {"metric": "precomputed"}


def dense(matrix):
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def rows_of(graph):
    return [list(zip(row.data.tolist(), row.indices.tolist(), strict=True)) for row in graph]


@given(train=reference.collections.filter(len), test=reference.collections, measure=reference.measures())
def test_distances_run_from_the_query_to_the_training_set(train, test, measure):
    expected = [[float(reference.distance(a, b, measure)) for b in train] for a in test]
    found = DistanceTransformer(measure, backend="numpy").fit(train).transform(test)
    np.testing.assert_allclose(found, np.reshape(expected, (len(test), len(train))), rtol=1e-4, atol=1e-3)


@given(train=reference.collections.filter(len), test=reference.collections.filter(len))
def test_graphs_hold_the_nearest_in_order_with_explicit_zeros(train, test):
    train, k = train * 2, len(train)
    for queries in train, test:
        ranked = [
            sorted(zip(row, range(2 * k), strict=True)) for row in gpuseq.cdist(queries, train).tolist()
        ]
        assert rows_of(NeighborsTransformer(k).fit(train).transform(queries)) == [r[: k + 1] for r in ranked]
        within = [[entry for entry in row if entry[0] <= 2] for row in ranked]
        assert rows_of(NeighborsTransformer(radius=2).fit(train).transform(queries)) == within


@given(train=reference.collections.filter(len), test=reference.collections)
def test_bags_count_the_items_seen_in_training(train, test):
    packed = gpuseq.pack(train + test)
    counter = BagOfItems(binary=False).fit(packed[: len(train)])
    assert set(counter.vocabulary_) == {item for sets in train for members in sets for item in members}
    counts = [Counter(item for members in sets for item in members) for sets in test]
    expected = [[count[item] for item in counter.vocabulary_] for count in counts]
    assert counter.transform(test).toarray().tolist() == expected
    assert BagOfItems().fit(train).transform(test).toarray().tolist() == np.sign(expected).tolist()


@given(train=reference.collections.filter(len), test=reference.collections)
def test_position_histograms_match_a_plain_sum(train, test):
    histogram = PositionHistogram(3, width=0.3, power=0.5).fit(train)
    expected = np.zeros((len(test), 3, len(histogram.vocabulary_)))
    for row, sets in enumerate(test):
        for position, members in enumerate(sets):
            spread = np.exp(-(((position + 0.5) / len(sets) - np.array([1, 3, 5]) / 6) ** 2) / 0.18)
            for item in histogram.vocabulary_.keys() & members:
                expected[row, :, histogram.vocabulary_[item]] += spread / spread.sum() / len(members)
    for found, sums in zip(histogram.transform(test).toarray(), expected, strict=True):
        np.testing.assert_allclose(found, np.sqrt(sums.ravel() / (sums.sum() or 1)))


def test_a_narrow_position_histogram_puts_each_set_in_its_own_bin():
    histogram = PositionHistogram(2, width=1e-200).fit(["ab"])
    assert histogram.get_feature_names_out()[histogram.transform(["bbaa"]).indices].tolist() == ["b@0", "a@1"]


@given(train=reference.collections.filter(len))
def test_a_symmetric_graph_is_exact_sorted_and_connected(train):
    train = train * 2
    exact = gpuseq.cdist(train)
    graph = NeighborsTransformer(1, symmetric=True).fit(train).transform(train)
    links = {(row, column) for row, entries in enumerate(rows_of(graph)) for _, column in entries}
    assert len(links) == graph.nnz
    assert links == {(column, row) for row, column in links}
    for row, entries in enumerate(rows_of(graph)):
        distances, columns = map(list, zip(*entries, strict=True))
        assert entries == sorted(entries)
        np.testing.assert_allclose(distances, exact[row, columns], rtol=0, atol=1e-37)
        assert {row, *np.argsort(exact[row], kind="stable")[:2]} <= set(columns)
    assert connected_components(graph, return_labels=False) == 1


def test_a_symmetric_graph_keeps_the_zero_between_two_duplicates():
    graph = NeighborsTransformer(1, symmetric=True).fit_transform(["ab", "ab", "xyz", "xyb"])
    assert rows_of(graph) == [
        [(0, 0), (0, 1), (2, 3)],
        [(0, 0), (0, 1)],
        [(0, 2), (1, 3)],
        [(0, 3), (1, 2), (2, 0)],
    ]


def test_hdbscan_loses_none_of_many_duplicates():
    crowded = X[[*range(40), *[0, 30] * 12]]
    graph = NeighborsTransformer(8, symmetric=True).fit_transform(crowded)
    assert (
        adjusted_rand_score(crowded.labels, HDBSCAN(15, 3, copy=True, **PRECOMPUTED).fit_predict(graph)) == 1
    )


def test_umap_takes_a_symmetric_graph_with_duplicates(tmp_path):
    twice = gpuseq.concat([X, X])
    save_npz(tmp_path / "graph.npz", NeighborsTransformer(9, symmetric=True).fit_transform(twice))
    program = """
import numpy, scipy.sparse, umap
model = umap.UMAP(10, metric="precomputed", n_epochs=20, random_state=0)
numpy.save("points.npy", model.fit_transform(scipy.sparse.load_npz("graph.npz")))
"""
    # Compiling UMAP would take ten times as long as interpreting it.
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=plain, check=True)
    assert silhouette_score(np.load(tmp_path / "points.npy"), twice.labels) > 0.5


def test_distances_come_in_the_dtype_asked_for():
    found = DistanceTransformer(dtype=np.float64).fit_transform(X)
    np.testing.assert_array_equal(found, gpuseq.cdist(X, dtype=np.float64), strict=True)


def test_idf_is_fitted_on_the_training_sequences_alone():
    train, test = X[::2], X[1::2]
    measure = gpuseq.Measure(cost="dice", item_weights=gpuseq.idf(train))
    found = DistanceTransformer(idf=True).set_params(measure__cost="dice").fit(train).transform(test)
    np.testing.assert_array_equal(found, gpuseq.cdist(test, train, measure=measure))


@pytest.mark.parametrize("kind", [DistanceTransformer, NeighborsTransformer, KMedoids, KGroups])
def test_each_field_of_the_measure_is_a_parameter(kind):
    estimator = kind()
    assert estimator.set_params(**estimator.get_params()).measure == kind().measure
    estimator.set_params(measure__cost="lift", measure__universe=80, measure="partial")
    assert clone(estimator).measure == gpuseq.Measure("partial", "lift", universe=80)
    assert estimator.get_params()["measure__universe"] == 80
    with pytest.raises(ValueError, match="measure__costs"):
        estimator.set_params(measure__costs="dice")


def test_grid_search_over_the_cost():
    # Overlap cannot tell a set from its subsets.
    nested, labels = [[{1}], [{1, 2}]] * 4, [0, 1] * 4
    pipeline = make_pipeline(NeighborsTransformer(1), KNeighborsClassifier(1, **PRECOMPUTED))
    search = GridSearchCV(pipeline, {"neighborstransformer__measure__cost": ["overlap", "dice"]}, cv=2)
    assert search.fit(nested, labels).cv_results_["mean_test_score"].tolist() == [0.5, 1]


def test_bag_columns_are_named_and_sorted():
    assert BagOfItems().fit([[["b", "c"], ["a"]]]).get_feature_names_out().tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_conventions(estimator):
    with pytest.raises(NotFittedError):
        estimator.transform(X)
    with pytest.raises(ValueError, match="40 sequences but 39 labels"):
        clone(estimator).fit_transform(X, X.labels[1:])
    fitted = clone(estimator).fit(X)
    expected = dense(fitted.transform(X))
    assert fitted.get_params() == estimator.get_params()
    assert len(fitted.get_feature_names_out()) == expected.shape[1]
    assert np.array_equal(dense(pickle.loads(pickle.dumps(fitted)).transform(list(X))), expected)
    for other in list(X), iter(X), pd.Series(list(X), index=X.ids[::-1]):
        assert np.array_equal(dense(clone(estimator).fit_transform(other)), expected)


@pytest.mark.parametrize("sequences", [X, list(X)], ids=["packed", "nested"])
@pytest.mark.parametrize(
    "steps",
    [
        (DistanceTransformer(), KNeighborsClassifier(3, **PRECOMPUTED)),
        (NeighborsTransformer(3), KNeighborsClassifier(3, **PRECOMPUTED)),
        (NeighborsTransformer(radius=RADIUS), RadiusNeighborsClassifier(RADIUS, **PRECOMPUTED)),
        (DistanceTransformer(gamma=0.5), SVC(kernel="precomputed")),
        (BagOfItems(), LinearSVC()),
        (PositionHistogram(), LinearSVC()),
        (NeighborsTransformer(3, symmetric=True), KNeighborsClassifier(3, **PRECOMPUTED)),
        (KMedoids(4, random_state=0), LinearSVC()),
    ],
    ids=repr,
)
def test_classifiers(steps, sequences):
    assert cross_val_score(make_pipeline(*steps), sequences, X.labels, cv=2).tolist() == [1, 1]


@pytest.mark.parametrize(
    "steps",
    [
        (DistanceTransformer(), DBSCAN(RADIUS, **PRECOMPUTED)),
        (NeighborsTransformer(radius=RADIUS), DBSCAN(RADIUS, **PRECOMPUTED)),
        (DistanceTransformer(), HDBSCAN(copy=True, **PRECOMPUTED)),
        (NeighborsTransformer(8, symmetric=True), HDBSCAN(8, copy=True, **PRECOMPUTED)),
        (DistanceTransformer(), AgglomerativeClustering(2, linkage="average", **PRECOMPUTED)),
        (
            DistanceTransformer(gamma=0.5),
            AffinityPropagation(affinity="precomputed", preference=-1, random_state=0),
        ),
    ],
    ids=repr,
)
def test_clusterers(steps):
    assert adjusted_rand_score(X.labels, make_pipeline(*steps).fit_predict(X)) == 1


@pytest.mark.parametrize(
    "steps",
    [
        (DistanceTransformer(), MDS(n_init=1, init="classical_mds", **PRECOMPUTED)),
        (DistanceTransformer(), TSNE(perplexity=8, init="random", random_state=0, **PRECOMPUTED)),
        (NeighborsTransformer(25), TSNE(perplexity=8, init="random", random_state=0, **PRECOMPUTED)),
    ],
    ids=repr,
)
def test_embeddings_keep_the_classes_apart(steps):
    assert silhouette_score(make_pipeline(*steps).fit_transform(X), X.labels) > 0.3


def test_grid_search_over_the_measure_in_two_processes():
    ordered = make_sequences(20, length=8, set_size=6, n_items=80, drift=[30, -30], seed=0)
    measures = ["bag", gpuseq.Measure(normalize="length", item_weights=gpuseq.idf(ordered))]
    pipeline = make_pipeline(DistanceTransformer(backend="numpy"), KNeighborsClassifier(3, **PRECOMPUTED))
    search = GridSearchCV(pipeline, {"distancetransformer__measure": measures}, cv=2, n_jobs=2)
    assert search.fit(ordered, ordered.labels).best_params_ == {"distancetransformer__measure": measures[1]}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (DistanceTransformer("edits"), "unknown measure"),
        (DistanceTransformer(gamma=0), "gamma"),
        (DistanceTransformer(gamma=np.nan), "gamma"),
        (NeighborsTransformer(0), "k must be"),
        (NeighborsTransformer(41), "more than the 40 training sequences"),
        (NeighborsTransformer(3, radius=1), "either k or radius"),
        (NeighborsTransformer(measure=gpuseq.Measure(insert=2), symmetric=True), "asymmetric"),
        (DistanceTransformer(dtype=int), "dtype"),
        (DistanceTransformer(gpuseq.Measure(item_weights={1: 2}), idf=True), "none of its own"),
        (PositionHistogram(0), "bins must"),
        (PositionHistogram(width=np.nan), "width must"),
        (PositionHistogram(power=0), "power must"),
    ],
)
def test_bad_settings_are_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit_transform(X)
