import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpuseq
from gpuseq import Hierarchy, Measure
from gpuseq.clustering.related import related_pairs, related_to_any
from tests.clustering.planted import BY_LENGTH, pathways, sparse
from tests.command_line import refusal, run

KEPT = Path(__file__).parents[1] / "clusters"
OPTIONS = {
    "kgroups": {"clusters": 4},
    "kmedoids": {"clusters": 4},
    "hierarchical": {"clusters": 4},
    "dbscan": {"min_samples": 3},
    "affinity": {},
}
MEASURES = [
    Measure(),
    Measure("bag"),
    Measure("partial", normalize="length"),
    Measure(cost="dice", normalize="metric", item_weights={item: item % 3 for item in range(40)}),
    replace(BY_LENGTH, time_cost=0.1, window=4),
    replace(BY_LENGTH, hierarchy=Hierarchy.from_parents({item: f"kind {item % 15}" for item in range(40)})),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def timed(X):
    rng = np.random.default_rng(0)
    return gpuseq.pack(X, times=[1000 + rng.integers(4, size=length).cumsum() for length in X.lengths])


def is_related(X, Y, measure):
    """By the definition: beside a copy of Y whose items, and their ancestors and weights, are its own."""

    def other(item):
        return ("other", item)

    apart = gpuseq.pack(
        [[set(map(other, own)) for own in sets] for sets in Y], times=[sets.times for sets in Y]
    )
    changes = {}
    if weights := measure.item_weights:
        changes["item_weights"] = {**weights, **{other(item): weight for item, weight in weights.items()}}
    if measure.hierarchy:
        parents = {item: list(own) for item, own in measure.hierarchy.parents.items()}
        parents |= {other(item): list(map(other, own)) for item, own in parents.items()}
        changes["hierarchy"] = Hierarchy.from_parents(parents)
    return gpuseq.cdist(X, Y, measure=measure) < gpuseq.cdist(X, apart, measure=replace(measure, **changes))


@pytest.mark.parametrize("measure", [*MEASURES, Measure(cost=lambda c, p, q: 1 - c / (p + q))], ids=range(7))
def test_related_pairs_are_nearer_than_with_no_item_in_common(measure):
    X, Y, bulk = timed(sparse(70, 0, 200)), timed(sparse(60, 1, 200)), {"measure": measure}
    assert np.array_equal(related_pairs(X, Y, bulk), is_related(X, Y, measure))
    assert np.array_equal(related_to_any(X, Y, bulk), is_related(X, Y, measure).any(axis=1))
    others = is_related(X, X, measure) & ~np.eye(len(X), dtype=bool)
    assert np.array_equal(related_to_any(X, None, bulk), others.any(axis=1))


def test_related_pairs_on_every_back_end(backend):
    X = timed(sparse(12, 0, 10))
    assert np.array_equal(
        related_pairs(X, X, {"measure": BY_LENGTH, "backend": backend}), is_related(X, X, BY_LENGTH)
    )


def test_a_shared_item_that_no_alignment_uses_does_not_relate():
    pairs = related_pairs(gpuseq.pack(["axy"]), gpuseq.pack(["pqa", "paq", "apq"]), {"measure": BY_LENGTH})
    assert pairs.tolist() == [[False, False, True]]


def test_just_the_unrelated_are_in_no_cluster():
    X = timed(sparse(80, 2, 150))
    related, found = is_related(X, X, BY_LENGTH), gpuseq.cluster(X, clusters=3)
    assert np.array_equal(found.labels != -1, (related & ~np.eye(80, dtype=bool)).any(axis=1))
    assert f"and {found.noise} as noise (-1)" in str(found)
    assert not found.margins[found.labels == -1].any()
    found = gpuseq.cluster(X, "kmedoids", clusters=3)
    medoids = [cluster.medoid for cluster in found.clusters]
    to_medoids = gpuseq.cdist(X, X[medoids], measure=BY_LENGTH)
    assert np.array_equal(found.labels != -1, related[:, medoids].any(axis=1) | (to_medoids == 0).any(axis=1))
    assert np.array_equal(found.cluster_distances, to_medoids.min(axis=1))
    np.testing.assert_allclose(
        found.margins[found.labels != -1], np.diff(np.sort(to_medoids))[found.labels != -1, 0], atol=1e-6
    )


@pytest.mark.parametrize(
    ("method", "measure"),
    [
        *((method, BY_LENGTH) for method in OPTIONS),
        *((method, measure) for method in list(OPTIONS)[:2] for measure in MEASURES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_predict_gives_the_labels_before_and_after_saving(method, measure):
    X, Y = timed(sparse(60, 3)), timed(gpuseq.pack([*sparse(30, 4, 60), ["unknown"]]))
    found = gpuseq.cluster(X, method, measure=measure, **OPTIONS[method])
    found.save("saved")
    loaded = gpuseq.load_clusters("saved")
    assert found.labels.tolist() == found.predict(X).tolist() == loaded.predict(X[::-1]).tolist()[::-1]
    np.testing.assert_array_equal(loaded.place(X), (found.labels, found.cluster_distances, found.margins))
    np.testing.assert_array_equal(loaded.place(Y), found.place(Y))
    assert (loaded.measure, loaded.predict(Y)[-1], loaded.predict([]).shape) == (measure, -1, (0,))
    assert [cluster.size for cluster in found.clusters] == sorted(
        np.bincount(found.labels + 1)[1:], reverse=True
    )


def test_a_fit_on_a_sample_predicts_its_labels(tune):
    tune(clustering_sample=40, clustering_trial=30, clustering_part=200)
    X = sparse(150, 5)
    found = gpuseq.cluster(X, clusters=3)
    assert len(found.segments.sequences) <= 40
    assert np.array_equal(found.predict(list(X)), found.labels)


def test_sequences_with_nothing_in_common_make_no_cluster():
    found = gpuseq.cluster(["a", "b", "c", "d"])
    found.save("saved")
    assert (found.clusters, found.noise, found.beats_chance) == ([], 4, False)
    assert gpuseq.load_clusters("saved").predict(["a"]).tolist() == [-1]


@pytest.mark.parametrize("measure", [BY_LENGTH, replace(BY_LENGTH, window=5)])
def test_the_file_holds_no_ids_labels_dates_or_unused_items(measure):
    sequences = {"anna": "ab", "bert": "ab", "carl": ["rare disease"]}
    times = [["1999-12-31", "2000-01-02"]] * 2 + [["2000-01-01"]]
    gpuseq.cluster(gpuseq.pack(sequences, labels=["died"] * 3, times=times), measure=measure).save("saved")
    assert not any(
        secret in Path("saved").read_bytes()
        for secret in (b"anna", b"died", b"rare", np.float64(10956).tobytes())
    )
    times = gpuseq.load_clusters("saved").sequences.times
    assert times.tolist() == [0, 2, 0, 2] if measure.is_timed else times is None


def test_a_cost_function_must_be_given_again():
    measure = Measure(cost=lambda c, p, q: 1 - 2 * c / (p + q))
    gpuseq.cluster(["ab", "ab", "xy", "xy"], measure=measure).save("saved")
    with pytest.raises(ValueError, match=r"load_clusters\(path, measure=...\)"):
        gpuseq.load_clusters("saved")
    assert gpuseq.load_clusters("saved", measure=measure).predict(["xy"]).tolist() == [1]


@pytest.mark.parametrize("rule", ["groups", "medoids", "neighbor"])
def test_files_of_format_1_open(rule):
    """Never regenerate these files."""
    loaded = gpuseq.load_clusters(KEPT / f"format-1-{rule}.clusters")
    new = gpuseq.pack(["abc", "xy", "q", "abc"], times=[[0, 1, 2], [0, 1], [0], [0, 1, 9]])
    labels, distances, _ = loaded.place(new)
    assert (loaded.rule, loaded.measure) == (rule, Measure(normalize="length", time_cost=0.05))
    assert labels.tolist() == [0, 1, -1, 0]
    assert distances[3] > distances[0]


def test_damage_never_changes_a_result():
    content, Y = (
        (KEPT / "format-1-groups.clusters").read_bytes(),
        gpuseq.pack(["abc", "xy"], times=[[0, 1, 2], [0, 1]]),
    )
    intact, refused = gpuseq.load_clusters(KEPT / "format-1-groups.clusters").place(Y), 0
    for place in range(0, len(content), 7):
        Path("damaged").write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            loaded = gpuseq.load_clusters("damaged")
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.place(Y), intact)
    assert refused > len(content) / 14


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade gpuseq"),
        ({"slots": [0, 9]}, "do not fit"),
        ({"numbers": [0, 7]}, "do not fit"),
        ({"rule": "eval"}, "damaged"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(change, message):
    with (
        zipfile.ZipFile(KEPT / "format-1-groups.clusters") as kept,
        zipfile.ZipFile("changed", "w") as changed,
    ):
        for name in kept.namelist():
            content = kept.read(name)
            changed.writestr(
                name, json.dumps(json.loads(content) | change) if name.endswith(".json") else content
            )
    with pytest.raises(ValueError, match=message):
        gpuseq.load_clusters("changed")


def test_assign_gives_the_rows_of_cluster_from_a_file_of_any_format():
    X = pathways([20, 15, 10])[0]
    for name in "old.json", "new.csv":
        gpuseq.write(X, name)
    run("cluster old.json -k 3 --item-weights idf --save saved.clusters -o first.csv")
    assert (
        "45 sequences, of which 0 fit no cluster" in run("assign saved.clusters new.csv -o again.csv").stdout
    )
    assert (
        Path("again.csv").read_text()
        == Path("first.csv").read_text()
        == run("assign saved.clusters old.json").stdout
    )
    assert "not a gpuseq file of clusters" in refusal("assign new.csv saved.clusters")
    assert "also the input" in refusal("assign saved.clusters new.csv -o new.csv")
