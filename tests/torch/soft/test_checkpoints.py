"""Item weights stay with their items. Never regenerate the files in tests/checkpoints."""

import datetime
import enum
import io
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

from gpuseq.torch import Collate, SoftEditDistance, vocabulary

KEPT = Path(__file__).parents[2] / "checkpoints"
RELEASED = torch.load(KEPT / "0.1.0.pt", weights_only=True)
X, WEIGHTS = RELEASED["sequences"], {"milk": 0.25, "tea": 1, "jam": 2, "rye": 0.5}
collate, backwards = Collate(X), Collate(X[::-1])


def learner(weights):
    return SoftEditDistance(item_weights=weights, learn_weights=True)


def by_item(own, soft):
    return pytest.approx(dict(zip(own.items, soft.item_weights.tolist(), strict=True)))


def test_a_checkpoint_of_the_first_release_loads_by_position():
    soft = learner(collate.weights({}))
    soft.load_state_dict(RELEASED["state"])
    assert_close(soft.cdist(collate(X)), RELEASED["distances"])


def test_a_stored_vocabulary_of_version_1_maps_the_weights():
    soft = learner(backwards.weights({}))
    soft.load_state_dict(torch.load(KEPT / "vocabulary-1.pt", weights_only=True))
    assert by_item(backwards, soft) == WEIGHTS


@pytest.mark.parametrize("start", [lambda: backwards.weights({}), lambda: torch.ones(4)])
@pytest.mark.parametrize("learn", [False, True])
def test_weights_follow_their_items_into_another_numbering(start, learn):
    trained = SoftEditDistance(item_weights=collate.weights(WEIGHTS).tolist(), learn_weights=learn)
    trained.cdist(collate(X))
    state = safetensors.torch.load(safetensors.torch.save(nn.Sequential(trained).state_dict()))
    fresh = SoftEditDistance(item_weights=start(), learn_weights=learn)
    nn.Sequential(fresh).load_state_dict(state)
    assert len(state) == 2
    assert_close(fresh.cdist(backwards(X)), RELEASED["distances"])
    assert by_item(backwards, fresh) == WEIGHTS


def test_an_item_that_the_weights_lack_weighs_1_in_a_checkpoint_and_in_a_batch():
    Y = [[["salt", "jam"], ["milk"]], [["salt"], ["milk", "jam"]]]
    wider, trained = Collate(Y), learner(collate.weights(WEIGHTS))
    fresh = learner(wider.weights({"salt": 9}))
    fresh.load_state_dict(trained.state_dict())
    assert by_item(wider, fresh) == {"salt": 1, "jam": 2, "milk": 0.25}
    assert_close(trained.cdist(wider(Y)), fresh.cdist(wider(Y)))
    assert by_item(collate, trained) == WEIGHTS


def test_items_of_any_type_are_matched():
    items = [datetime.date(2024, 1, 31), ("a", 1), enum.Enum("Color", "RED").RED, 2**70, "7", 7]
    weights = {item: place + 1 for place, item in enumerate(items)}
    forth, back = Collate([[[item] for item in items]]), Collate([[[item] for item in items[::-1]]])
    torch.save(learner(forth.weights(weights)).state_dict(), file := io.BytesIO())
    soft = learner(back.weights({}))
    soft.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert by_item(back, soft) == weights
    back.load_state_dict(forth.state_dict())
    assert back.items == tuple(items)


def test_a_collate_restores_the_numbering_of_an_embedding_table():
    table, restored = torch.randn(4, 3), Collate()
    restored.load_state_dict(collate.state_dict())
    assert torch.equal(restored(X).pool(table), collate(X).pool(table))


def test_what_cannot_be_matched_is_refused_and_changes_nothing(monkeypatch):
    state = learner(collate.weights(WEIGHTS)).state_dict()
    damaged = state | {"vocabulary": state["vocabulary"].roll(1)}
    monkeypatch.setattr(vocabulary, "VERSION", 2)
    newer = learner(collate.weights(WEIGHTS)).state_dict()
    monkeypatch.undo()
    for weights, given, message in [
        (Collate(["abcd"]).weights({}), state, "no item in common"),
        (torch.ones(5), state, r"weighs 4 items and the module 5.*collate\.weights"),
        (torch.ones(4), damaged, "damaged"),
        (torch.ones(4), newer, "upgrade gpuseq"),
    ]:
        soft = learner(weights)
        with pytest.raises(ValueError, match=message):
            soft.load_state_dict(given)
        assert (soft.item_weights == 1).all()
