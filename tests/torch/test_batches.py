"""`Collate`, `SetBatch` and its pooled vectors."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, Subset

import gpuseq
from gpuseq.torch import Collate, SoftEditDistance

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

NESTED = [[{1, 2}, {1}, {3, 4}], [{5}], [], [set(), {2, 5}]]
X = gpuseq.pack(NESTED, times=[[0, 2, 9], [4], [], [1, 4]])
collate = Collate(X)
by_angle = SoftEditDistance(cost="cosine", time_cost=0.1)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def unpacked(batch):
    members = iter(batch.items[code] for code in batch.codes.tolist())
    rows = zip(batch.sizes.tolist(), batch.lengths.tolist(), strict=True)
    return [[{next(members) for _ in range(size)} for size in sizes[:length]] for sizes, length in rows]


def test_a_batch_has_the_length_the_rows_the_mask_and_the_times_of_its_sequences():
    batch = collate(X)
    assert [len(batch), len(batch[1:]), len(collate([]))] == [4, 3, 0]
    assert unpacked(batch.to("cpu")) == NESTED
    assert unpacked(batch[[3, 0]]) == [NESTED[3], NESTED[0]]
    assert batch[1:].padding_mask.tolist() == [[False, True], [True, True], [False, False]]
    assert batch[[3, 1]].times.tolist() == [[0, 3], [0, 0]]
    assert collate(NESTED).times is None
    with pytest.raises(TypeError, match=r"batch\.codes"):
        batch[0]


def test_workers_send_batches_with_their_times_that_can_be_compared():
    a, b = DataLoader(X, batch_size=2, collate_fn=collate, num_workers=1)
    assert a.vocabulary is b.vocabulary
    assert_close(by_angle(a, collate(X[2:])), by_angle(collate(X[:2]), b))


def test_vocabularies_whose_hashes_are_equal_still_differ():
    with pytest.raises(ValueError, match="vocabularies"):
        SoftEditDistance()(Collate([[-1, -2]])([[-1]]), Collate([[-2, -1]])([[-1]]))


@pytest.mark.parametrize("source", [X, NESTED], ids=["packed", "nested"])
@pytest.mark.parametrize("size", [1, 4])
def test_samples_with_labels_give_a_batch_and_labels(source, size):
    samples = list(zip(source, [7, 8, 9, 7], strict=True))
    own = Collate(Subset(samples, range(4)))
    assert set(own.items) == {1, 2, 3, 4, 5}
    batches, labels = zip(*DataLoader(samples, batch_size=size, collate_fn=own), strict=True)
    assert [sequence for batch in batches for sequence in unpacked(batch)] == NESTED
    assert torch.cat(labels).tolist() == [7, 8, 9, 7]
    assert (batches[0].times is not None) == (source is X)


def test_each_part_of_a_sample_is_collated_by_its_kind():
    a, b, names, baskets = collate([(X[0], X[1], "x", {1}), (X[2], X[3], "y", {2, 3})])
    assert (unpacked(a), unpacked(b)) == (NESTED[::2], NESTED[1::2])
    assert (list(names), baskets) == (["x", "y"], [{1}, {2, 3}])


def test_sequences_of_two_sets_are_no_pairs_unless_the_user_says_so():
    assert unpacked(collate([({1}, {2}), ([], [3]), ([1, 2], 3)])) == [
        [{1}, {2}],
        [set(), {3}],
        [{1, 2}, {3}],
    ]
    assert unpacked(collate([([], [3])])) == [[set(), {3}]]
    batch, labels = collate.pairs([([1, 2], 3)])
    assert (unpacked(batch), labels.tolist()) == ([[{1}, {2}]], [3])


def test_each_policy_for_unknown_items():
    new = gpuseq.pack([[{1, 8, 9}, {9}, set(), {2}]], times=[[0, 1, 2, 3]])
    dropped = Collate(X, unknown="drop")(new)
    assert (unpacked(dropped), dropped.times.tolist()) == ([[{1}, set(), {2}]], [[0, 2, 3]])
    merged = Collate(X, unknown="other")(new)
    assert unpacked(merged) == [[{1, Collate.OTHER}, {Collate.OTHER}, set(), {2}]]
    assert merged.sizes.tolist() == [[2, 1, 0, 1]]
    with pytest.raises(ValueError, match=r'8 is not in the vocabulary.*unknown="drop"'):
        collate(new)
    with pytest.raises(ValueError, match="as text"):
        Collate(X, unknown="drop")([[{"1"}]])
    with pytest.raises(ValueError, match="choose from error, drop, other"):
        Collate(X, unknown="skip")


def test_an_unknown_item_keeps_the_ancestors_that_are_known():
    related = Collate([[{"428.0"}]], unknown="drop", hierarchy=gpuseq.Hierarchy.from_prefixes([3]))
    assert unpacked(related([[{"428.0"}, {"428.22"}]])) == [[{"428", "428.0"}, {"428"}]]


def test_a_collate_that_the_first_release_pickled_works():
    kept = pickle.loads((Path(__file__).parents[1] / "checkpoints" / "0.1.0-collate.pickle").read_bytes())
    assert kept.items == ("milk", "tea", "jam", "rye")
    assert unpacked(kept([[{"rye", "tea"}]])) == [[{"rye", "tea"}]]


def test_pooling_by_the_mean():
    table, codes = torch.randn(5, 3), collate.vocabulary.codes
    means = collate(X).pool(table, mode="mean")
    assert_close(means[3, 1], (table[codes[2]] + table[codes[5]]) / 2)
    assert not means[3, 0].any()
    with pytest.raises(ValueError, match="a row for each of the 5 items"):
        collate(X).pool(table[:4])


def saved_and_loaded(vectors):
    torch.save(vectors, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


EVERY = slice(None)


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (lambda v: v, EVERY),
        (lambda v: nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.Tanh())(v), EVERY),
        (lambda v: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)(v), EVERY),
        (lambda v: torch.cat([v + 1, v.exp()], dim=2).double()[..., 1:], EVERY),
        (lambda v: nn.Parameter(v.data + 1), EVERY),
        (lambda v: v.exp().detach_(), EVERY),
        (lambda v: torch.ones(4, 3, 4).add_(v), EVERY),
        (copy.deepcopy, EVERY),
        (saved_and_loaded, EVERY),
        (lambda v: (v + 1)[torch.tensor([3, 2, 1, 0])], [3, 2, 1, 0]),
        (lambda v: v[1:, :], slice(1, None)),
    ],
)
def test_the_padding_of_pooled_vectors_is_never_scored(change, rows):
    batch = collate(X)
    vectors = change(batch.pool(torch.randn(5, 4)))
    plain = torch.tensor(vectors.tolist(), dtype=vectors.dtype)
    expected = by_angle.cdist(plain, lengths_a=batch.lengths[rows], times_a=batch.times[rows])
    found = by_angle.cdist(vectors)
    assert type(found) is torch.Tensor
    assert_close(found, expected)
    assert not torch.allclose(by_angle.cdist(plain), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v.flip(0),
        lambda v: v.transpose(0, 1),
        lambda v: torch.cat([v, v]),
        lambda v: nn.Conv1d(4, 4, 1)(v.mT).mT,
        lambda v: v.reshape(2, 6, 4).reshape(4, 3, 4),
        lambda v: nn.BatchNorm1d(4)(v.flatten(0, 1)).view(4, 3, 4),
        lambda v: v.unflatten(2, (2, 2)).sum(3),
    ],
)
def test_pooled_vectors_whose_padding_may_have_moved_need_their_lengths(change):
    vectors = change(collate(X).pool(torch.randn(5, 4)))
    with pytest.raises(ValueError, match="pass lengths_a"):
        by_angle.cdist(vectors)
    assert by_angle.cdist(vectors, lengths_a=[1] * len(vectors)).isfinite().all()


def test_one_sequence_or_a_summary_of_pooled_vectors_is_a_plain_tensor():
    vectors = collate(X).pool(torch.randn(5, 4))
    assert {type(vectors[1, :1][None]), type(vectors.mean(1)), type(vectors.sum())} == {torch.Tensor}


def test_a_slice_of_the_sets_shortens_the_lengths():
    vectors = collate(X).pool(torch.randn(5, 4))[:, 1:]
    assert (vectors.set_lengths.tolist(), vectors.set_times[0].tolist()) == ([2, 0, 0, 1], [2, 9])


def test_pooling_and_the_distance_compile_to_one_graph():
    batch, table = collate(X), torch.randn(5, 4, requires_grad=True)
    expected = by_angle.cdist(batch.pool(table).tanh())
    whole = torch.compile(
        lambda: by_angle.cdist(batch.pool(table).tanh()), fullgraph=True, backend="aot_eager"
    )
    assert_close(whole(), expected)
    last = torch.compile(by_angle.cdist, fullgraph=True, backend="aot_eager")
    assert_close(last(batch.pool(table).tanh()), expected)


@pytest.mark.parametrize("pooling", [False, True])
def test_it_is_the_distance_of_a_triplet_loss(pooling):
    soft = SoftEditDistance(cost="cosine", item_weights=torch.ones(5), learn_weights=True)
    sides, table = collate([(X[0], X[1], X[3]), (X[3], X[0], X[1])]), torch.randn(5, 5)
    anchor, positive, negative = (side.pool(table) if pooling else side for side in sides)
    loss = nn.TripletMarginWithDistanceLoss(distance_function=soft, margin=5)(anchor, positive, negative)
    assert_close(loss, (5 + soft(anchor, positive) - soft(anchor, negative)).mean())
    loss.backward()
    assert soft.log_weights.grad.any()
