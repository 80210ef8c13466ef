"""Alignments of sequences with times, and under a hierarchy."""

import dataclasses
import math
import pickle
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuseq
from gpuseq import Hierarchy, Measure, align
from gpuseq.alignment.pairing import pair_sets
from gpuseq.alignment.recurrence import Recurrence
from gpuseq.engine.job import Job
from gpuseq.support.thresholds import using
from tests import reference
from tests.alignment.test_alignment import price, sides
from tests.alignment.test_pairing import cuts, partners_by_align
from tests.measure.test_timing import TIMINGS, random_timed

PREFIXES = Measure(hierarchy=Hierarchy.from_prefixes([3, 5]))
HIERARCHIES = st.sampled_from([None, Hierarchy.from_parents({0: 1, 1: "top", 2: "top", 3: ["top", "side"]})])
collections = st.builds(
    random_timed, st.integers(0, 999), st.lists(st.integers(0, 12), min_size=2, max_size=5)
)


@st.composite
def measures(draw):
    measure, (time_cost, window) = draw(reference.measures()), draw(TIMINGS)
    timing = {} if measure.kind == "bag" else {"time_cost": time_cost, "window": window}
    return dataclasses.replace(measure, hierarchy=draw(HIERARCHIES), **timing)


@pytest.fixture
def patients():
    return gpuseq.pack(
        [[{"401.9"}, {"428.0", "401.9"}], [{"401.9"}, {"584.9"}, {"428.22", "401.9", "V58"}]],
        times=[["2021-03-01", "2021-04-10"], ["2023-01-15", "2023-02-01", "2023-03-06"]],
    )


@settings(max_examples=200)
@given(collections, measures(), cuts)
def test_steps_explain_the_distance(X, measure, sizes):
    a, b = X[0], X[1]
    with using(**sizes):
        alignment = align(a, b, measure)
    assert alignment.distance == gpuseq.distance(a, b, measure, backend="numpy")
    assert math.fsum(step.cost for step in alignment.steps) == pytest.approx(alignment.distance, rel=1e-12)
    if measure.kind != "bag":
        assert sides(alignment) == (list(enumerate(a)), list(enumerate(b)))
    for step in alignment.steps if measure.normalize is None else ():
        is_pair = step.op in ("keep", "replace") and measure.is_timed
        late = reference.time_cost(a, step.position_a, b, step.position_b, measure) if is_pair else 0
        assert step.cost == pytest.approx(float(price(step, alignment) + late), abs=1e-4)


@settings(max_examples=100)
@given(collections, measures(), cuts)
def test_skipping_cells_changes_no_pair(X, measure, sizes):
    with using(**sizes):
        found = pair_sets(Job(X[:1], X, measure), "numpy")
    assert found.partners.tolist() == partners_by_align(X[0], X, measure)
    assert found.partners.tolist() == pair_sets(Job(X[:1], X, measure), "numpy").partners.tolist()


@pytest.mark.parametrize(
    "measure",
    [
        Measure(),
        Measure(insert=0.3, delete=reference.by_size, item_weights={1: 0, 2: 3.3}),
        Measure("partial", "containment"),
        Measure(window=4, time_cost=0.1),
    ],
)
@given(st.integers(0, 999), st.lists(st.integers(0, 40), min_size=2, max_size=5), cuts, st.booleans())
def test_compiled_code_makes_the_same_choices(measure, seed, lengths, sizes, by_items):
    X = random_timed(seed, lengths)
    job = Job(X[:1], X[1:], measure)
    with using(**sizes):
        found = pair_sets(job, "cpu", by_items=by_items)
    assert all(map(np.array_equal, found, pair_sets(job, "numpy", by_items=by_items)))


def test_a_narrow_window_skips_the_cells_outside_it(monkeypatch):
    X, measure, cells, common = random_timed(0, [8000, 8000]), Measure(window=20), [], Recurrence.common
    expected = gpuseq.distance(X[0], X[1], measure, backend="numpy")
    monkeypatch.setattr(
        Recurrence, "common", lambda own, stripe: cells.append(stripe.cells) or common(own, stripe)
    )
    assert align(X[0], X[1], measure).distance == expected
    assert 0 < sum(cells) < 8000**2 / 20


def test_a_consensus_keeps_apart_what_time_does():
    X = gpuseq.pack(["ab"] * 5, times=[[0, day] for day in (28, 30, 33, 400, 410)])
    assert gpuseq.consensus(X).shares[1] == {"b": 1}
    for measure in Measure(window=10), Measure(time_cost=0.1):
        found = gpuseq.consensus(X, measure=measure)
        assert (found.shares[1], found.times) == ({"b": 0.6}, [0, 30])


def test_a_consensus_of_positions_stands_where_its_members_do():
    X = [[*(f"noise {row} {k}" for k in range(9)), "a"] for row in range(5)]
    assert gpuseq.consensus(X, measure=Measure(window=1)).sets == [{"a"}]


def test_unpaired_sets_come_in_order_of_time():
    X = gpuseq.pack(["xab", "xcd"], times=[[0, 10, 30], [0, 5, 20]])
    assert align(X[0], X[1], Measure(window=1)).times == (
        (0, 0),
        (None, 5),
        (10, None),
        (None, 20),
        (30, None),
    )


def test_text_names_dates_and_sorts_the_items(patients):
    alignment = align(patients[0], patients[1], PREFIXES)
    assert str(alignment).splitlines()[2:] == [
        "step  op       a                    b                    cost",
        "1     keep     2021-03-01 (day 0)   2023-01-15 (day 0)   0",
        "      in both    401.9",
        "",
        "2     insert   -                    2023-02-01 (day 17)  1",
        "      only in b  584.9",
        "",
        "3     replace  2021-04-10 (day 40)  2023-03-06 (day 50)  0.5714",
        "      in both    401.9",
        "      related    428.0 ~ 428.22 (under 428)",
        "      only in b  V58",
    ]
    assert alignment.dates[1] == (None, datetime(2023, 2, 1))
    assert alignment.records()[2]["related"] == "428.0 ~ 428.22 (under 428)"
    assert "<b>401.9</b>" in alignment._repr_html_()


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        ([3, 10.5], "time 10.5 (+7.5)"),
        ([0, 7], "time 7"),
        (["2024-01-01", "2024-01-02T06:30"], "2024-01-02 06:30 (day 1.27)"),
    ],
)
def test_times_of_every_sort_are_shown_even_beside_a_sequence_with_none(times, shown):
    last = align(gpuseq.pack(["ab"], times=[times])[0], "ab").records()[-1]
    assert (last["a"], last["b"]) == (shown, "set 1")


@pytest.mark.parametrize(
    ("A", "B", "related"),
    [
        (
            {"428.21", "428.0"},
            {"428.22"},
            [("428.2", {"428.21"}, {"428.22"}), ("428", {"428.0"}, {"428.22"})],
        ),
        ({"428"}, {"428.0"}, [("428", {"428"}, {"428.0"})]),
        ({"428.0", "428.1"}, {"428.0", "428.9"}, []),
        ({"428.0"}, {"401.9"}, []),
    ],
)
def test_items_are_related_through_their_nearest_ancestor(A, B, related):
    alignment = align([A], [B], PREFIXES)
    assert list(alignment.related[0]) == related
    assert sides(alignment) == ([(0, A)], [(0, B)])


def test_the_ancestors_of_a_table_are_written_as_paths():
    table = {"item": ["brie", "feta"], "aisle": ["cheese"] * 2, "department": ["dairy"] * 2}
    measure = Measure(hierarchy=Hierarchy.from_table(table, item="item", levels=["aisle", "department"]))
    assert "brie ~ feta (under dairy / cheese)" in str(align(["brie"], ["feta"], measure))


def test_long_names_in_large_sets_are_all_given_whole():
    drugs = [f"Metoprolol succinate extended release tablet {dose} MG" for dose in range(24)]
    text = align([drugs[:20]], [drugs[4:]]).table(width=80)
    shared, own = text.split("only in a")
    assert [drug for drug in drugs if drug in own] == drugs[:4] + drugs[20:]
    assert [drug for drug in drugs if drug in shared] == drugs[4:20]
    assert max(map(len, text.splitlines())) <= 80


def test_a_pickle_with_no_times_still_prints():
    alignment = align("ab", "b")
    for name in "times", "origins", "related":
        del vars(alignment)[name]
    assert str(pickle.loads(pickle.dumps(alignment))) == str(align("ab", "b"))
