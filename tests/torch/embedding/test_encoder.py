"""The model and its file. Training is in test_training.py."""

import datetime
import json
import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.datasets import make_sequences
from gpuseq.torch import Collate, SequenceEncoder
from gpuseq.torch.embedding.gated_sums import GatedSums

STORED = Path(__file__).parents[2] / "models"
collections = st.lists(st.lists(st.sets(st.integers(0, 5), max_size=4), max_size=6), max_size=5)


@given(collections)
def test_profiles_match_a_plain_count(nested):
    weights = {0: 0, 1: 3.0}
    profiles = SequenceEncoder(range(6), 4, measure=Measure(item_weights=weights)).profile(nested)
    assert len(profiles.sequences) == len(nested)
    for row, sequence in enumerate(nested):
        masses, counts, waves = Counter(), Counter(), Counter()
        for position, members in enumerate(sequence):
            counted = {item: weights.get(item, 1) for item in members if item != 0} or {6: 1}
            for item, weight in counted.items():
                mass = weight / sum(counted.values()) / len(sequence)
                masses[item] += mass
                counts[item] += 1
                waves[item] += mass * math.cos(math.pi * (position + 0.5) / len(sequence))
        own = profiles[np.array([row])]
        items = own.rows[0, own.items]
        assert sorted(items) == sorted(masses)
        for entry, item in enumerate(items):
            members = slice(*own.member_offsets[entry : entry + 2])
            angles = np.pi * (own.positions[members] + 0.5) / len(sequence)
            found = own.masses[entry], len(angles), own.shares[members] @ np.cos(angles) / len(sequence)
            assert found == pytest.approx((masses[item], counts[item], waves[item]))


@given(collections)
def test_a_vector_has_unit_length_whatever_its_batch(nested):
    encoder = SequenceEncoder(range(4), 21)
    vectors = encoder.encode(nested)
    assert (vectors.shape, vectors.dtype) == ((len(nested), 21), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    for vector, sequence in zip(vectors, nested, strict=True):
        np.testing.assert_allclose(vector, encoder.encode([sequence])[0], atol=1e-5)


def test_encode_works_in_parts_and_reports_them():
    X, calls = make_sequences(400, seed=0), []
    encoder = SequenceEncoder(X.items, 16)
    vectors = encoder.encode(X, progress=lambda *call: calls.append(call))
    np.testing.assert_allclose(vectors, encoder(X).detach(), atol=1e-5)
    assert calls[0][0] < 400
    assert calls[-1] == (400, 400)


def test_gated_sums_and_their_gradients():
    torch.manual_seed(0)
    table, gates = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 5, 3), (2, 6)]
    )
    rows, offsets = torch.tensor([[3, 0, 3, 1, 1, 0], [4, 4, 2, 0, 1, 0]]), torch.tensor([0, 2, 2, 6, 6])
    terms = (table[[[0], [1]], rows] * gates[:, :, None]).split(offsets.diff().tolist(), 1)
    expected = torch.stack([part.sum(1) for part in terms], 1)
    torch.testing.assert_close(GatedSums.apply(table, gates, rows, offsets), expected)
    assert torch.autograd.gradcheck(GatedSums.apply, (table, gates, rows, offsets))


def test_nothing_is_left_behind_on_the_host():
    encoder = SequenceEncoder("ab", 8).to("meta")
    encoder(["abc", "", "b"]).sum().backward()
    assert encoder.table.grad.is_meta


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions(dtype):
    vectors = [SequenceEncoder("ab", 8).to(precision).encode(["abc"]) for precision in (dtype, torch.float32)]
    np.testing.assert_allclose(*vectors, atol=0.03)


def test_unseen_items_match_themselves_and_no_others():
    encoder = SequenceEncoder(["known"])
    distinct = encoder.encode([[{item}] for item in ("known", -1, -2, 7, "7", (7,))] + [[set()], []])
    assert (np.triu(distinct @ distinct.T, 1) < 0.5).all()
    for equal in ([7, 7.0], [(1, "a"), (True, "a")], [frozenset([0, 8]), frozenset([8, 0])]):
        np.testing.assert_array_equal(*(encoder.encode([[{item}]]) for item in equal))


def test_a_batch_gives_the_vectors_of_its_sequences():
    X = gpuseq.pack([[{"b", "new"}, set(), {"a"}], [], [{"a"}]], times=[[0, 1, 5], [], [0]])
    encoder = SequenceEncoder("ab", 8, measure=Measure(window=2))
    encoder.clock, encoder.has_times = [0, 5], True
    batch = Collate([["unused"]], X)(X)
    torch.testing.assert_close(encoder(batch), encoder(X))
    np.testing.assert_allclose(encoder.cdist(batch), encoder.cdist(X), atol=1e-5)


def test_only_the_bag_ignores_order():
    for kind in ("bag", "edit"):
        assert np.allclose(*SequenceEncoder("abc", measure=kind).encode(["abc", "cba"])) == (kind == "bag")


def test_a_model_survives_its_file(tmp_path):
    items = (7, "7", 2**70, 1.5, b"\xff", ("a", 1), frozenset({2}), datetime.date(2024, 1, 31), "é\ud800")
    measure = Measure("partial", "dice", delete=0.5, normalize="length", item_weights={7: 2, ("b",): 0})
    encoder = SequenceEncoder(items, 24, measure=measure, seed=3)
    encoder.figures = {"recall_at_10": 0.5}
    encoder.save(tmp_path / "model")
    loaded = SequenceEncoder.load(tmp_path / "model")
    assert (loaded.items, loaded.measure, loaded.figures) == (items, measure, encoder.figures)
    assert list(map(type, loaded.items)) == list(map(type, items))
    X = [[set(items), {"unseen"}], [{7, "7"}]]
    np.testing.assert_array_equal(loaded.encode(X), encoder.encode(X))


def test_a_model_outlives_a_cost_function(tmp_path):
    encoder = SequenceEncoder("ab", 8, measure=Measure(cost=lambda c, p, q: 1 - c / p))
    encoder.save(tmp_path / "model")
    loaded = SequenceEncoder.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.cdist(["ab", "b"]), encoder.cdist(["ab", "b"]))
    with pytest.raises(ValueError, match="holds no code"):
        gpuseq.distance("ab", "b", loaded.measure)


def test_format_1_still_gives_the_same_vectors_and_distances():
    encoder = SequenceEncoder.load(STORED / "format-1.safetensors")
    expected = json.loads((STORED / "format-1.json").read_text())
    np.testing.assert_allclose(encoder.encode(expected["sequences"]), expected["vectors"], atol=1e-4)
    np.testing.assert_allclose(encoder.cdist(expected["sequences"]), expected["distances"], atol=1e-3)


def test_a_model_of_format_1_can_be_saved_again(tmp_path):
    encoder = SequenceEncoder.load(STORED / "format-1.safetensors")
    encoder.save(tmp_path / "model")
    X = [[{"a", "unseen"}, {7}]]
    np.testing.assert_array_equal(SequenceEncoder.load(tmp_path / "model").encode(X), encoder.encode(X))


def test_a_model_that_the_first_release_pickled_gives_the_same_vectors():
    encoder = pickle.loads((STORED / "0.1.0.pickle").read_bytes())
    expected = json.loads((STORED / "format-1.json").read_text())
    np.testing.assert_allclose(encoder.encode(expected["sequences"]), expected["vectors"], atol=1e-4)


def test_a_table_that_a_user_trained_is_saved_in_full(tmp_path):
    encoder = SequenceEncoder("ab", 4)
    encoder.table.data += 1e-6
    encoder.save(tmp_path / "model")
    assert torch.equal(SequenceEncoder.load(tmp_path / "model").table, encoder.table)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(TypeError, match="cannot be stored"):
        SequenceEncoder([object()], 4).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "not a gpuseq model"),
        (lambda content: content[:-4], "damaged"),
        (lambda content: safetensors.torch.save({"table": torch.ones(1)}), "not a gpuseq model"),
        (lambda content: content.replace(b'dimensions\\": 4', b'dimensions\\": 5'), "damaged"),
        (lambda content: content.replace(b'version\\": 2', b'version\\": 9'), "version 9.*upgrade"),
    ],
)
def test_other_files_are_refused(tmp_path, spoil, message):
    path = tmp_path / "model"
    SequenceEncoder("ab", 4).save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        SequenceEncoder.load(path)


@pytest.mark.parametrize("zeros", [4, 400, 4000])
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_whose_tail_was_zeroed_is_refused(tmp_path, version, zeros):
    path = tmp_path / "model"
    path.write_bytes((STORED / f"format-{version}.safetensors").read_bytes()[:-zeros] + bytes(zeros))
    with pytest.raises(ValueError, match="damaged"):
        SequenceEncoder.load(path)


def test_a_changed_weight_or_item_is_refused(tmp_path):
    SequenceEncoder(["tea"], 4).save(path := tmp_path / "model")
    whole = path.read_bytes()
    for damaged in whole.replace(b"tea", b"sea"), whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            SequenceEncoder.load(path)


def test_format_2_still_gives_the_same_vectors_and_distances():
    encoder = SequenceEncoder.load(STORED / "format-2.safetensors")
    expected = json.loads((STORED / "format-2.json").read_text())
    X = gpuseq.pack(expected["sequences"], times=expected["times"])
    np.testing.assert_allclose(encoder.encode(X), expected["vectors"], atol=1e-4)
    np.testing.assert_allclose(encoder.cdist(X), expected["distances"], atol=1e-3)
    assert (encoder.measure.time_cost, encoder.measure.hierarchy.ancestors("a")) == (0.1, ("letter",))
