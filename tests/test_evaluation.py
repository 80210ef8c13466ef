from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq.datasets import Normal, make_sequences
from gpuseq.evaluation import knn_accuracies, stratified_tests
from gpuseq.sequences.edits import shuffled
from tests.command_line import refusal, run

SMALL = {"set_size": 3, "n_items": 60, "seed": 0}


def plain_accuracy(matrix, classes, test, k):
    right = []
    for row in np.flatnonzero(test):
        nearest = sorted(np.flatnonzero(~test), key=lambda column: (matrix[row, column], column))[:k]
        right.append(Counter(classes[nearest]).most_common(1)[0][0] == classes[row])
    return np.mean(right)


@given(seed=st.integers(0, 999), k=st.integers(1, 9), levels=st.sampled_from([1, 3, 1000]))
def test_knn_matches_a_plain_loop_ties_included(seed, k, levels):
    rng = np.random.default_rng(seed)
    matrix, classes = rng.integers(levels, size=(40, 40)).astype(np.float32) / 7, rng.integers(3, size=40)
    tests = np.array([rng.permutation(40) >= training for training in (28, k)])
    assert knn_accuracies(matrix, classes, tests, k).tolist() == [
        plain_accuracy(matrix, classes, test, k) for test in tests
    ]


def test_splits_take_their_share_of_each_class_and_differ():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 3], [20, 10, 2, 1]))
    tests = stratified_tests(classes, 5, np.random.default_rng(0))
    assert [np.bincount(classes[test], minlength=4).tolist() for test in tests] == [[6, 3, 1, 0]] * 5
    assert len(np.unique(tests, axis=0)) == 5


def test_shuffling_changes_nothing_but_order():
    X = make_sequences(9, **SMALL)
    mixed = shuffled(X, np.random.default_rng(0))
    assert all(a != b and Counter(a) == Counter(b) for a, b in zip(X, mixed, strict=True))


def test_order_matters_under_drift():
    found = gpuseq.evaluate(make_sequences(50, length=8, drift=[30, -30], **SMALL))
    assert found.order_matters
    assert found.scores["edit"].accuracy > 0.9 > 0.65 > found.scores["bag"].accuracy
    assert found.scores["edit"].ari > 0.5 > found.scores["bag"].ari
    assert found.scores["edit"].kgroups_ari > 0.95 > 0.1 > found.scores["bag"].kgroups_ami
    assert "Order matters" in str(found)


def test_beating_the_bag_by_length_alone_is_not_order():
    X = make_sequences(50, length=[6, 12], set_size=3, item="uniform:0,4", seed=0)
    found = gpuseq.evaluate(X)
    assert not found.order_matters
    assert "beats the bag" in found.verdict


def test_a_seed_fixes_the_figures_whatever_the_labels_are_called():
    X = make_sequences([30, 20, 10], length=4, drift=[9, 0, -9], **SMALL)
    first, renamed = (
        gpuseq.evaluate(X, labels, max_sequences=40) for labels in (None, [f"c{2 - c}" for c in X.labels])
    )
    assert str(first) == str(renamed) != str(gpuseq.evaluate(X, max_sequences=40, seed=1))
    assert first.setting.startswith("A sample of 40 out of 60 sequences in 3 classes")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": None}, "no labels"),
        ({"labels": [0, 1]}, "6 sequences but 2 labels"),
        ({"labels": [0, 0, 1, 1, float("nan"), 1]}, r"sequence 4 .* no label"),
        ({"labels": [7] * 6}, "in 1 class$"),
        ({"labels": range(6)}, "in 6 classes"),
        ({"k": 5}, "only 4 training"),
        ({"repeats": 1}, "repeats"),
        ({"cost": "containment"}, "symmetric"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        gpuseq.evaluate(list("abcdef"), **{"labels": [0, 0, 0, 1, 1, 1]} | settings)


@pytest.mark.parametrize("name", ["made.parquet", "made.spmf", "made.json", "made.csv"])
def test_the_commands_agree_with_the_library(tmp_path, name):
    path = tmp_path / name
    options = "-n 12 --length normal:6,1 --set-size 3 --n-items 60 --drift 30 --drift -30"
    assert run("generate", path, *options.split()).stdout.startswith("Wrote 24 sequences")
    X = make_sequences(12, length=Normal(6, 1), drift=[30, -30], **SMALL)
    assert run("evaluate", path, "-k", "1", "-q").stdout == f"{gpuseq.evaluate(X, k=1)}\n"


def test_a_refused_generate_keeps_the_old_file(tmp_path):
    path = tmp_path / "old.json"
    path.write_text("kept")
    assert "repeat must be" in refusal("generate", path, "--repeat", "2")
    assert path.read_text() == "kept"


def test_lift_takes_its_universe_and_the_result_shows_as_a_table():
    X = make_sequences(15, length=6, drift=[30, -30], **SMALL)
    found = gpuseq.evaluate(X, cost="lift", universe=60, repeats=5, backend="numpy")
    assert found.scores["edit"].accuracy > 0.8
    assert repr(found).endswith(found.verdict)


def test_classes_that_differ_in_time_or_in_ancestors_are_told_apart(tmp_path):
    labels, path = np.arange(40) % 2, tmp_path / "timed.json"
    X = gpuseq.pack(["ab"] * 40, labels=labels, times=[[0, 1 + 50 * label] for label in labels])
    assert [gpuseq.evaluate(X, time_cost=cost).scores["edit"].accuracy for cost in (0, 0.01)] == [0.5, 1]
    gpuseq.write(gpuseq.pack([[f"{label}-{row}"] for row, label in enumerate(labels)], labels=labels), path)
    assert "the bag (0.500)" in run(f"evaluate {path}").stdout
    assert "the bag (1.000)" in run(f"evaluate {path} --prefixes 1 --window 3").stdout
