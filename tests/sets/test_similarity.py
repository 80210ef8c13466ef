import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import gpuseq
from gpuseq import Measure, bootstrap_lift, set_similarity
from gpuseq.backends.choice import choose_backends
from gpuseq.measure.costs import COSTS
from gpuseq.sets import counting
from tests import reference

MILLION = 1_000_000
families = st.lists(reference.sets, max_size=6)


def sites(*spans, universe=MILLION):
    columns = [np.arange(*span) for span in spans]
    offsets = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.ones(offsets[-1]), np.concatenate(columns), offsets), (len(spans), universe))


def skewed(count, width, seed):
    """Items from the rarest to those of every set."""
    return np.random.default_rng(seed).random((count, width)) < np.geomspace(0.002, 1.5, width)


@given(families, families, st.sampled_from(COSTS))
def test_agrees_with_the_reference_in_full_precision(backend, A, B, kind):
    measure = Measure(cost=kind, universe=20 if kind == "lift" else None)
    expected = [1 - float(reference.set_cost(a, b, measure)) for a in A for b in B]
    result = set_similarity(A, B, kind, universe=20, dtype=np.float64, backend=backend)
    assert result.shape == (len(A), len(B))
    assert result.ravel() == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("kind", ["jaccard", "dice", "cosine"])
def test_agrees_with_scipy(backend, kind):
    A, B = skewed(50, 1500, 0), skewed(400, 1500, 1)
    result = set_similarity(A, sparse.coo_array(B), kind, dtype=np.float64, backend=backend)
    np.testing.assert_allclose(result, 1 - cdist(A, B, kind), atol=1e-14)


def test_agrees_with_mlxtend():
    patterns = pytest.importorskip("mlxtend.frequent_patterns")
    baskets = pd.DataFrame(np.random.default_rng(0).random((100, 8)) < 0.3)
    frequent = patterns.apriori(baskets, min_support=0.07, max_len=2)
    rules = patterns.association_rules(frequent, min_threshold=0)
    rows, columns = ([min(side) for side in rules[name]] for name in ("antecedents", "consequents"))
    for kind in ("support", "confidence", "raw_lift", "jaccard"):
        result = set_similarity(baskets.to_numpy().T, kind=kind, min_support=0.07, dtype=np.float64)
        np.fill_diagonal(result, 0)
        np.testing.assert_allclose(result[rows, columns], rules[kind.removeprefix("raw_")])
        assert np.count_nonzero(result) == len(rules)


def test_counting_through_the_engine_is_exact(backend):
    a = sparse.csr_array(skewed(9, 1500, 0) * (np.arange(9) > 0)[:, None])
    b = sparse.csr_array(skewed(140, 1500, 1))
    count = counting.counter_by_engine(a, b, choose_backends(backend, 1, 0)[0])
    np.testing.assert_array_equal(count(slice(0, 9)), a.toarray().astype(int) @ b.toarray().T)


def test_blog_aggregator_and_search_engine():
    web = sites((100,), (10_000,), (MILLION,))
    blog = {
        kind: set_similarity(web[:1], web[1:], kind, dtype=np.float64)[0].tolist()
        for kind in ("jaccard", "overlap", "confidence", "raw_lift", "normalized_lift", "support")
    }
    assert blog == {
        "jaccard": [0.01, 0.0001],
        "overlap": [1, 1],
        "confidence": [1, 1],
        "raw_lift": [100, 1],
        "normalized_lift": [0.5, 0],
        "support": [0.0001, 0.0001],
    }


def test_every_form_of_input_gives_the_same():
    sets = [{0, 1, 2}, set(), {2, 4}]
    dense = np.array([[item in members for item in range(5)] for members in sets])
    untidy = sparse.csr_array(([3, 1, 1, 1, 0, 2, 1], [2, 0, 1, 0, 3, 4, 2], [0, 4, 5, 7]), (3, 5))
    forms = [
        dense * 1.0,
        np.asfortranarray(dense),
        sparse.csc_matrix(dense),
        untidy,
        dict(zip("abc", sets, strict=True)),
        pd.Series(sets),
        (list(members) * 2 for members in sets),
        gpuseq.pack([[{0, 1}, {1, 2}], [], [4, 2]]),
    ]
    for form in forms:
        np.testing.assert_array_equal(set_similarity(form), [[1, 0, 0.25], [0, 1, 0], [0.25, 0, 1]])
    assert untidy.indices.tolist() == [2, 0, 1, 0, 3, 4, 2]


def test_a_vast_sparse_universe(backend):
    A = sites((0, 4), (2**40 - 4, 2**40), universe=2**40)
    B = sites((2**40 - 2, 2**40), universe=2**40)
    assert set_similarity(A, B, "raw_lift", backend=backend).tolist() == [[0], [2**38]]


@pytest.mark.parametrize("kind", COSTS)
def test_a_set_is_exactly_like_itself(kind):
    sets = [range(size) for size in range(40)]
    assert (set_similarity(sets, kind=kind, universe=39, dtype=np.float64).diagonal() == 1).all()


def test_empty_sets_have_no_support_or_lift():
    for kind in ("support", "raw_lift"):
        assert set_similarity([set(), {1}], [set()], kind, universe=5).tolist() == [[0], [0]]


@pytest.mark.parametrize("min_support", [7, 7.0, 0.07, 0.061])
def test_min_support_keeps_what_reaches_it(min_support):
    result = set_similarity(
        [range(50)], [range(6), range(7)], "overlap", universe=100, min_support=min_support
    )
    assert result.tolist() == [[0, 1]]


def test_bulk_keywords(backend):
    A, reports = skewed(1700, 30, 0), []
    out = np.full((1700, 1700), np.nan, np.float32).T
    result = set_similarity(A, out=out, backend=backend, workers=3, progress=lambda *at: reports.append(at))
    assert result is out
    np.testing.assert_array_equal(out, set_similarity(A, backend="numpy", workers=1))
    assert reports[-1][0] == reports[-1][1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kind": "jacard"}, ValueError, "choose from jaccard, .*raw_lift"),
        ({"kind": "raw_lift"}, ValueError, "raw_lift needs universe="),
        ({"B": [{3, 4}], "universe": 3}, ValueError, "smaller than the union of the sets, 4 items"),
        ({"A": np.eye(3), "universe": 2}, ValueError, "smaller than the union"),
        ({"min_support": 0.1}, ValueError, "needs universe="),
        ({"min_support": -1}, ValueError, "min_support must be"),
        ({"min_support": 2.5}, ValueError, "min_support must be"),
        ({"min_support": np.nan}, ValueError, "min_support must be"),
        ({"A": {1, 2}}, TypeError, "A must be a list of sets"),
        ({"B": [{1}, {None}]}, ValueError, "set 1 of B: None"),
        ({"B": np.eye(2)}, TypeError, "both be matrices"),
        ({"A": np.eye(3), "B": np.eye(2)}, ValueError, "3 columns and B has 2"),
        ({"A": np.array([[1, 5], [2, 3]])}, ValueError, r"list\(A\) if its rows list items"),
        ({"A": sparse.csr_array([[1, np.nan]])}, ValueError, "A holds nan"),
        ({"A": pd.DataFrame({"x": [True]})}, TypeError, "A is a table"),
        ({"out": np.empty((2, 2), np.float32)}, ValueError, "out has shape"),
        ({"A": sparse.csr_array((5 * MILLION, 3))}, MemoryError, "bytes"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        set_similarity(**{"A": [{1, 2}]} | arguments)


def test_one_shared_visitor_may_be_chance():
    estimate, low, high = (x.item() for x in bootstrap_lift(sites((100,)), sites((99, 199)), seed=0))
    assert low == 1
    assert 80 < estimate < 120 < high


def test_disjoint_sites_are_near_0_only_if_large():
    web = sites((400_000,), (400_000, 800_000), (900_000, 900_100), (900_100, 900_200))
    estimate, low, high = bootstrap_lift(web, seed=0)
    assert 0 < low[0, 1] <= estimate[0, 1] <= high[0, 1] < 1e-5
    assert low[2, 3] == estimate[2, 3] == high[2, 3] == 1


def test_bootstrap_agrees_with_resampling_item_by_item():
    rng, a, b = np.random.default_rng(0), np.arange(200) < 60, abs(np.arange(200) - 60) < 30
    draws = rng.integers(200, size=(10_000, 200))
    lifts = (a & b)[draws].sum(1) * 200 / (a[draws].sum(1) * b[draws].sum(1))
    result = bootstrap_lift(a[None], b[None], resamples=10_000, level=0.8, seed=1)
    assert np.ravel(result) == pytest.approx([lifts.mean(), *np.quantile(lifts, [0.1, 0.9])], abs=0.02)


def test_a_seed_fixes_each_pair_whatever_the_batch():
    A = skewed(30, 80, 0)
    A[3] = False
    whole = np.array(bootstrap_lift(A, seed=5, workers=3))
    assert np.isfinite(whole).all()
    np.testing.assert_array_equal(whole, whole.transpose(0, 2, 1))
    np.testing.assert_array_equal(whole[:, 7:9, :5], bootstrap_lift(A[7:9], A[:5], seed=5))
    assert (whole[:, 7:9, :5] != bootstrap_lift(A[7:9], A[:5], seed=6)).any()
    assert bootstrap_lift(A[:0], A).low.shape == (0, 30)


@pytest.mark.parametrize("arguments", [{"resamples": 0}, {"level": 95}, {"universe": None}])
def test_bootstrap_refusals(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        bootstrap_lift([{1}], **{"universe": 9} | arguments)


def test_the_example_finds_the_topics_only_by_lift_with_support(capsys):
    pytest.importorskip("sklearn")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "websites.py"))
    found = [line for line in capsys.readouterr().out.splitlines() if "ARI  1.00" in line]
    assert [line.split("  ")[0] for line in found] == ["lift >= 2, min_support=10"]


def test_nested_sequences_count_as_their_unions():
    nested = [[], [{1, 2}, {3}], [{1}, {3}]]
    expected = gpuseq.set_similarity([set(), {1, 2, 3}, {1, 3}])
    for form in (nested, gpuseq.pack(nested), list(gpuseq.pack(nested))):
        assert (gpuseq.set_similarity(form) == expected).all()


@pytest.mark.parametrize("visits", [128, 256])
def test_repeated_entries_do_not_overflow_a_narrow_type(visits):
    places = np.zeros(visits, int)
    site = sparse.coo_array((np.ones(visits, np.int8), (places, places)), shape=(1, 2))
    assert gpuseq.set_similarity(site, np.array([[1, 0]])) == 1
