import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import gpuseq
from gpuseq.clustering import distances, methods
from gpuseq.clustering.profiles import silhouettes
from gpuseq.datasets import Normal, Uniform, make_sequences
from tests.command_line import CommandError, run

ITEMS = [Normal(mean, 2) for mean in (20, 50, 80)]
X = make_sequences([10, 30, 20], length=5, set_size=4, item=ITEMS, n_items=100, seed=0)
OPTIONS = {
    "kgroups": {"clusters": 3},
    "kmedoids": {"clusters": 3},
    "hierarchical": {"clusters": 3},
    "dbscan": {"eps": 4.5},
    "affinity": {"preference": -10},
}
MARKUP = ["<script>document.title='run'</script>", '"><img src=x>', "{{ 7*7 }} &amp; $\\bad$", "=1+1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpuseq.write(gpuseq.pack(X, ids=[f"user {row}" for row in range(len(X))]), "in.json")


def summary_of(sequences, method="kmedoids", measure="edit", **options):
    return gpuseq.cluster(sequences, method, measure=measure, **options)


def command(*arguments):
    return run("cluster", *arguments)


def table(text):
    return list(csv.reader(text.splitlines()))


@pytest.mark.parametrize("method", OPTIONS)
def test_each_method_finds_the_classes_and_describes_them(method, tune):
    tune(clustering_part=400)
    summary, matrix = summary_of(X, method, **OPTIONS[method]), gpuseq.cdist(X)
    assert summary.labels.tolist() == [2] * 10 + [0] * 30 + [1] * 20
    bags = [frozenset().union(*sets) for sets in X]
    for label, cluster in enumerate(summary.clusters):
        members = summary.labels == label
        totals = matrix[:, members].sum(axis=1)
        assert (cluster.size, cluster.mean_length) == (members.sum(), 5)
        assert totals[cluster.medoid] == pytest.approx(totals.min())
        holds = {item: np.array([item in bag for bag in bags]) for item in X.items}
        shares = {item: (held[members].mean(), held[~members].mean()) for item, held in holds.items()}
        assert [shares[item] for item, *_ in cluster.traits] == [trait[1:] for trait in cluster.traits]
        excess = sorted((inside - outside for inside, outside in shares.values()), reverse=True)
        assert [inside - outside for _, inside, outside in cluster.traits] == excess[:8]


@pytest.mark.parametrize("method", OPTIONS)
@pytest.mark.parametrize("sequences", [["ab"], ["ab"] * 6, [[]] * 6], ids=["one", "equal", "empty"])
def test_each_method_takes_sequences_that_do_not_differ(method, sequences):
    summary = summary_of(sequences, method)
    assert len(set(summary.labels)) == 1
    assert "no silhouette" in str(summary)


@given(seed=st.integers(0, 999), count=st.integers(2, 12), levels=st.sampled_from([1, 4, 1000]))
def test_silhouettes_match_scikit_learn(seed, count, levels):
    rng = np.random.default_rng(seed)
    upper, labels = np.triu(rng.integers(levels, size=(20, 20)), 1), rng.integers(count, size=20) * 2
    matrix = (upper + upper.T).astype(np.float32)
    expected = silhouette_samples(matrix, labels, metric="precomputed")
    np.testing.assert_allclose(silhouettes(matrix, labels), expected, atol=1e-5)


def test_dbscan_matches_scikit_learn_and_its_default_radius_can_be_repeated():
    sequences = make_sequences(80, length=Uniform(1, 6), set_size=2, n_items=20, seed=0)
    summary = summary_of(sequences, "dbscan", min_samples=4)
    eps = float(summary.method.split()[2].rstrip(","))
    expected = DBSCAN(eps, min_samples=4, metric="precomputed").fit(gpuseq.cdist(sequences))
    assert len(sequences) / 2 <= len(expected.core_sample_indices_) < len(sequences)
    assert np.array_equal(summary.labels == -1, expected.labels_ == -1)
    assert np.array_equal(summary_of(sequences, "dbscan", eps=eps, min_samples=4).labels, summary.labels)


@pytest.mark.parametrize("linkage", methods.LINKAGES)
def test_hierarchical_gives_the_clusters_asked_for_despite_ties(linkage):
    assert len(summary_of(list("abcdefg"), "hierarchical", clusters=4, linkage=linkage).clusters) == 4


def test_remarks_point_to_normalising_where_length_rules():
    sequences = make_sequences(60, length=Uniform(1, 30), set_size=2, seed=0)
    assert "--normalize length" in str(summary_of(sequences))
    assert "--normalize length" in str(summary_of(sequences, "dbscan", eps=1000))
    assert "--normalize" not in str(summary_of(sequences, measure=gpuseq.Measure(normalize="length")))
    assert "--normalize" not in str(summary_of(X, clusters=3))


@pytest.mark.parametrize("method", ["kgroups", "kmedoids"])
def test_a_large_collection_is_clustered_from_samples(method, monkeypatch, tune):
    tune(clustering_matrix=50, clustering_sample=30, clustering_trial=25)
    sizes = []
    monkeypatch.setattr(distances, "cdist", lambda X, **bulk: sizes.append(len(X)) or gpuseq.cdist(X, **bulk))
    result = command("in.json", "-k", 3, "--method", method)
    assert adjusted_rand_score(X.labels, [row[1] for row in table(result.stdout)[1:]]) == 1
    assert "on 30 sequences" in result.stderr
    assert max(sizes) == 30


def test_labels_go_by_id_to_a_file_or_a_pipe():
    assert "60 sequences in 3 clusters" in command("in.json", "-o", "out.csv").stdout
    header, *rows = table(Path("out.csv").read_text())
    assert header == ["id", "cluster", "distance", "margin"]
    assert [row[:2] for row in rows] == [[f"user {row}", "201"[label]] for row, label in enumerate(X.labels)]
    found = gpuseq.cluster(X)
    figures = np.array([row[2:] for row in rows], float).T
    np.testing.assert_allclose(figures, [found.cluster_distances, found.margins], atol=1e-8)
    assert table(command("in.json", "-k", "2-4", "--method", "k-groups").stdout) == [header, *rows]


def test_users_text_stays_text():
    records = [{"id": text, "label": f"\x1b[2J{text}", "sets": [[text, f"\x1b[2J{text}"]]} for text in MARKUP]
    Path("marked.jsonl").write_text("\n".join(map(json.dumps, records)))
    result = command("marked.jsonl", "--method", "kmedoids", "-k", len(MARKUP), "-o", "out.csv")
    assert "\x1b" not in result.stdout + result.stderr
    assert table(Path("out.csv").read_text())[-1][0] == "'=1+1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-k 61", r"more clusters \(61\) than sequences \(60\)"),
        ("-k 61 --method hierarchical", "more clusters"),
        ("--cost containment", "needs a symmetric measure"),
        ("--method means", "unknown method"),
        ("--eps 2", "eps is for the method dbscan, not kgroups"),
        ("--method dbscan -k 2", "kmedoids or hierarchical"),
        ("--method hierarchical --linkage centroid", "unknown linkage"),
        ("--method affinity --preference nan", "finite"),
        ("-k 5-3", "a rising range"),
        ("-k 0", "at least 1"),
        ("--method dbscan --weights nowhere.csv", "there is no file nowhere.csv"),
        ("--save in.json", "also the input"),
        ("--save out.csv", "also another output"),
        ("--save nowhere/saved", "cannot write"),
        ("--report out.csv", "end its name with .html"),
        ("-o in.json", "end its name with .csv"),
        ("--report nowhere/report.html", "cannot write"),
    ],
)
def test_a_refused_command_spoils_nothing(arguments, message):
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(CommandError, match=message):
        command("in.json", "-o", "out.csv", *arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "by_length"),
    [
        ("", True),
        ("--method hierarchical --measure partial", True),
        ("--normalize none", False),
        ("--measure bag", False),
        ("--method dbscan", False),
        ("--method affinity --normalize length", True),
    ],
)
def test_the_measure_in_use_is_shown(arguments, by_length):
    assert ("normalize='length'" in command("in.json", *arguments.split()).stderr) == by_length


def test_the_input_is_never_overwritten():
    gpuseq.write(X, "in.csv")
    with pytest.raises(CommandError, match="also the input"):
        command("in.csv", "-o", "in.csv")


@pytest.mark.parametrize(
    "source",
    [
        "Groceries_dataset.csv --sequence transaction_number --time date --item items",
        "mvad.csv --sequence id --steps Sep.93:Jun.99",
    ],
)
def test_the_defaults_give_segments_of_some_size_on_real_data(data, source):
    file, *columns = source.split()
    labels = [int(label) for _, label, *_ in table(command(data / file, *columns).stdout)[1:]]
    assert np.bincount(labels).min() > len(labels) / 20


@pytest.mark.parametrize("method", ["kgroups", "kmedoids", "dbscan"])
def test_the_call_and_the_command_agree_by_default(method):
    printed = command("in.json", "--method", method, "-o", "out.csv").stdout
    found = gpuseq.cluster(gpuseq.read("in.json"), method)
    assert printed.startswith(repr(found))
    assert [int(label) for _, label, *_ in table(Path("out.csv").read_text())[1:]] == found.labels.tolist()


@pytest.mark.parametrize("clusters", [0, 2.5, "3", "many", range(3), [2, 2.5]])
def test_the_number_of_clusters_is_checked(clusters):
    with pytest.raises(ValueError, match="clusters must be a whole number"):
        gpuseq.cluster(X, clusters=clusters)


def test_under_a_hierarchy_a_class_of_items_can_set_a_cluster_apart():
    sequences = [[{"A11", "C11"}], [{"A12", "C11"}], [{"A13", "C11"}], [{"B11", "C11"}], [{"B11", "C11"}]]
    found = gpuseq.cluster(
        sequences, clusters=2, measure=gpuseq.Measure(hierarchy=gpuseq.Hierarchy.from_prefixes([1, 2]))
    )
    assert [cluster.traits for cluster in found.clusters] == [[("A1", 1, 0)], [("B11", 1, 0)]]


def test_nothing_sets_apart_a_cluster_that_holds_all():
    assert summary_of(X, "kgroups", clusters=1).clusters[0].traits == []


def test_dbscan_counts_duplicates_without_pairing_them():
    X = gpuseq.pack(["abc", "xyz", "ab", "qqqqq"])[np.append(np.arange(30_000) % 3, [3, 3])]
    assert np.array_equal(gpuseq.cluster(X, "dbscan").labels, np.append(np.arange(30_000) % 3, [-1, -1]))
    assert gpuseq.cluster(X[-62:], "dbscan", eps=1).labels[[0, 1, 2, -1]].tolist() == [0, 1, 0, -1]


def test_an_unknown_keyword_is_answered_with_the_known_ones():
    with pytest.raises(TypeError, match=r"cluster has no keyword 'n_clusters'; it takes clusters, .*workers"):
        gpuseq.cluster(["a", "b"], n_clusters=2)
