"""Which item each code stands for, and how a checkpoint keeps that.

A stored vocabulary is a tensor of bytes, so that `torch.load(weights_only=True)` and safetensors take it:
a SHA-256 checksum, and then the JSON `{"version": 1, "items": [...]}`.
"""

import hashlib
import json
import pickle
import uuid
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gpuseq.io.values import check_version, tagged, untagged
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.sequences.spelling import refuse_respelled

Items: TypeAlias = tuple[Hashable, ...]

VERSION = 1
_CHECKSUM_BYTES = 32
_PLAIN_ITEMS = frozenset({int, str})


class Vocabulary:
    """The items of a `Collate`, which all its batches share: a frozen value.

    Attributes:
        items: Code `c` stands for `items[c]`.
        hierarchy: The hierarchy whose ancestors the sets have gained, or None.
    """

    def __init__(self, items: Items, hierarchy: Hierarchy | None = None, token: int | None = None) -> None:
        self.items, self.hierarchy = items, hierarchy
        # Copies share it, so that batches from a `DataLoader`'s workers are compared at once.
        self._token = token or uuid.uuid4().int

    @cached_property
    def codes(self) -> dict[Hashable, int]:
        return {item: code for code, item in enumerate(self.items)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return self._token == other._token or (self.items, self.hierarchy) == (other.items, other.hierarchy)

    def __hash__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self.items):,} items>"

    def __deepcopy__(self, memo: dict) -> "Vocabulary":
        return self

    # A worker sends the vocabulary with every batch, so it is pickled and unpickled only once.
    def __reduce__(self) -> tuple:
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.items, self.hierarchy, self._token))


@lru_cache(maxsize=2)
def _unpickled(pickled: bytes) -> Vocabulary:
    return Vocabulary(*pickle.loads(pickled))


def storable(item: Hashable) -> Hashable:
    """The item or, if JSON cannot hold it, a stand-in that knows it by its `repr`."""
    try:
        return item if type(item) in _PLAIN_ITEMS else untagged(tagged(item))
    except TypeError:
        return "repr", repr(item)


def stored_items(items: Items) -> Tensor:
    content = f'{{"version": {VERSION}, "items": {_as_json(items)}}}'.encode()
    return torch.frombuffer(bytearray(hashlib.sha256(content).digest() + content), dtype=torch.uint8)


@lru_cache(maxsize=2)
def _as_json(items: Items) -> str:
    """Some training loops ask for the `state_dict` at every step."""
    return json.dumps([tagged(storable(item)) for item in items])


def loaded_items(stored: Any) -> Items:
    # Averaging checkpoints turns the bytes into floats, but keeps their values.
    raw = torch.as_tensor(stored).cpu().float().round().byte().numpy().tobytes()
    checksum, content = raw[:_CHECKSUM_BYTES], raw[_CHECKSUM_BYTES:]
    try:
        if hashlib.sha256(content).digest() != checksum:
            raise ValueError("it is damaged, as its checksum shows")
        fields = json.loads(content)
        check_version(fields["version"], VERSION)
        return tuple(map(untagged, fields["items"]))
    except ValueError as error:
        raise ValueError(f"cannot load the checkpoint's vocabulary: {error}") from None


def places_of(wanted: Iterable[Hashable], known: Items, sides: str) -> Tensor:
    """The position in `known` of each wanted item, or -1. `sides` names the two for an error."""
    codes = {storable(item): code for code, item in enumerate(known)}
    keys = list(map(storable, wanted))
    refuse_respelled(keys, codes, sides)
    if keys and not any(map(codes.__contains__, keys)):
        raise ValueError(f"{sides} have no item in common")
    return torch.tensor([codes.get(key, -1) for key in keys], dtype=torch.int64)
