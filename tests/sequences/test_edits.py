"""Each edit against the same thing done to plain lists."""

import pickle
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import concat, pack
from tests import reference, samples

few_items = st.lists(st.lists(st.frozensets(st.integers(0, 2), max_size=2), max_size=6), max_size=6)
bounds = st.none() | st.integers(-9, 9) | st.sampled_from([10**30, -(10**30), np.int8(-128), np.uint8(2)])


def named(nested):
    return pack(nested, [f"s{row}" for row in range(len(nested))], range(10, 10 + len(nested)))


def assert_holds(X, nested):
    """The engine relies on the types of the arrays, and on the order of each set's codes."""
    assert list(X) == nested
    checked = gpuseq.Sequences.from_codes(X.lengths, X.set_sizes, X.codes, X.items)
    for name in "sequence_offsets", "set_offsets", "codes":
        np.testing.assert_array_equal(getattr(X, name), getattr(checked, name), strict=True)


def assert_edited(edited, X, nested):
    assert_holds(edited, nested)
    assert (edited.ids.tolist(), edited.labels.tolist()) == (X.ids.tolist(), X.labels.tolist())
    assert edited.items is X.items


@given(reference.collections, bounds, bounds)
def test_sliced_is_pythons_slice_of_each_sequence(nested, start, stop):
    X = named(nested)
    assert_edited(X.sliced(start, stop), X, [sequence[start:stop] for sequence in nested])


def test_sliced_refuses_a_fraction():
    with pytest.raises(TypeError, match=r"stop must be a whole number or None; got 1\.5"):
        pack(["ab"]).sliced(0, 1.5)


@given(few_items, st.frozensets(st.integers(0, 3)))
def test_without_drops_only_the_sets_that_it_empties(nested, items):
    X = named(nested)
    assert_edited(X.without(items), X, [[s - items for s in sets if not s or s - items] for sets in nested])
    assert_edited(X.without(items, keep_emptied=True), X, [[s - items for s in sets] for sets in nested])


def test_a_lone_item_or_id_is_not_taken_letter_by_letter():
    X = pack({"ab": [{"milk", "m"}], "a": [], "b": []})
    assert X.without("milk")[0] == [{"m"}]
    assert X.by_id("ab").ids.tolist() == ["ab"]


@given(few_items)
def test_collapsed_merges_runs_within_a_sequence(nested):
    X = named(nested)
    assert_edited(X.collapsed(), X, [[members for members, _ in groupby(sets)] for sets in nested])


def test_collapsed_on_more_sets_than_are_taken_at_once():
    X = samples.uneven(4000, sizes=(1, 2), vocabulary=2)
    assert_holds(X.collapsed(), [[members for members, _ in groupby(sets)] for sets in X])


@pytest.mark.parametrize(
    "ids", [[30, 10, 20], ["c", 1, ("a", 2)], np.array(["2024-03", "2024-01", "2024-02"], "M8[ns]")]
)
def test_by_id_follows_the_order_asked_for(ids):
    X = pack(["a", "b", "c"], ids, labels="xyz")
    chosen = X.by_id(X.ids[[2, 0, 2]])
    assert (list(chosen), chosen.labels.tolist()) == ([[{"c"}], [{"a"}], [{"c"}]], ["z", "x", "z"])
    assert len(X.by_id([])) == 0


def test_by_id_names_an_unknown_or_ambiguous_id():
    X = pack(["a", "b", "c"], ["7", "x", "x"])
    assert list(X.by_id(["7"])) == [[{"a"}]]
    with pytest.raises(KeyError, match=r"^no sequence has the id 'y', nor 1 more .* the ids are '7', 'x'"):
        X.by_id(["7", "y", "z"])
    with pytest.raises(ValueError, match="the id 7; there is '7', which is of another type"):
        X.by_id(np.array([7]))
    with pytest.raises(ValueError, match="2 sequences have the id 'x'"):
        X.by_id(["x"])


@given(st.lists(reference.collections, max_size=4))
def test_concat_joins_vocabularies_and_renumbers_default_ids(parts):
    packed = [pack(part)[::-1] for part in parts]
    whole = concat(packed)
    assert_holds(whole, [sequence for part in parts for sequence in part[::-1]])
    assert (whole.ids.tolist(), whole.explicit_ids, whole.labels) == (list(range(len(whole))), False, None)
    assert len(set(whole.items)) == len(whole.items)
    if packed:
        assert whole.items[: len(packed[0].items)] == packed[0].items


def test_concat_keeps_the_very_vocabulary_if_no_item_is_new():
    X = pack(["abc"])
    assert concat([X, pack(["ca", "z"])[:1], [["b"]]]).items is X.items


def test_concat_keeps_the_types_of_ids_and_fills_in_labels():
    whole = concat([pack(["a"], [1], [5]), pack(["b"], [2.5]), pack(["c"], ["1"], ["x"])])
    assert repr((whole.ids.tolist(), whole.labels.tolist())) == "([1, 2.5, '1'], [5, None, 'x'])"
    whole = concat([pack([]), pack(["a"], [7], [5]), pack(["b"], [3], [6])])
    assert (whole.ids.dtype, whole.labels.dtype, whole.explicit_ids) == (np.int64, np.int64, True)
    assert not concat([pack({}), pack(["a"])]).explicit_ids


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([0, 1], [5, 1], "the id 1 is in collections 1 and 2"),
        (["a", "b"], ["c", "c"], "the id 'c' is twice in collection 2"),
    ],
)
def test_concat_refuses_a_repeated_explicit_id(first, second, message):
    with pytest.raises(ValueError, match=message):
        concat([pack(["a", "b"]), pack(["a", "b"], first), pack(["a", "b"], second)])


@pytest.mark.parametrize(
    ("explicit", "expected"),
    [
        (["x", "y"], [0, "x", "y", 3]),
        ([3, 9], [10, 3, 9, 11]),
        (["3", "x"], [4, "3", "x", 5]),
        ([0, 2**70], [2**70 + 1, 0, 2**70, 2**70 + 2]),
    ],
)
def test_default_ids_give_way_to_explicit_ones(explicit, expected):
    whole = concat([["a"], pack(["b", "c"], explicit), ["d"]])
    assert (whole.ids.tolist(), whole.explicit_ids) == (expected, True)


def test_concat_says_what_it_cannot_join():
    with pytest.raises(TypeError, match="takes a list of collections"):
        concat(pack(["ab"]))
    with pytest.raises(ValueError, match="in collection 1, sequence 0, set 0: None"):
        concat([["a"], [[{None}]]])


@pytest.mark.parametrize("ids", [None, [0, 1, 2]])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: X[1:],
        lambda X: X.by_id([2]),
        lambda X: X.sliced(1).without("a").collapsed().bags(),
        lambda X: pack(X[::-1], labels="xyz"),
        lambda X: pickle.loads(pickle.dumps(X)),
        lambda X: pickle.loads(pickle.dumps(X[1:])),
        lambda X: concat([X[:1], X[1:]]),
    ],
)
def test_whether_ids_were_given_survives(ids, change):
    assert change(pack(["ab", "bb", "c"], ids)).explicit_ids is (ids is not None)


def test_ids_become_explicit_by_a_mapping_or_by_packing_again():
    assert pack({0: "a"}).explicit_ids
    assert pack(pack(["a"]), ids=[0]).explicit_ids


def test_the_index_that_pandas_makes_by_default_gives_default_ids():
    series = pd.Series(["a", "b", "c"])
    assert (pack(series[1:]).ids.tolist(), pack(series[1:]).explicit_ids) == ([1, 2], False)
    assert pack(series.rename_axis("customer")).explicit_ids
    assert pack(series.set_axis([5, 1, 2])).explicit_ids


def test_items_that_would_match_only_as_text_are_refused():
    X = pack([[{"7", "8"}]])
    with pytest.raises(ValueError, match="would have as text"):
        X.without([7])
    with pytest.raises(ValueError, match="would have as text"):
        concat([X, [[{7}]]])


@pytest.mark.parametrize("format", ["parquet", "spmf", "json", "jsonl"])
@pytest.mark.parametrize("ids", [None, [0, 1]])
def test_files_keep_whether_ids_were_given(tmp_path, format, ids):
    X = pack(["ab", "c"], ids)
    gpuseq.write(X, path := tmp_path / f"a.{format}")
    assert gpuseq.read(path).explicit_ids is (ids is not None)
    gpuseq.write(X[1:], path)
    part = gpuseq.read(path)
    assert (part.ids.tolist(), part.explicit_ids) == ([1], ids is not None or format != "parquet")
