"""`SoftEditDistance` and `Collate`."""

import copy
import math
import pickle
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

import gpuseq
from gpuseq.measure.costs import FORMULAS
from gpuseq.torch import Collate, SoftEditDistance, soft_edit_distance

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

chance = random.Random(0)
NESTED = [[], [set()], [set(), {0}]] + [
    [set(chance.sample(range(7), chance.randint(0, 4))) for _ in range(length)]
    for length in (1, 2, 3, 5, 9, 18)
]
X = gpuseq.pack(NESTED)
collate = Collate(X)
WEIGHTS = [0, 0.5, 1, 2, 0.25, 3, 1]
MEASURES = [
    *({"kind": kind, "cost": cost} for kind in ("edit", "partial") for cost in FORMULAS),
    {"cost": "lift", "universe": 7},
    {"insert": 0.3, "delete": 1.5, "normalize": "length"},
    {"kind": "partial", "delete": 0.7, "normalize": "length"},
    {"insert": 0.8, "delete": 0.8, "normalize": "metric"},
    {"item_weights": WEIGHTS},
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def multihot(sequences):
    values = torch.full((len(sequences), max(map(len, sequences)), len(collate.items)), math.nan)
    for row, sequence in enumerate(sequences):
        for place, members in enumerate(sequence):
            values[row, place] = torch.tensor([item in members for item in collate.items])
    return values, [len(sequence) for sequence in sequences]


def sparse(sequences):
    return collate(sequences), None


@pytest.mark.parametrize("options", MEASURES, ids=str)
def test_it_meets_the_hard_distance_in_every_form_of_input(options):
    weights = dict(zip(collate.items, WEIGHTS, strict=True)) if "item_weights" in options else None
    measure = gpuseq.Measure(**options | {"item_weights": weights})
    expected = torch.from_numpy(gpuseq.cdist(NESTED, NESTED[::-1], measure=measure, backend="numpy"))
    soft = SoftEditDistance(gamma=1e-5, **options)
    for form_a, form_b in (sparse, sparse), (sparse, multihot), (multihot, sparse), (multihot, multihot):
        (a, lengths_a), (b, lengths_b) = form_a(NESTED), form_b(NESTED[::-1])
        assert_close(soft.cdist(a, b, lengths_a, lengths_b), expected, atol=1e-3, rtol=0)
        assert_close(soft(a, b, lengths_a, lengths_b), expected.diagonal(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("form", [sparse, multihot])
def test_tiles_change_neither_values_nor_gradients(form, tune):
    soft = SoftEditDistance(item_weights=torch.rand(7) + 0.1, learn_weights=True, divergence=True)
    (a, lengths_a), (b, lengths_b) = form(NESTED), form(NESTED[::-1])

    def results():
        values = soft.cdist(a, b, lengths_a, lengths_b), soft(a, b, lengths_a, lengths_b)
        return values, [torch.autograd.grad(value.sum(), soft.parameters()) for value in values]

    whole = results()
    tune(soft_cpu_tile=100)
    assert_close(results(), whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [*MEASURES, {"cost": "euclidean"}], ids=str)
def test_soft_sets_have_right_gradients_and_no_divergence_from_themselves(options):
    soft = SoftEditDistance(gamma=0.5, divergence=True, **options)
    a, b = ((torch.rand(2, n, 7, dtype=torch.float64) * 0.9 + 0.05).requires_grad_() for n in (3, 4))
    assert torch.autograd.gradcheck(lambda a, b: soft.cdist(a, b, [3, 1]), (a, b), fast_mode=True)
    assert not soft(a, a.clone()).any()
    assert not soft.cdist(a).diagonal().any()
    assert_close(soft.cdist(a), soft.cdist(a, a.clone()))


@pytest.mark.parametrize("options", [*MEASURES, {"cost": "euclidean"}], ids=str)
def test_all_zero_sets_equal_sets_and_nan_padding_give_finite_gradients(options):
    values, lengths = multihot(NESTED)
    padding = values.isnan()
    SoftEditDistance(gamma=1e-4, **options).cdist(values.requires_grad_(), lengths_a=lengths).sum().backward()
    assert values.grad.isfinite().all()
    assert not values.grad[padding].any()


def test_the_distance_to_itself_is_negative_without_the_divergence():
    batch = collate(NESTED[1:])
    assert (SoftEditDistance(gamma=1)(batch, batch) < 0).all()


def test_embeddings_take_cosine_and_euclidean_costs():
    a, b = torch.randn(3, 5, 8) + 50, torch.randn(3, 4, 8) + 50
    b[:, 0] = a[:, 0]
    euclidean = torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
    assert_close(SoftEditDistance(cost="euclidean")(a, b), soft_edit_distance(euclidean, gamma=0.1))
    a, b = a - 50, b - 50
    cosine = 1 - torch.cosine_similarity(a[:, :, None], b[:, None], dim=3)
    assert_close(SoftEditDistance(cost="cosine")(a, b), soft_edit_distance(cosine, gamma=0.1))


def test_sparse_batches_give_the_gradients_of_dense_ones_for_weights_and_gaps():
    def gradients(form):
        gap, weights = nn.Parameter(torch.tensor(0.8)), nn.Parameter(torch.tensor(WEIGHTS) + 0.1)
        soft = SoftEditDistance(insert=gap, delete=gap, normalize="metric", item_weights=weights)
        batch, lengths = form(NESTED)
        soft.cdist(batch, lengths_a=lengths).sum().backward()
        return [parameter.grad for parameter in soft.parameters()]

    assert [bool(gradient.all()) for gradient in gradients(sparse)] == [True, True]
    assert_close(gradients(sparse), gradients(multihot))


def test_weights_may_come_from_a_mapping_or_be_any_tensor_with_a_gradient():
    weights = collate.weights({3: 0.5, "absent": 2}).requires_grad_()
    assert weights.tolist() == [0.5 if item == 3 else 1 for item in collate.items]
    SoftEditDistance(item_weights=weights).cdist(collate(X)).sum().backward()
    assert weights.grad.all()


def test_learned_weights_stay_positive_and_are_saved():
    soft = SoftEditDistance(item_weights=np.ones(7), learn_weights=True)
    fresh = copy.deepcopy(soft)
    soft.cdist(collate(X)).sum().backward()
    torch.optim.SGD(soft.parameters(), lr=5).step()
    fresh.load_state_dict(soft.state_dict())
    assert torch.equal(fresh.item_weights, soft.item_weights)
    assert 0 < soft.item_weights.min() < 0.5


def test_autocast_leaves_the_costs_in_float32_and_double_widens_them():
    a, soft = torch.rand(2, 6, 7), SoftEditDistance()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        inside = soft.cdist(a)
    assert torch.equal(inside, soft.cdist(a))
    assert soft.double().cdist(collate(X)).dtype == torch.float64


def test_it_compiles_to_one_graph():
    soft, a = SoftEditDistance("partial", normalize="length"), torch.rand(2, 4, 3, requires_grad=True)
    arguments = a, torch.rand(2, 5, 3), torch.tensor([4, 2])
    got, expected = torch.compile(soft, fullgraph=True, backend="aot_eager")(*arguments), soft(*arguments)
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(value.sum(), a) for value in (got, expected)))


def test_a_data_loader_over_100_000_items_makes_no_tensor_as_wide_as_the_vocabulary():
    codes = np.random.default_rng(0).zipf(1.2, 16 * 40 * 3) % 100_000
    wide = gpuseq.Sequences.from_codes([40] * 16, [3] * 640, codes, range(100_000))
    soft = SoftEditDistance(gamma=1e-5, item_weights=torch.ones(100_000), learn_weights=True)
    a, b = DataLoader(wide, batch_size=8, collate_fn=pickle.loads(pickle.dumps(Collate(wide))))
    with torch.profiler.profile(profile_memory=True) as profile:
        distances = soft.cdist(a, b)
        (distances.sum() + soft(a, b).sum()).backward()
    assert max(event.cpu_memory_usage for event in profile.events()) < 4 << 20
    expected = gpuseq.cdist(wide[:8], wide[8:], backend="numpy")
    assert_close(distances.detach(), torch.from_numpy(expected), atol=2e-3, rtol=0)


@pytest.mark.parametrize("sequences", [[], [[]], [[set()], []]])
def test_batches_with_no_items(sequences):
    soft, batch = SoftEditDistance(gamma=1e-5), collate(sequences)
    expected = gpuseq.cdist(sequences, NESTED, backend="numpy")
    assert_close(soft.cdist(batch, collate(X)), torch.from_numpy(expected), atol=1e-3, rtol=0)
    assert_close(soft(batch, batch), torch.zeros(len(sequences)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SoftEditDistance("bag"), "unknown kind"),
        (lambda: SoftEditDistance(cost="manhattan"), "euclidean"),
        (lambda: SoftEditDistance(gamma=-1), "gamma"),
        (lambda: SoftEditDistance("partial", insert=2), "insertion is free"),
        (lambda: SoftEditDistance("partial", insert=nn.Parameter(torch.ones(()))), "insertion is free"),
        (lambda: SoftEditDistance(normalize="metric", insert=nn.Parameter(torch.ones(()))), "one tensor"),
        (lambda: SoftEditDistance(item_weights=[1, -1]), "not negative"),
        (lambda: SoftEditDistance(item_weights=gpuseq.idf(X)), "Collate.weights"),
        (lambda: SoftEditDistance(learn_weights=True), "needs item_weights"),
        (lambda: SoftEditDistance(item_weights=[1, 1]).cdist(collate(X)), "2 item weights for 7"),
        (lambda: SoftEditDistance().cdist(torch.randn(1, 4, 3)), r"\[0, 1\]"),
        (lambda: SoftEditDistance().cdist(torch.rand(4, 3)), "batch, length, width"),
        (lambda: SoftEditDistance().cdist(X), "Collate"),
        (lambda: SoftEditDistance().cdist(torch.rand(1, 4, 3), lengths_b=[2]), "without b"),
        (lambda: SoftEditDistance()(collate(X), None), "b must be a tensor"),
        (lambda: SoftEditDistance()(collate(X), collate(X[:2])), "9 sequences and b has 2"),
        (lambda: SoftEditDistance()(Collate(["ab"])(["ab"]), Collate(["ba"])(["ab"])), "vocabularies"),
        (lambda: collate([["milk"]]), "'milk' is not in the vocabulary"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
