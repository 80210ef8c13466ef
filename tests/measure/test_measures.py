import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import squareform

import gpuseq
from gpuseq import Measure, cdist, distance, idf, paired, pdist
from gpuseq.datasets import Uniform, Zipf, make_sequences
from gpuseq.engine.job import Job
from gpuseq.measure.costs import COSTS
from tests import reference
from tests.reference import by_size, hamming, tversky

A, B = [{1, 2}, {1}, {3, 4}], [{5, 1, 6, 2}, {5, 6, 3, 7}]


def with_cost(cost, universe=1000, **options):
    return Measure(cost=cost, universe=universe if cost == "lift" else None, **options)


def assert_agrees(X, Y, measure, backend):
    """Check the matrix against the reference, and against the NumPy back end's bits; return it."""
    matrix = cdist(X, Y, measure=measure, backend=backend, dtype=np.float64)
    np.testing.assert_array_equal(matrix, cdist(X, Y, measure=measure, backend="numpy", dtype=np.float64))
    for (i, a), (j, b) in itertools.product(enumerate(X), enumerate(Y)):
        assert abs(matrix[i, j] - reference.distance(a, b, measure)) <= reference.tolerance(a, b, measure)
    return matrix


@settings(max_examples=80)
@given(reference.collections, reference.collections, reference.measures())
def test_every_combination_through_every_call(backend, X, Y, measure):
    options = {"measure": measure, "backend": backend, "dtype": np.float64}
    matrix = assert_agrees(X, Y, measure, backend)
    square = cdist(X + Y, **options)
    np.testing.assert_array_equal(square[: len(X), len(X) :], matrix)
    np.testing.assert_array_equal(square[len(X) :, : len(X)], cdist(Y, X, **options))
    count = min(matrix.shape)
    np.testing.assert_array_equal(paired(X[:count], Y[:count], **options), matrix.diagonal())
    if count:
        assert distance(X[-1], Y[0], measure, backend=backend) == matrix[-1, 0]
    if measure.is_symmetric:
        np.testing.assert_array_equal(square, square.T)
        np.testing.assert_array_equal(pdist(X + Y, **options), squareform(square, checks=False))


@pytest.mark.parametrize("kind", ["edit", "partial", "bag"])
@pytest.mark.parametrize("cost", [*COSTS, tversky])
def test_every_cost_on_sets_that_share_hundreds_of_items(backend, kind, cost):
    X = list(make_sequences(3, length=Uniform(1, 4), set_size=Uniform(1, 450), item=Zipf(), seed=0))
    assert_agrees([*X, [set(), range(400)]], X, with_cost(cost, kind=kind), backend)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("edit", 2.3),
        ("partial", 1.3),
        ("bag", 4 / 7),
        (Measure(insert=0), 2.3),
        (Measure(delete=0), 1.3),
        (Measure(normalize="length"), 2.3 / 3),
        (Measure("partial", normalize="length"), 1.3 / 2),
        (Measure(normalize="metric"), 4.6 / 7.3),
        (Measure(cost="dice"), 1 / 3 + 1 + 2 / 3),
        (Measure(cost="containment"), 0 + 1 + 1 / 2),
        (Measure(delete=lambda size: size / 10), 0.5 + 0.1 + 0.8),
    ],
)
def test_worked_example(measure, expected):
    assert distance(A, B, measure) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("cost", [*COSTS, hamming])
def test_empty_sets(backend, cost):
    X = [[set()], [{1, 2}], []]
    assert cdist(X, measure=with_cost(cost), backend=backend).tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


class TestValue:
    FULL = Measure("edit", tversky, by_size, 0.5, "length", {"milk": 0.2})

    def test_compares_and_hashes_by_value(self):
        same = Measure("edit", tversky, by_size, np.float32(0.5), "length", {"milk": 0.2})
        assert len({self.FULL, same, pickle.loads(pickle.dumps(self.FULL))}) == 1
        assert Measure(insert=1.0) == Measure()
        for change in ({"item_weights": {"milk": 0.3}}, {"cost": hamming}, {"normalize": None}):
            assert dataclasses.replace(self.FULL, **change) != self.FULL

    def test_is_frozen(self):
        weights = {1: 2}
        measure = Measure(item_weights=weights)
        weights[1] = 5
        assert measure.item_weights == {1: 2}
        with pytest.raises(dataclasses.FrozenInstanceError):
            measure.kind = "bag"
        with pytest.raises(TypeError):
            measure.item_weights[1] = 5

    def test_prints_what_differs_from_the_default(self):
        assert repr(Measure()) == "Measure(kind='edit', cost='jaccard')"
        assert eval(repr(self.FULL)) == self.FULL
        assert "<weights of 1,000 items>" in repr(Measure(item_weights=dict.fromkeys(range(1000), 2)))

    @pytest.mark.parametrize(
        ("measure", "symmetric", "metric"),
        [
            (Measure(), True, True),
            (Measure(insert=0.2, delete=0.2, normalize="metric"), True, True),
            (Measure(item_weights={1: 3}), True, True),
            (Measure(item_weights={1: 0}), True, False),
            (Measure(insert=0, delete=0), True, False),
            (Measure(insert=1e-7, delete=1e-7), True, False),
            (Measure(insert=by_size, delete=by_size), True, False),
            (Measure("partial", "containment"), True, False),
            (Measure("bag"), True, False),
            (Measure(cost=hamming), True, False),
            (Measure(cost=tversky), False, False),
            (Measure("bag", "containment"), False, False),
            (Measure(insert=2), False, False),
        ],
    )
    def test_knows_its_laws(self, measure, symmetric, metric):
        assert (measure.is_symmetric, measure.is_metric) == (symmetric, metric)
        if not symmetric:
            with pytest.raises(ValueError, match="needs a symmetric measure"):
                pdist([A, B], measure=measure)


class TestWeights:
    def test_idf(self):
        X = [[{"all", "half"}, {"all", "one"}, {"one"}], [{"all", "half"}], [{"all"}], [{"all"}]]
        assert idf(X) == pytest.approx(
            {"one": 1, "half": np.log(2.5) / np.log(5), "all": np.log(1.25) / np.log(5)}
        )
        assert idf(gpuseq.pack(X)[2:]).keys() == {"all"}
        assert idf([[{"all"}]] * 1000) == {"all": 0.01}
        assert idf([]) == {}

    def test_an_unlisted_item_weighs_1(self):
        assert distance([{1, "new"}], [{1}], Measure(item_weights={1: 3})) == 0.25

    def test_a_set_that_weighs_nothing_is_empty(self):
        measure = Measure(item_weights={1: 0, 2: 0})
        assert cdist([[{1}]], [[{2}], [set()], [{1, 3}]], measure=measure).tolist() == [[0, 0, 1]]

    @pytest.mark.parametrize("smallest", [1e-7, 0.013, 1, 3e5])
    @pytest.mark.parametrize("cost", ["jaccard", "cosine", "containment"])
    def test_error_is_under_1e_4_within_a_factor_of_100(self, backend, cost, smallest):
        rng = np.random.default_rng(0)
        weights = dict(enumerate(smallest * 100 ** rng.random(300)))
        X = [[set(rng.choice(size + 3, size).tolist())] for size in (1, 2, 2, 3, 5, 8, 40, 290)]
        matrix = assert_agrees(X, X, Measure(cost=cost, item_weights=weights), backend)
        assert not matrix.diagonal().any()


class TestUserCosts:
    def test_a_formula_gives_what_its_name_gives(self, backend):
        X = make_sequences(6, length=5, set_size=Uniform(1, 8), n_items=30, seed=0)
        own = Measure(cost=lambda c, p, q: 1 - c / (p + q - c))
        np.testing.assert_array_equal(cdist(X, measure=own, backend=backend), cdist(X, backend=backend))

    def test_asymmetry_that_only_large_sets_show_is_not_mirrored(self):
        measure = Measure(cost=lambda c, p, q: 0.5 * (p > q + 50))
        X = [[range(100)], [range(3)]]
        assert cdist(X, measure=measure).tolist() == [[0, 0.5], [0, 0]]
        with pytest.raises(ValueError, match="on these sets"):
            pdist(X, measure=measure)

    def test_sizes_too_many_to_tabulate(self, backend):
        measure = Measure(cost=tversky, item_weights={item: 1 + item / 7 for item in range(8)})
        X = list(make_sequences(5, length=4, set_size=Uniform(1, 5), item=Uniform(0, 7), seed=0))
        assert Job(X, None, measure).on_host
        assert_agrees(X, X, measure, backend)

    def test_a_step_function_sees_true_sizes(self):
        measure = Measure(insert=lambda size: size, delete=lambda size: 10 * size + 1, item_weights={1: 0.5})
        assert distance([], [{1, 2}, set()], measure) == 1.5
        assert distance([{1, 2}, set()], [], measure) == 17

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"cost": lambda c, p, q: c - 1}, "cost function gave -1.0 for common=0"),
            ({"cost": lambda c, p, q: p / c}, "cost function gave inf"),
            ({"cost": lambda c, p, q: c / c}, "cost function gave nan"),
            ({"cost": lambda c, p, q: np.zeros((2, 2))}, "returned shape"),
            ({"delete": lambda size: 3 - size}, "delete function gave -1.0 for size=4"),
        ],
    )
    def test_bad_results_are_refused_before_any_work(self, options, message):
        out = np.full((2, 2), np.nan, np.float32)
        with pytest.raises(ValueError, match=message):
            cdist([A, B], measure=Measure(**options), out=out)
        assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kind": "edits"}, ValueError, "choose from edit, partial, bag"),
        ({"cost": "Jaccard"}, ValueError, "choose from jaccard, dice, cosine, overlap, containment, lift"),
        ({"normalize": True}, ValueError, "choose from length, metric"),
        ({"insert": -1}, ValueError, "insert must be"),
        ({"delete": np.nan}, ValueError, "delete must be"),
        ({"delete": np.inf}, ValueError, "delete must be"),
        ({"insert": "1"}, TypeError, "insert must be"),
        ({"item_weights": {"x": -1}}, ValueError, "item 'x'"),
        ({"item_weights": {"x": np.nan}}, ValueError, "item 'x'"),
        ({"item_weights": {"x": None}}, TypeError, "item 'x'"),
        ({"item_weights": [1, 2]}, TypeError, "must map items"),
        ({"cost": "lift"}, ValueError, "needs universe="),
        ({"cost": "lift", "universe": 9.5}, ValueError, "needs universe="),
        ({"cost": "lift", "universe": 9, "item_weights": {}}, ValueError, "no item_weights"),
        ({"universe": 9}, ValueError, "only for"),
        ({"kind": "partial", "insert": 2}, ValueError, "takes no insert"),
        ({"kind": "bag", "normalize": "length"}, ValueError, "takes no"),
        ({"kind": "partial", "normalize": "metric"}, ValueError, "needs edit distance"),
        ({"insert": 2, "normalize": "metric"}, ValueError, "equal, positive"),
        ({"insert": 0, "delete": 0, "normalize": "metric"}, ValueError, "equal, positive"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        Measure(**options)


def test_a_cost_in_place_of_a_measure_gets_the_cure():
    with pytest.raises(ValueError, match=r"use Measure\(cost='dice'\)"):
        distance(A, B, "dice")


def test_a_universe_must_hold_the_union():
    assert distance(A, B, with_cost("lift", 7)) > 0
    with pytest.raises(ValueError, match="smaller than the union of the sets, 7 items"):
        distance(A, B, with_cost("lift", 6))


def excess(matrix):
    """How far d(a, c) passes d(a, b) + d(b, c), by [a, b, c]."""
    return matrix[:, None, :] - matrix[:, :, None] - matrix[None, :, :]


class TestLaws:
    SMALL = tuple(
        sequence
        for length in range(4)
        for sequence in itertools.product([(), (1,), (2,), (1, 2)], repeat=length)
    )

    @given(
        st.lists(reference.sequences, min_size=3, max_size=8),
        st.sampled_from([0.1, 0.5, 1, 3]),
        st.sampled_from([None, "metric"]),
        st.none() | st.dictionaries(st.sampled_from(reference.ITEMS), st.floats(0.1, 10)),
    )
    def test_metrics(self, X, step, normalize, weights):
        measure = Measure("edit", "jaccard", step, step, normalize, weights)
        matrix = cdist(X, measure=measure, dtype=np.float64)
        assert measure.is_metric
        assert (matrix == 0).tolist() == [[a == b for b in X] for a in X]
        assert excess(matrix).max() < 1e-5

    def test_bag_is_a_pseudometric(self):
        assert distance([{1}], [{1}, {1}], "bag") == 0
        assert excess(cdist(self.SMALL, measure="bag")).max() <= 0

    @pytest.mark.parametrize(
        ("measure", "triple", "direct", "leg"),
        [
            (Measure("partial"), ([{1}], [], [{2}]), 1, 0),
            (Measure(normalize="length"), ([{1}, {2}], [{1}, {2}, {1}], [{2}, {1}]), 1, 1 / 3),
            (Measure(cost="dice"), ([{1}], [{1, 2}], [{2}]), 1, 1 / 3),
            (Measure(cost="cosine"), ([{1}], [{1, 2}], [{2}]), 1, 1 - 0.5**0.5),
            (Measure(cost="overlap"), ([{1}], [{1, 2}], [{2}]), 1, 0),
            (with_cost("lift", 16), ([{1}], [{1, 2}], [{2}]), 1, 1 / 4),
        ],
    )
    def test_smallest_counterexamples(self, measure, triple, direct, leg):
        assert not measure.is_metric
        assert pdist(triple, measure=measure) == pytest.approx([leg, direct, leg], abs=1e-6)
        broken = np.argwhere(excess(cdist(self.SMALL, measure=measure, dtype=np.float64)) > 1e-5)
        lengths = np.array(list(map(len, self.SMALL)))
        assert lengths[broken].sum(axis=1).min() == sum(map(len, triple))

    def test_partial_breaks_the_triangle_without_an_empty_sequence(self):
        assert pdist([[{1}], [{1}, {2}], [{2}]], measure="partial").tolist() == [0, 1, 0]


def test_a_function_of_the_wrong_arguments_is_told_the_right_ones():
    with pytest.raises(TypeError, match=r"cost must be a function of \(common, size_a, size_b\).*\(a, b\)"):
        Measure(cost=lambda a, b: 1)
    with pytest.raises(TypeError, match=r"insert must be a function of \(size\)"):
        Measure(insert=lambda a, b: 1)
