from pathlib import Path

import numpy as np
import pytest
import torch

import gpuseq
from gpuseq import Measure
from gpuseq.datasets import Uniform, Zipf, make_sequences
from gpuseq.sequences.edits import thinned
from gpuseq.sklearn import PositionHistogram
from gpuseq.torch import Collate, SequenceEncoder, fit_encoder
from gpuseq.torch.embedding import imitation, statistics, training
from gpuseq.torch.embedding.baselines import baseline_cosines
from gpuseq.torch.embedding.evaluation import accuracy, nearest, recall, rms_error
from gpuseq.torch.embedding.figures import described, error_figures, ranking_figures
from tests.samples import few_items_matter, sequences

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
    encoder = fit_encoder(seen, measure=measure, dimensions=32, steps=40, holdout=0)
    exact = gpuseq.cdist(new, seen, measure=measure)
    untrained = SequenceEncoder(X.items, 32)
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
    monkeypatch.setattr(imitation, "BATCH", 128)
    monkeypatch.setattr(training, "STEPS_PER_POOL", 2)
    monkeypatch.setattr(training, "POOL", 3000)
    count = 4 * training.POOL
    X = gpuseq.Sequences.from_codes([1] * count, [1] * count, np.arange(count), range(count))
    encoder = fit_encoder(X, dimensions=8, steps=2 * training.STEPS_PER_POOL + 1, holdout=0)
    assert len(encoder.items) == statistics.MAX_ITEMS
    assert sizes == [training.POOL] * 3


@pytest.mark.parametrize(("items", "dimensions"), [(3, 256), (200, 512), (300, 1024), (9000, 2048)])
def test_the_default_dimensions_follow_the_items_in_use(items, dimensions):
    X = gpuseq.pack([[{item}] for item in range(items)])
    assert statistics.new_encoder(X, Measure(), None, 0).dimensions == dimensions


def test_spreading_gives_common_items_directions_of_their_own():
    X = gpuseq.pack([[{item % 6}] for item in range(60)])
    encoder = SequenceEncoder(X.items, 16)

    def overlap():
        codes = encoder.table.detach()[:, :6]
        return (codes @ codes.mT).triu(1).square().sum()

    before = overlap()
    statistics.adapt(encoder, encoder.profile(X))
    assert overlap() < before / 20


def test_a_small_sample_does_not_make_new_sequences_near_to_everything():
    X = sequences([6] * 60, sizes=(5, 5), vocabulary=400)
    seen, new = X[:30], X[30:]
    encoder = fit_encoder(seen, dimensions=32, steps=3, holdout=0)
    sums = torch.nn.functional.normalize(encoder.sums(encoder.profile(new)))
    assert (sums @ encoder.projection).norm(dim=1).mean() > 0.7


@pytest.mark.parametrize("stored", [None, "format-1.safetensors"])
def test_going_on_improves_a_copy_under_its_measure(X, stored):
    models = Path(__file__).parents[2] / "models"
    start = SequenceEncoder.load(models / stored) if stored else fit_encoder(X, measure=BY_LENGTH, **QUICK)
    vectors = start.encode(X)
    later = fit_encoder(X, encoder=start, steps=40, holdout=0.3)
    np.testing.assert_array_equal(start.encode(X), vectors)
    assert (later.measure, later.dimensions) == (start.measure, start.dimensions)
    assert later.figures["recall_at_10"] > later.figures["start_recall_at_10"]
    assert fit_encoder(X, encoder=start, steps=1).encode(X) == pytest.approx(vectors, abs=0.1)


class MeanOfSets(torch.nn.Module):
    def __init__(self, items):
        super().__init__()
        self.table = torch.nn.Parameter(torch.randn(items, 16, generator=torch.Generator().manual_seed(0)))
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, batch):
        return self.dropout(batch.pool(self.table, mode="mean").sum(1))


def test_a_module_of_the_users_own_is_trained_in_place(X):
    module, twin = MeanOfSets(len(X.items)), MeanOfSets(len(X.items))
    encoder, _ = (fit_encoder(X, encoder=m, measure=BY_LENGTH, steps=30, holdout=0.3) for m in (module, twin))
    assert (encoder.module, encoder.dimensions) == (module, 16)
    assert encoder.figures["recall_at_10"] > encoder.figures["start_recall_at_10"]
    assert torch.equal(module.table, twin.table)
    expected = torch.nn.functional.normalize(module(Collate(X)(X))).detach()
    np.testing.assert_allclose(encoder.train().encode(X), expected, atol=1e-6)


def test_a_timed_measure_is_learned_and_saved(tmp_path):
    # The sets are all alike, so only their times tell the sequences apart.
    times = np.random.default_rng(0).uniform(0, 30, (300, 3)).cumsum(1)
    X, measure = gpuseq.pack([[{"visit"}] * 3] * 300, times=times), Measure(time_cost=0.05)
    encoder = fit_encoder(X, measure=measure, dimensions=16, steps=30, holdout=0.2)
    assert encoder.figures["recall_at_10"] > 0.7 > 0.2 > encoder.figures["position_histogram_recall_at_10"]
    encoder.save(tmp_path / "model")
    loaded = SequenceEncoder.load(tmp_path / "model")
    assert loaded.measure == measure
    np.testing.assert_array_equal(loaded.encode(X), encoder.encode(X))
    with pytest.raises(ValueError, match="learned from times"):
        loaded.encode([[{"visit"}]])
    assert fit_encoder([[{"visit"}]] * 20, encoder=loaded, measure="edit", steps=1).clock is None


@pytest.mark.parametrize("labels", [None, "xxyy"])
def test_a_hierarchy_relates_items_that_training_never_saw(tmp_path, labels):
    measure = Measure(hierarchy=gpuseq.Hierarchy.from_prefixes([1]), window=3)
    X = [[{"a1"}, {"a2"}], [{"a2"}], [{"b1"}], [{"b2"}, {"b1"}]]
    fit_encoder(X, measure=measure, labels=labels, dimensions=32, steps=3).save(tmp_path / "model")
    encoder = SequenceEncoder.load(tmp_path / "model")
    [[related, unrelated]] = cosines(encoder, [[{"a8"}]], [[{"a9"}], [{"b9"}]])
    assert related > unrelated + 0.2
    assert labels is None or "a" in encoder.measure.item_weights


def test_the_baselines_are_those_of_the_manual(X):
    found = baseline_cosines(X, 30, Measure(), 4096)
    for name, options in {"histogram": {"bins": 1, "power": 1}, "position_histogram": {}}.items():
        features = PositionHistogram(**options).fit_transform(X).toarray()
        np.testing.assert_allclose(found[name], features[:30] @ features[30:].T)
    np.testing.assert_allclose(found["projected_histogram"], found["position_histogram"], atol=0.1)


def test_figures_say_when_training_did_not_help():
    exact = np.random.default_rng(0).random((5, 200))
    for model, rival, words in [(-1, 1, "Training helped"), (1, -1, "not help"), (-1, -1, "not help")]:
        figures = ranking_figures(exact, model * exact, {"histogram": rival * exact}, None)
        assert (figures["recall_at_10"], figures["histogram_recall_at_100"]) == (model < 0, rival < 0)
        assert figures["training_helped"] == (model < rival)
        assert words in described(figures)


def test_the_error_on_true_neighbours_is_not_hidden_by_the_rest():
    exact = np.arange(1000.0)[None]
    figures = error_figures(exact, exact + (exact < 10))
    assert (figures["neighbor_distance_error"], figures["distance_error"]) == pytest.approx((1, 0.1))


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
        ({"encoder": "model.safetensors"}, "must be a torch module"),
        ({"encoder": SequenceEncoder("ab", 4), "dimensions": 8}, "has 4 dimensions"),
        ({"encoder": torch.nn.Identity()}, "nothing can learn"),
        ({"encoder": torch.nn.Linear(1, 1), "collate": lambda X: torch.ones(1, 1)}, "a vector for each"),
        ({"collate": Collate(["ab"])}, "only for a module"),
        ({"labels": [0, 1]}, "4 sequences but 2 labels"),
        ({"labels": [0, 0, None, 1]}, "sequence 2 has no label"),
        ({"labels": [0, 0, 0, 1]}, "two classes"),
        ({"labels": "xxyy", "measure": Measure(cost="lift", universe=9)}, "cannot learn"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_encoder(["a", "b", "ab", "ba"], **options)


def test_mathoverflow_neighbours_are_found(data):
    X = gpuseq.read(data / "tags-mathoverflow-seqs.txt")
    figures = fit_encoder(X, measure=BY_LENGTH, holdout=0.2, dimensions=128, steps=50).figures
    assert figures["training_helped"]
    assert figures["recall_at_100"] >= 0.96
    assert figures["recall_at_10"] >= 0.55
