import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import gpuseq
from gpuseq import Sequences
from gpuseq.support import limits
from tests import reference


@given(reference.collections)
def test_packing_keeps_every_sequence(nested):
    X = gpuseq.pack(nested)
    assert list(X) == list(pickle.loads(pickle.dumps(X))) == nested
    assert X.lengths.tolist() == [len(sequence) for sequence in nested]
    assert list(X[::-2]) == nested[::-2]
    assert list(X.bags()) == [[frozenset().union(*sequence)] for sequence in nested]


def test_bitmasks_have_a_bit_for_each_item_and_zeros_for_padding():
    X = gpuseq.pack([[set(range(0, 130, 2)), {1}], [], [{1, 128}]])
    masks = X.bitmasks()
    assert (masks.shape, masks.dtype) == ((3, 2, 2), np.uint64)
    bits = np.unpackbits(masks.view(np.uint8), axis=-1, bitorder="little")
    unpacked = [[{X.items[code] for code in np.flatnonzero(row)} for row in rows] for rows in bits]
    assert unpacked == [[*sequence, *[set()] * (2 - len(sequence))] for sequence in X]


def test_ids_and_labels_follow_an_index():
    X = gpuseq.pack({"x": "ab", "y": "c", 7: ""}, labels=[1, "1", 2])
    for index in ([2, 0], np.array([-1, 0]), slice(None, None, -2), (np.array([2, 0]), ...)):
        assert (X[index].ids.tolist(), X[index].labels.tolist()) == ([7, "x"], [2, 1])
    assert X[np.array([False, True, False])].labels.tolist() == ["1"]
    assert X[-2] == [{"c"}]
    assert len(X[[]]) == 0
    with pytest.raises(IndexError, match="no sequence 3"):
        X[3]
    with pytest.raises(ValueError, match="3 sequences but 1 labels"):
        gpuseq.pack(X, labels=[0])


def test_items_are_matched_by_equality():
    distinct = [-1, -2, 2**70, 2**70 + 1, "007", "7", 7, (7,), b"7", datetime.date(2020, 1, 7)]
    X = [[[item]] for item in distinct]
    assert (gpuseq.cdist(X, X[::-1]) == 1 - np.eye(len(X))[::-1]).all()
    assert gpuseq.distance([[1, 1, "a"], 2], [(np.int8(1), np.str_("a")), {2.0}]) == 0


def test_tensors_as_items_are_matched_by_value():
    import torch

    sets = [set(row) for row in torch.tensor([[1, 2], [2, 2]])]
    assert gpuseq.pack([sets])[0] == [{1, 2}, {2}]


def test_arrays_and_iterators_pack_as_lists_do():
    grid = np.arange(24).reshape(2, 3, 4)
    expected = list(gpuseq.pack(grid.transpose(2, 1, 0).tolist()))
    assert list(gpuseq.pack(grid.transpose(2, 1, 0))) == expected
    assert list(gpuseq.pack(map(iter, sequence) for sequence in expected)) == expected
    assert list(gpuseq.pack(pd.Series(expected))) == expected


@pytest.mark.parametrize(
    ("sequence", "error", "message"),
    [
        ({1, 2}, TypeError, "sequence 1 is a set"),
        (None, TypeError, "sequence 1 is of type NoneType"),
        ([{1}, [2, None]], ValueError, "sequence 1, set 1: None"),
        ([{1}, None], ValueError, "sequence 1, set 1: None"),
        ([[float("nan")]], ValueError, "sequence 1, set 0: nan"),
        ([[pd.NA]], ValueError, "sequence 1, set 0: <NA>"),
        ([{1}, {2}, [[3]]], TypeError, "sequence 1, set 2: a list"),
        ([{"milk": 2}], TypeError, "sequence 1, set 0: a dict"),
        (range(10**12), ValueError, "sequence 1 has more sets than the limit of 1,000,000"),
    ],
)
def test_bad_input_says_where(sequence, error, message):
    with pytest.raises(error, match=message):
        gpuseq.pack([[{0}], sequence])
    with pytest.raises(error, match="second argument, sequence 0"):
        gpuseq.distance([{0}], sequence)


@pytest.mark.parametrize(
    ("nested", "message"),
    [("baskets.csv", "gpuseq.read"), (pd.DataFrame({"a": [1]}), "from_events"), (3, "list")],
)
def test_what_is_no_collection_is_refused(nested, message):
    with pytest.raises(TypeError, match=message):
        gpuseq.pack(nested)


def test_a_set_past_the_limit_is_refused():
    size = limits.MAX_SET_SIZE + 1
    with pytest.raises(ValueError, match="sequence 0, set 1 has 10,000,001 items"):
        Sequences.from_codes([2], [0, size], np.arange(size, dtype=np.int32), [0] * size)


@pytest.mark.parametrize("arrays", [([2], [1], [0]), ([1], [2], [0]), ([1], [1], [1]), ([1], [1], [-1])])
def test_inconsistent_codes_are_refused(arrays):
    with pytest.raises(ValueError, match="must be"):
        Sequences.from_codes(*arrays, ["a"])


def test_import_and_a_tiny_pair_load_nothing_heavy():
    program = """
import sys, gpuseq, gpuseq.cli
assert "numpy" not in sys.modules
assert gpuseq.distance("kitten", "sitting") == gpuseq.cdist(["kitten"], ["sitting"])[0, 0] == 3
print(*{"numba", "cupy", "torch", "sklearn", "dask", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize("labels", [{"v": 0, "u": 1}, {0, 1}])
def test_labels_with_no_order_are_refused(labels):
    with pytest.raises(TypeError, match="in the order of the sequences"):
        gpuseq.pack({"u": "ab", "v": "b"}, labels=labels)


def test_arrays_of_zeros_and_ones_point_to_from_multihot():
    import scipy.sparse
    import torch

    hot = np.eye(3)[[[0, 1], [2, 2]]]
    ragged = [hot[0], hot[1, :1], hot[1, :0]]
    for arrays in hot, hot.astype(bool), torch.tensor(hot), ragged, list(map(scipy.sparse.csr_array, hot)):
        with pytest.raises(ValueError, match="from_multihot"):
            gpuseq.cdist(arrays)
    with pytest.raises(ValueError, match="from_multihot"):
        gpuseq.distance(hot[0], hot[1])
    assert list(gpuseq.pack(np.array([[0, 1], [1, 1]]))) == [[{0}, {1}], [{1}, {1}]]
    assert gpuseq.pack(np.array([[[0, 1]], [[1, 2]]]))[0] == [{0, 1}]


def test_a_series_gives_its_ids_and_labels_follow_them():
    X = gpuseq.pack(
        pd.Series(["ab", "c", "d"], [30, 10, 20]), labels=pd.Series(["x", "y", "z"], [10, 20, 30])
    )
    assert (X.ids.tolist(), X.labels.tolist()) == ([30, 10, 20], ["z", "x", "y"])
    as_text = pd.Series([1, 2, 3], ["20", "30", "10"])
    assert gpuseq.pack(X, labels=as_text).labels.tolist() == [2, 3, 1]
    assert gpuseq.from_multihot(np.ones((3, 1, 1)), ids=X.ids, labels=as_text).labels.tolist() == [2, 3, 1]
    for index in [0, 1, 2], [10, 10, 20], [10, 20, 40]:
        assert gpuseq.pack(X, labels=pd.Series([1, 2, 3], index)).labels.tolist() == [1, 2, 3]
    # The columns of a shuffled frame: a plain list has no ids for the index to name.
    assert gpuseq.pack(["a", "b"], labels=pd.Series([1, 2], [1, 0])).labels.tolist() == [1, 2]


@pytest.mark.parametrize("members", [range(5 * 10**7), range(10**30), np.broadcast_to(1, 10**9)])
def test_a_huge_set_is_refused_before_it_is_listed(members):
    with pytest.raises(ValueError, match="sequence 1, set 1 has more items than the limit"):
        gpuseq.pack([[], [{1}, members]])
