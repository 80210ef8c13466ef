"""Each set gains its items' ancestors before costs are taken."""

import dataclasses
import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Hierarchy, Measure
from tests import reference

# A parent is always a larger number, so there is no cycle.
hierarchies = st.dictionaries(st.integers(0, 10), st.lists(st.integers(1, 5), max_size=2)).map(
    lambda steps: Hierarchy.from_parents({k: [min(k + step, 11) for step in own] for k, own in steps.items()})
)
PRODUCTS = {
    "product": [1, 2, 3, 4, 5, 5],
    "type": ["MISC", "MISC", "SOUP", None, None, None],
    "category": ["SOUP", "TOYS", "SOUP", "SOUP", None, None],
}


@given(reference.collections, reference.collections, reference.measures(), hierarchies)
def test_every_measure_follows_the_reference(X, Y, measure, hierarchy):
    measure = dataclasses.replace(measure, hierarchy=hierarchy)
    for (i, j), found in np.ndenumerate(gpuseq.cdist(X, Y, measure=measure, backend="numpy", dtype=float)):
        expected = float(reference.distance(X[i], Y[j], measure))
        assert found == pytest.approx(expected, abs=reference.tolerance(X[i], Y[j], measure))


def test_codes_are_related_by_their_prefixes(backend):
    measure = Measure(hierarchy=Hierarchy.from_prefixes([3, 5]))
    others = [["428.22"], ["820.8"], [{"428", "428.0"}]]
    assert gpuseq.cdist([["428.0"]], others, measure=measure, backend=backend).tolist() == [[0.75, 1, 0]]
    assert (
        gpuseq.distance(["428.0"], ["428.22"], measure) == gpuseq.distance([4280], [428220], measure) == 0.75
    )
    assert not measure.is_metric


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_a_node_of_a_table_is_its_whole_path(frame):
    hierarchy = Hierarchy.from_table(frame(PRODUCTS), item="product", levels=["type", "category"])
    assert list(map(hierarchy.ancestors, range(1, 7))) == [
        (("SOUP", "MISC"), ("SOUP",)),
        (("TOYS", "MISC"), ("TOYS",)),
        (("SOUP", "SOUP"), ("SOUP",)),
        (("SOUP",),),
        (),
        (),
    ]


def test_idf_weighs_ancestors():
    X, hierarchy = [["a"], ["b"], ["c"]], Hierarchy.from_parents({"a": "top", "b": "top"})
    assert gpuseq.idf(X, hierarchy=hierarchy) == {"a": 1, "b": 1, "c": 1, "top": 0.5}
    measure = Measure(hierarchy=hierarchy, item_weights=gpuseq.idf(X, hierarchy))
    assert gpuseq.distance(["a"], ["b"], measure) == 0.8


@pytest.mark.parametrize(
    "hierarchy",
    [
        Hierarchy.from_prefixes([1]),
        Hierarchy.from_parents({12: [datetime.date(2024, 1, 1), ("a", 1)], 13: ("a", 1)}),
        Hierarchy.from_table(
            {"item": [12, 13], "a": ["x", "y"], "b": [None, None], "c": ["z", "z"]},
            item="item",
            levels=["a", "b", "c"],
        ),
    ],
)
def test_it_is_saved_with_a_measure(tmp_path, hierarchy):
    index = gpuseq.Index([[99], [12]], Measure(hierarchy=hierarchy))
    index.save(tmp_path / "related.index")
    for copy in gpuseq.Index.load(tmp_path / "related.index"), pickle.loads(pickle.dumps(index)):
        assert copy.measure == index.measure
        assert copy.search([[13]], k=1)[1].tolist() == [[1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Hierarchy.from_parents({"a": "b", "b": "a"}),
            "cycle, from item to parent: '.' -> '.' -> '.'",
        ),
        (lambda: Hierarchy.from_parents({"a": "a"}), "cycle"),
        (lambda: Hierarchy.from_parents({k: (k + 1) % 50_000 for k in range(50_000)}), r"-> \.\.\. ->"),
        (lambda: Hierarchy.from_parents([("a", "b")]), "takes a mapping"),
        (lambda: Hierarchy.from_parents({"dairy": {"cheese": "brie"}}), "nested mapping"),
        (lambda: Hierarchy({"brie": "cheese"}), "positional argument"),
        (lambda: Hierarchy.from_prefixes([]), "at least one length"),
        (lambda: Hierarchy.from_prefixes([0]), "length of a prefix"),
        (lambda: Hierarchy.from_prefixes([3]).ancestors(428.2), "read the codes as text"),
        (
            lambda: Hierarchy.from_table(PRODUCTS, item="id", levels=["type"]),
            "no column 'id'; it has 'product'",
        ),
        (lambda: Hierarchy.from_table(PRODUCTS, item="type", levels=["category"]), "'MISC' under both"),
        (lambda: Measure(hierarchy={"a": "b"}), "must be a gpuseq.Hierarchy"),
        (lambda: Hierarchy.from_parents({1: 2}).expanded(gpuseq.pack(["1"])), "would have as text"),
    ],
)
def test_bad_hierarchies_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("several", [list, set, frozenset, np.array])
def test_an_item_may_have_several_parents(several):
    assert Hierarchy.from_parents({"aspirin": several(["N02", "B01"])}).ancestors("aspirin") == ("B01", "N02")


def test_levels_from_the_widest_are_refused():
    table = {
        "item": range(90),
        "shelf": np.arange(90) // 3,
        "floor": np.arange(90) // 30,
        "size": [*"SML"] * 30,
    }
    assert Hierarchy.from_table(table, item="item", levels=["size", "shelf"]).ancestors(4) == ((1, "M"), (1,))
    with pytest.raises(ValueError, match="'floor' has 3 names and 'shelf' has 30"):
        Hierarchy.from_table(table, item="item", levels=["floor", "shelf"])


def test_a_pattern_names_the_nodes_of_a_table():
    hierarchy = Hierarchy.from_table(PRODUCTS, item="product", levels=["type", "category"])

    def holders(node):
        return gpuseq.find([{node}], [[1], [2], [3], [4], [5]], hierarchy=hierarchy).indices.tolist()

    assert holders("SOUP") == holders(("SOUP",)) == [0, 2, 3]
    assert (holders("SOUP / SOUP"), holders("TOYS / MISC"), holders("HATS")) == ([2], [1], [])
    with pytest.raises(ValueError, match="2 nodes are named 'MISC', such as 'SOUP / MISC' and 'TOYS / MISC'"):
        holders("MISC")
