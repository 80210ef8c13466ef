import numpy as np
import pytest
import torch

import gpuseq
from gpuseq import Measure
from gpuseq.datasets import Uniform, Zipf, make_sequences
from gpuseq.sequences.edits import thinned
from gpuseq.torch import SequenceEncoder, fit_encoder
from gpuseq.torch.embedding import imitation, training
from gpuseq.torch.embedding.evaluation import accuracy, nearest, recall, rms_error
from tests.samples import few_items_matter

QUICK = {"dimensions": 8, "steps": 3}

BY_LENGTH = Measure(normalize="length")


def cosines(encoder, queries, corpus):
    return encoder.encode(queries) @ encoder.encode(corpus).T


@pytest.fixture(scope="module")
def X():
    return make_sequences(300, length=Uniform(2, 12), set_size=Uniform(1, 3), item=Zipf(), n_items=20, seed=0)


def test_recall_counts_ties_and_accuracy_counts_votes():
    exact = np.array([[0, 1, 1, 2], [3, 2, 1, 0]])
    assert recall(exact, np.array([[0, 2], [0, 3]]), k=2) == 0.75
    assert recall(exact, nearest(exact, 4), k=2) == 1
    assert accuracy(exact, np.array([1, 2]), np.array([0, 1, 1, 2])) == 0.5
    assert accuracy(exact, np.array([0, 3]), np.arange(4)) == 1


@pytest.mark.parametrize(
    "measure", [BY_LENGTH, Measure(), Measure("partial"), Measure(cost="containment", insert=0.5)], ids=str
)
def test_imitation_carries_over_to_new_sequences(X, measure):
    new, seen = X[:60], X[60:]
    encoder = fit_encoder(seen, measure=measure, dimensions=64, steps=60, holdout=0)
    exact = gpuseq.cdist(new, seen, measure=measure)
    untrained = SequenceEncoder(X.items, 64)
    before, after = (recall(exact, nearest(-cosines(model, new, seen), 20)) for model in (untrained, encoder))
    assert 1 - after < 0.7 * (1 - before)
    assert rms_error(exact, encoder.cdist(new, seen)) < 0.75 * exact.std()
    assert encoder.figures == {}


def test_labels_single_out_the_items_that_carry_the_class():
    X = few_items_matter(200, seed=1)
    encoder = fit_encoder(X, labels=X.labels, measure=BY_LENGTH, dimensions=64, steps=30, holdout=0.3)
    weights, figures = encoder.measure.item_weights, encoder.figures
    assert sorted(sorted(weights, key=weights.get)[-4:], key=str) == list("abcd")
    assert min(figures["accuracy_after"], figures["accuracy_of_vectors"]) > figures["accuracy_before"] + 0.2


def test_a_seed_fixes_the_model_and_leaves_the_global_generator_alone(X):
    state, labels = torch.get_rng_state(), X.lengths % 2
    first, again, other = (fit_encoder(X, labels=labels, seed=seed, **QUICK).encode(X) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_held_out_sequences_are_never_trained_on():
    calls = []
    encoder = fit_encoder(
        [[{row}] for row in range(20)], holdout=0.25, progress=lambda *c: calls.append(c), **QUICK
    )
    assert (len(encoder.items), encoder.figures["database"], encoder.figures["queries"]) == (15, 15, 5)
    assert calls[:3] == [(1, 3), (2, 3), (3, 3)]


def test_progress_counts_through_both_stages():
    calls = []
    fit_encoder(["ab", "abb", "ac", "acc"], labels="xxyy", progress=lambda *c: calls.append(c), **QUICK)
    assert calls[:6] == [(done, 6) for done in range(1, 7)]


def test_a_large_collection_is_taken_in_bounded_pools(monkeypatch):
    sizes = []

    def kneighbors(pool, **options):
        sizes.append(len(pool))
        return gpuseq.kneighbors(pool, **options)

    monkeypatch.setattr(imitation, "kneighbors", kneighbors)
    count = 4 * training.POOL
    X = gpuseq.Sequences.from_codes([1] * count, [1] * count, np.arange(count), range(count))
    encoder = fit_encoder(X, dimensions=8, steps=2 * training.STEPS_PER_POOL + 1, holdout=0)
    assert len(encoder.items) == training.MAX_ITEMS
    assert sizes == [training.POOL] * 3


def test_thinning_keeps_order_and_short_sequences():
    X = gpuseq.pack([range(1000), range(3)])
    long, short = ([min(s) for s in row] for row in thinned(X, 128, np.random.default_rng(0)))
    assert (len(set(long)), long, short) == (128, sorted(long), [0, 1, 2])


@pytest.mark.parametrize("labels", [None, "xyxy"])
@pytest.mark.parametrize("nested", [[[]] * 4, [[set()]] * 4, ["ab"] * 4, [[], [set()], "a", [set(), "b"]]])
@pytest.mark.parametrize("kind", ["edit", "bag"])
def test_degenerate_collections_give_finite_models(nested, labels, kind):
    with torch.no_grad():
        encoder = fit_encoder(nested, labels=labels, measure=kind, **QUICK)
    assert np.isfinite(encoder.cdist(nested, ["new", ""])).all()


def test_learning_keeps_zero_weights_and_those_of_absent_items():
    measure = Measure(item_weights={"a": 0, "absent": 5})
    learned = fit_encoder(["ab", "abb", "ac", "acc"], labels="xxyy", measure=measure, **QUICK).measure
    assert (learned.item_weights["a"], learned.item_weights["absent"]) == (0, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dimensions": 0}, "dimensions must"),
        ({"steps": 1.5}, "steps must"),
        ({"holdout": 1}, "holdout must"),
        ({"holdout": 0.5}, "at least 3"),
        ({"seed": -1}, "seed must"),
        ({"device": "abacus"}, "cannot use the device"),
        ({"labels": [0, 1]}, "4 sequences but 2 labels"),
        ({"labels": [0, 0, None, 1]}, "sequence 2 has no label"),
        ({"labels": [0, 0, 0, 1]}, "two classes"),
        ({"labels": "xxyy", "measure": Measure(cost="lift", universe=9)}, "cannot learn"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit_encoder(["a", "b", "ab", "ba"], **options)


def test_mathoverflow_neighbours_are_found(data):
    X = gpuseq.read(data / "tags-mathoverflow-seqs.txt")
    figures = fit_encoder(X, measure=BY_LENGTH, holdout=0.2).figures
    assert figures["recall_at_100"] >= 0.96
    assert figures["recall_at_10"] >= 0.55
