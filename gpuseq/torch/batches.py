"""Sequences of sets as sparse batches of tensors."""

from collections.abc import Hashable, Mapping
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.weights import UNSEEN_WEIGHT


class SetBatch(NamedTuple):
    """A batch of sequences of sets, in memory that does not grow with the vocabulary. `Collate` makes it.

    Attributes:
        codes: (members,), the items of all sets end to end, as positions in the vocabulary.
        sizes: (batch, longest), the number of items in each set; 0 in the padding.
        lengths: (batch,), the number of sets in each sequence.
        item_count: The size of the vocabulary.
        vocabulary: A hash of the vocabulary, which tells whether two batches can be compared.
    """

    codes: Tensor
    sizes: Tensor
    lengths: Tensor
    item_count: int
    vocabulary: int

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "SetBatch":
        codes, sizes, lengths = (part.to(device, non_blocking=non_blocking) for part in self[:3])
        return self._replace(codes=codes, sizes=sizes, lengths=lengths)

    @property
    def longest(self) -> int:
        return self.sizes.shape[1]

    def select(self, rows: Tensor) -> "SetBatch":
        """The sequences at these positions, padded only to the longest of them."""
        counts, lengths = self.sizes.sum(1), self.lengths[rows]
        kept = counts[rows]
        shifts = (counts.cumsum(0)[rows] - kept.cumsum(0)).repeat_interleave(kept)
        codes = self.codes[shifts + torch.arange(len(shifts), device=shifts.device)]
        return self._replace(codes=codes, sizes=self.sizes[rows, : _longest(lengths)], lengths=lengths)

    def joined(self) -> "SetBatch":
        """All sets, padding included, as one sequence."""
        return self._replace(sizes=self.sizes.reshape(1, -1))

    def pool(self, table: Tensor) -> Tensor:
        """(batch, longest, width): for each set, the sum of its items' rows in an (items, width) table."""
        return self.sum_rows(table, self.codes)

    def sum_rows(self, table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """As `pool`, given a row of the table, and optionally a weight, for each member."""
        sizes = self.sizes.flatten()
        if not table.numel() or not len(sizes):
            return table.sum(0).expand(*self.sizes.shape, -1)
        sums = torch.nn.functional.embedding_bag(
            rows, table, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights
        )
        return sums.unflatten(0, self.sizes.shape)


class DenseBatch(NamedTuple):
    """Memberships or embeddings, (batch, longest, width) with zeros for padding, used like a `SetBatch`."""

    values: Tensor
    lengths: Tensor

    @property
    def longest(self) -> int:
        return self.values.shape[1]

    @property
    def item_count(self) -> int:
        return self.values.shape[2]

    def select(self, rows: Tensor) -> "DenseBatch":
        lengths = self.lengths[rows]
        return DenseBatch(self.values[rows, : _longest(lengths)], lengths)

    def joined(self) -> "DenseBatch":
        return self._replace(values=self.values.flatten(0, 1)[None])


Batch: TypeAlias = SetBatch | DenseBatch


def _longest(lengths: Tensor) -> int:
    return int(lengths.max()) if len(lengths) else 0


class Collate:
    """Turns sequences into a `SetBatch` over one fixed vocabulary: `DataLoader(X, collate_fn=Collate(X))`.

    Args:
        collections: `Sequences` or nested lists that, together, hold every item that will be met.

    Attributes:
        items: The vocabulary, in the order of codes and of item weights. The first collection's come first.
    """

    def __init__(self, *collections: SequencesLike) -> None:
        packed = list(map(pack, collections))
        for other in packed[1:]:
            refuse_respelled(other.items, packed[0].item_codes, "two of the collections")
        self.items: tuple[Hashable, ...] = tuple(dict.fromkeys(chain.from_iterable(X.items for X in packed)))
        self._codes = {item: code for code, item in enumerate(self.items)}
        self._hash = hash(self.items)

    def weights(self, by_item: Mapping[Hashable, float]) -> Tensor:
        """A mapping such as `gpuseq.idf(X)` in the order of `items`. An item that it lacks weighs 1."""
        refuse_respelled(self.items, by_item, "the vocabulary and the item weights")
        return torch.tensor([float(by_item.get(item, UNSEEN_WEIGHT)) for item in self.items])

    def __call__(self, sequences: SequencesLike) -> SetBatch:
        X = pack(sequences)
        used, members = np.unique(X.codes, return_inverse=True)
        try:
            codes = np.array([self._codes[X.items[code]] for code in used.tolist()], np.int64)
        except KeyError as error:
            refuse_respelled(X.items, self._codes, "these sequences and the vocabulary")
            raise ValueError(
                f"the item {error} is not in the vocabulary: name every collection, as in Collate(X, Y)"
            ) from None
        lengths = X.lengths
        sizes = np.zeros((len(X), lengths.max(initial=0)), np.int64)
        sizes[np.arange(sizes.shape[1]) < lengths[:, None]] = X.set_sizes
        return SetBatch(
            torch.from_numpy(codes[members]),
            torch.from_numpy(sizes),
            torch.from_numpy(lengths),
            len(self.items),
            self._hash,
        )
