import numpy as np
import pytest
import scipy.sparse
import torch

import gpuseq

EXPECTED = [[{0, 2}, set(), {1}], [], [{2}]]
LENGTHS = [3, 0, 1]
PADDED = np.full((3, 3, 3), np.nan)
PADDED[0], PADDED[2, 0] = [[1, 0, 1], [0, 0, 0], [0, 1, 0]], [0, 0, 1]
RAGGED = [rows[:length] for rows, length in zip(PADDED, LENGTHS, strict=True)]

LIBRARIES = {
    "numpy": np.asfortranarray,
    "scipy": scipy.sparse.coo_array,
    "torch": lambda array: torch.tensor(array, dtype=torch.bfloat16, requires_grad=True),
    "sparse torch": lambda array: torch.tensor(array).to_sparse(),
}


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_padded_ragged_and_stacked_arrays(convert):
    assert list(gpuseq.from_multihot(list(map(convert, RAGGED)))) == EXPECTED
    assert list(gpuseq.from_multihot(convert(np.vstack(RAGGED)), LENGTHS)) == EXPECTED
    assert list(gpuseq.from_multihot(convert(PADDED), torch.tensor(LENGTHS))) == EXPECTED


def test_it_inverts_the_unpacked_bitmasks():
    X = gpuseq.pack([[set("abc"), set()], [set(range(70))]], ids=["u", "v"])
    dense = np.unpackbits(X.bitmasks().view(np.uint8), axis=-1, count=len(X.items), bitorder="little")
    back = gpuseq.from_multihot(dense, X.lengths, items=X.items, ids=X.ids)
    assert (list(back), back.ids.tolist()) == (list(X), ["u", "v"])
    assert len(gpuseq.from_multihot([])) == 0


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (PADDED, {}, "sequence 1, set 0 holds nan"),
        ([[[0, 1], [0.5, 0]]], {}, "sequence 0, set 1 holds 0.5"),
        (PADDED, {"lengths": [4, 0, 1]}, "lengths="),
        (PADDED, {"lengths": [3, -1, 1]}, "lengths="),
        (PADDED[0], {}, "lengths="),
        (RAGGED, {"items": "aab"}, "distinct item"),
        ([np.ones((1, 2)), np.ones((1, 3))], {}, "one number of columns"),
    ],
)
def test_bad_arrays_are_refused(arrays, options, message):
    with pytest.raises(ValueError, match=message):
        gpuseq.from_multihot(arrays, **options)
