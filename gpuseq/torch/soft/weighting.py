"""Item weights that stay with their items, whatever the numbering of a checkpoint or of a batch."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gpuseq.torch.soft.checks import at_least_float32
from gpuseq.torch.vocabulary import Items, Vocabulary, loaded_items, places_of, stored_items
from gpuseq.weights import UNSEEN_WEIGHT


class WeightedModule(nn.Module):
    """A module with a weight for each item, or with none.

    Attributes:
        weighed_items: The item of each weight. It comes with `Collate.weights`, a checkpoint or the first
            `SetBatch`, and is None until then.
    """

    def __init__(self, item_weights: Tensor | ArrayLike | None, learn: bool) -> None:
        super().__init__()
        weights = _checked(item_weights, learn)
        self.log_weights = nn.Parameter(weights.detach().log()) if weights is not None and learn else None
        if isinstance(item_weights, nn.Parameter) and not learn:
            self.weights = item_weights
        else:
            self.register_buffer("weights", None if learn else weights)
        self.weighed_items: Items | None = getattr(item_weights, "weighed_items", None)
        # True while only a checkpoint has named the items, so that the user's own order is still to be seen.
        self._awaits_order = False
        # The vocabulary of the latest batch, and where its items' weights are if its order is another.
        self._vocabulary: Vocabulary | None = None
        self._places: Tensor | None = None

    @property
    def item_weights(self) -> Tensor | None:
        """The weights in use, in the order of `weighed_items`."""
        if self.log_weights is not None:
            return self.log_weights.exp()
        return None if self.weights is None else self.weights.clamp(min=0)

    def _weights_for(self, vocabulary: Vocabulary | None, count: int) -> Tensor | None:
        """A weight for each of a batch's `count` codes or, with no vocabulary, of a tensor's columns."""
        if self.log_weights is None and self.weights is None:
            return None
        if vocabulary is not None and vocabulary != self._vocabulary:
            self._meet(vocabulary)
        weights: Any = self.item_weights
        if vocabulary is not None and self._places is not None:
            return _placed(weights, self._places, UNSEEN_WEIGHT)
        if len(weights) != count:
            raise ValueError(f"there are {len(weights):,} item weights for {count:,} items")
        return weights

    def _meet(self, vocabulary: Vocabulary) -> None:
        _, held, unseen = self._held()
        items, places = vocabulary.items, None
        if self.weighed_items is None:
            if len(items) != len(held):
                return
        elif items != self.weighed_items:
            places = places_of(items, self.weighed_items, "this batch and the module's weights")
            if self._awaits_order and len(items) == len(held):
                with torch.no_grad():
                    held.copy_(_placed(held, places, unseen))
                places = None
        if places is None:
            self.weighed_items = items
        self._vocabulary, self._places, self._awaits_order = vocabulary, places, False

    def _held(self) -> tuple[str, Tensor, float]:
        """The name and the tensor that `state_dict` holds, and its value for an item that weighs 1."""
        if self.log_weights is not None:
            return "log_weights", self.log_weights, 0.0
        return "weights", self.weights, UNSEEN_WEIGHT

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.weighed_items is not None:
            destination[prefix + "vocabulary"] = stored_items(self.weighed_items)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        name, held, unseen = self._held()
        # Torch hands over a copy of the user's dictionary, so this one may change.
        stored, weights = state.pop(prefix + "vocabulary", None), state.get(prefix + name)
        if stored is not None and weights is not None and held is not None:
            saved = loaded_items(stored)
            if len(saved) != len(weights):
                raise ValueError(f"the checkpoint has {len(weights):,} weights for {len(saved):,} items")
            if self.weighed_items is not None and not self._awaits_order:
                places = places_of(self.weighed_items, saved, "the module's vocabulary and the checkpoint's")
                state[prefix + name] = _placed(weights, places, unseen)
            elif len(saved) == len(held):
                self.weighed_items, self._awaits_order = saved, True
            else:
                raise ValueError(
                    f"the checkpoint weighs {len(saved):,} items and the module {len(held):,}. To match them "
                    "by item, make the module with item_weights=collate.weights(...)"
                )
        elif weights is not None and self._awaits_order:
            self.weighed_items, self._awaits_order = None, False
        super()._load_from_state_dict(state, prefix, *rest)


def _placed(weights: Tensor, places: Tensor, unseen: float) -> Tensor:
    """`weights[places]`, where the place -1 gives `unseen`."""
    return torch.cat([weights, weights.new_full((1,), unseen)])[places.to(weights.device)]


def _checked(weights: Tensor | ArrayLike | None, learn: bool) -> Tensor | None:
    if weights is None:
        if learn:
            raise ValueError("learn_weights needs item_weights to start from, such as collate.weights({})")
        return None
    if isinstance(weights, Mapping):
        raise TypeError("item_weights are given by position: convert a mapping with Collate.weights")
    values = at_least_float32(torch.as_tensor(weights), "item_weights", "items")
    if not (values.isfinite() & (values > 0 if learn else values >= 0)).all():
        raise ValueError(f"item_weights must be finite and {'positive' if learn else 'not negative'}")
    return values
