"""`find` against trying every way of placing the pattern."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuseq
from gpuseq import Hierarchy, Measure, find
from gpuseq.support.thresholds import using
from tests import reference, samples

sets = st.frozensets(st.integers(0, 3), max_size=3)
patterns = st.lists(sets, max_size=4)
collections = st.lists(st.lists(sets, max_size=9), max_size=5)
weights = st.none() | st.dictionaries(st.integers(0, 3), st.sampled_from([0, 0.5, 2]))


def containment(item_weights=None):
    return Measure(insert=0, cost="containment", item_weights=item_weights)


def placements(pattern, sequence, within, measure):
    """The exact cost of each way to match some of the pattern's sets, by its row of positions."""
    costs = [[reference.set_cost(A, B, measure) for B in sequence] for A in pattern]
    found, times = {}, getattr(sequence, "times", range(len(sequence)))
    for count in range(len(pattern) + 1):
        for places in combinations(range(len(sequence)), count):
            if within is None or not places or times[places[-1]] - times[places[0]] <= within:
                for steps in combinations(range(len(pattern)), count):
                    pairs = dict(zip(steps, places, strict=True))
                    if all(costs[i][j] < 1 for i, j in pairs.items()):
                        row = tuple(pairs.get(i, -1) for i in range(len(pattern)))
                        found[row] = len(pattern) - count + sum(costs[i][j] for i, j in pairs.items())
    return found


def check(pattern, X, tolerance, within, item_weights=None, **engine):
    """These set sizes and weights make every cost exact, so ties are true ties."""
    ways = [placements(pattern, sequence, within, containment(item_weights)) for sequence in X]
    least = [min(costs.values()) for costs in ways]
    expected = sorted((distance, row) for row, distance in enumerate(least) if distance <= tolerance)
    found = find(pattern, X, tolerance, within, item_weights=item_weights, **engine)
    assert found.indices.tolist() == [row for _, row in expected]
    assert found.distances.tolist() == [np.float32(float(distance)) for distance, _ in expected]
    assert found.positions.shape == (len(found), len(pattern))
    for row, positions in zip(found.indices, map(tuple, found.positions.tolist()), strict=True):
        assert ways[row][positions] == least[row]
        ends = [max(way, default=-1) for way, cost in ways[row].items() if cost == least[row]]
        assert max(positions, default=-1) == min(ends)
    return found


@given(patterns, collections, st.sampled_from([0, 0.5, 1, 2, 9]), st.none() | st.integers(0, 5), weights)
def test_matches_are_those_of_brute_force(backend, pattern, X, tolerance, within, item_weights):
    check(pattern, X, tolerance, within, item_weights, backend=backend)


@settings(max_examples=80)
@given(
    patterns, collections, st.sampled_from([0, 0.5, 2]), st.sampled_from([0, 0.5, 3, 30]), st.integers(0, 99)
)
def test_a_span_of_time(pattern, nested, tolerance, within, seed):
    rng = np.random.default_rng(seed)
    X = gpuseq.pack(nested, times=[np.cumsum(rng.choice([0, 0.5, 1, 3, 28], len(own))) for own in nested])
    check(pattern, X.with_origin("last"), tolerance, within)


def test_a_pattern_may_name_an_ancestor():
    X, codes = (
        [["428.0", "401.1"], ["401.9", "428.22"], ["428.22", "250", "401.9"]],
        Hierarchy.from_prefixes([3]),
    )
    assert find(["428", "401"], X, hierarchy=codes).positions.tolist() == [[0, 1], [0, 2]]
    assert find(["428.0"], X, 0.5, hierarchy=codes).distances.tolist() == [0, 0.5, 0.5]


@settings(max_examples=60)
@given(
    st.lists(sets.filter(bool), min_size=2, max_size=3),
    st.sampled_from([0, 0.5, 1, 3]),
    st.integers(0, 8),
    st.sampled_from([1, 40, 1000]),
)
def test_a_span_in_longer_sequences_whatever_the_batches(pattern, tolerance, within, cells):
    X = samples.sequences([25, 0, 18, 22], sizes=(1, 2), vocabulary=6, seed=within)
    with using(pattern_cells=cells):
        found = check(pattern, X, tolerance, within)
    assert found.positions.tolist() == find(pattern, X, tolerance, within).positions.tolist()


def test_distances_have_the_bits_of_cdist_where_costs_are_rounded(backend):
    X = samples.uneven(40, sizes=(5, 25), vocabulary=60)
    pattern, idf = samples.sequences([4], sizes=(17, 23), vocabulary=70, seed=1)[0], gpuseq.idf(X)
    distances = gpuseq.cdist([pattern], X, measure=containment(idf))[0]
    nearest = np.argsort(distances, kind="stable")[:15]
    found = find(pattern, X, float(distances[nearest[-1]]), item_weights=idf, backend=backend)
    assert (found.indices.tolist(), found.distances.tolist()) == (
        nearest.tolist(),
        distances[nearest].tolist(),
    )


def test_a_tolerance_of_a_third_includes_a_third():
    assert len(find([{1, 2, 3}], [[{1, 2}]], 1 / 3)) == 1
    assert len(find([{1, 2, 3}], [[{1, 2}]], 0.3333)) == 0


def test_within_is_the_last_position_less_the_first():
    found = {within: find("ab", ["axxxaxb"], within=within).positions.tolist() for within in (1, 2.9, np.inf)}
    assert found == {1: [], 2.9: [[4, 6]], np.inf: [[0, 6]]}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("ab", ["ab"], -1), ValueError, "tolerance must be 0 or more"),
        (("ab", ["ab"], np.nan), ValueError, "tolerance must be 0 or more"),
        (("ab", ["ab"], 0, "7d"), TypeError, "within must be a number of days .*'7d'"),
        (({1, 2}, ["ab"]), TypeError, "in the pattern, .* has no order"),
        (([7], [["7"]]), ValueError, "would have as text"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        find(*arguments)


def test_a_table_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("gpuseq.support.memory.available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="locating 5,000 sets among 5,000"):
        find(range(5000), [range(5000)], backend="cpu")


def test_a_tiny_search_waits_for_no_compiler():
    script = "import sys, gpuseq; gpuseq.find('ab', ['cab'], within=1); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_on_real_baskets_it_finds_what_partial_distance_ranks_low(data):
    X = gpuseq.read(data / "Groceries_dataset.csv", sequence="transaction_number", time="date", item="items")
    pattern = [{"whole milk"}, {"yogurt"}, {"soda"}]

    def holds(sequence):
        rest = iter(sequence)
        return all(any(wanted <= basket for basket in rest) for wanted in pattern)

    found = find(pattern, X).indices.tolist()
    assert found == [row for row, sequence in enumerate(X) if holds(sequence)]
    nearest = gpuseq.kneighbors([pattern], X, len(found), measure="partial")[1][0]
    assert (len(found), len(set(found) & set(nearest))) == (28, 0)
