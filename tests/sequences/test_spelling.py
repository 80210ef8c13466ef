"""The number 4020 on one side and the text "4020" on the other never pass for unrelated items."""

import pytest

import gpuseq
from gpuseq.sequences.spelling import respelled
from gpuseq.sklearn import BagOfItems
from gpuseq.torch import Collate, SequenceEncoder


def weights(X):
    return dict.fromkeys(gpuseq.pack(X).items, 0.5)


CALLS = {
    "cdist": gpuseq.cdist,
    "paired": gpuseq.paired,
    "kneighbors": lambda X, Y: gpuseq.kneighbors(X, Y, 1),
    "distance": lambda X, Y: gpuseq.distance(X[0], Y[0]),
    "align": lambda X, Y: gpuseq.align(X[0], Y[0]),
    "set_similarity": lambda X, Y: gpuseq.set_similarity(X[0], Y[0]),
    "weights": lambda X, Y: gpuseq.cdist(X, measure=gpuseq.Measure(item_weights=weights(Y))),
    "bags": lambda X, Y: BagOfItems().fit(X).transform(Y),
    "encoder": lambda X, Y: SequenceEncoder(gpuseq.pack(X).items, 4).encode(Y),
    "collate": Collate,
    "collated weights": lambda X, Y: Collate(X).weights(weights(Y)),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("number", "text"), [(4020, "4020"), (4020.0, "4020"), (4020, "4020.0")])
def test_sides_that_would_match_only_as_text_are_refused(call, number, text):
    numbers, texts = [[{number, 1}, set()]], [[{text, "x"}, set()]]
    for X, Y in (numbers, texts), (texts, numbers):
        with pytest.raises(ValueError, match=r"no item in common, but would have as text.*'4020"):
            CALLS[call](X, Y)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [({7}, {"007"}, 1), ({"428"}, {"428.0"}, 1), ({7}, {"tea"}, 1), ({7, "tea"}, {"7", "tea"}, 2 / 3)],
)
def test_other_sides_are_compared_as_they_are(a, b, expected):
    assert gpuseq.distance([a], [b]) == pytest.approx(expected) == gpuseq.cdist([[a]], [[b]])[0, 0]


def test_respelling_never_merges_items():
    assert respelled(gpuseq.pack([[["7", "8", 8, "9"]]]), like=[7, 8])[0] == [{7, "8", 8, 9}]
    assert len(respelled(gpuseq.pack([[["7", "7.0"]]]), like=[7])[0][0]) == 2
