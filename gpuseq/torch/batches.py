"""Sequences of sets as sparse batches of tensors."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import default_collate

from gpuseq.measure.hierarchy import Hierarchy, as_hierarchy
from gpuseq.sequences import Sequences, ragged, replaced
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.support.checks import require_known
from gpuseq.torch.pooled import pooled
from gpuseq.torch.vocabulary import Items, Vocabulary, loaded_items, storable, stored_items
from gpuseq.weights import UNSEEN_WEIGHT


@dataclasses.dataclass(frozen=True, eq=False)
class SetBatch:
    """A batch of sequences of sets, in memory that does not grow with the vocabulary. `Collate` makes it.

    `len(batch)` is the number of sequences, and `batch[rows]` takes some of them.

    Attributes:
        codes: (members,), the items of all sets end to end, as positions in `items`. They rise within a set.
        sizes: (batch, longest), the number of items in each set; 0 in the padding.
        lengths: (batch,), the number of sets in each sequence.
        vocabulary: What the codes stand for. Two batches can be compared if theirs are equal.
        times: (batch, longest), the time of each set in float64, and 0 in the padding; or None.
    """

    codes: Tensor
    sizes: Tensor
    lengths: Tensor
    vocabulary: Vocabulary
    times: Tensor | None = None

    ndim: ClassVar[int] = 3
    """That of the (batch, longest, items) tensor that it stands for. Torch's triplet loss asks."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Any) -> "SetBatch":
        chosen = torch.arange(len(self), device=self.device)[rows]
        if chosen.ndim != 1:
            raise TypeError(
                f"index a SetBatch by a slice, positions or a mask, not by {rows!r}. Its tensors are "
                "batch.codes, batch.sizes and batch.lengths"
            )
        return self.select(chosen)

    @property
    def items(self) -> Items:
        return self.vocabulary.items

    @property
    def item_count(self) -> int:
        return len(self.vocabulary.items)

    @property
    def longest(self) -> int:
        return self.sizes.shape[1]

    @property
    def device(self) -> torch.device:
        return self.lengths.device

    @property
    def padding_mask(self) -> Tensor:
        """(batch, longest), true in the padding, as torch's `key_padding_mask` is."""
        return torch.arange(self.longest, device=self.device) >= self.lengths[:, None]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "SetBatch":
        def moved(part: Tensor) -> Tensor:
            lacks_the_type = part.is_floating_point() and torch.device(device).type == "mps"
            return (part.float() if lacks_the_type else part).to(device, non_blocking=non_blocking)

        return self._map(moved)

    def pin_memory(self) -> "SetBatch":
        """`DataLoader(pin_memory=True)` calls this."""
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "SetBatch":
        tensors = {name: change(part) for name, part in vars(self).items() if isinstance(part, Tensor)}
        return dataclasses.replace(self, **tensors)  # type: ignore[arg-type]

    def select(self, rows: Tensor) -> "SetBatch":
        """The sequences at these positions, padded only to the longest of them."""
        counts, lengths = self.sizes.sum(1), self.lengths[rows]
        kept, longest = counts[rows], _longest(lengths)
        shifts = (counts.cumsum(0)[rows] - kept.cumsum(0)).repeat_interleave(kept)
        codes = self.codes[shifts + torch.arange(len(shifts), device=shifts.device)]
        times = None if self.times is None else self.times[rows, :longest]
        return SetBatch(codes, self.sizes[rows, :longest], lengths, self.vocabulary, times)

    def parts(self, groups: list[Tensor]) -> list["SetBatch"]:
        return list(map(self.select, groups))

    def joined(self, kept: Tensor | None = None) -> "SetBatch":
        """All sets as one sequence: with the padding, or only the places `kept`, which leave out no other."""
        times = None if self.times is None else _joined(self.times, kept)
        return SetBatch(self.codes, _joined(self.sizes, kept), self.lengths, self.vocabulary, times)

    def pool(self, table: Tensor, mode: str = "sum") -> Tensor:
        """(batch, longest, width): for each set, the "sum" or "mean" of its items' rows in a table.

        Empty sets and the padding give zeros. The result remembers the lengths and times, so that the soft
        distance leaves its padding out.
        """
        require_known("mode", mode, ("sum", "mean"))
        if table.ndim != 2 or len(table) < self.item_count:
            raise ValueError(
                f"the table needs a row for each of the {self.item_count:,} items; "
                f"got the shape {tuple(table.shape)}"
            )
        vectors = self.sum_rows(table, self.codes)
        if mode == "mean":
            vectors = vectors / self.sizes.clamp(min=1)[:, :, None]
        return pooled(vectors, self.lengths, self.times)

    def sum_rows(self, table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each set, the sum of its members' `rows` of the table, each times its weight if given."""
        sizes = self.sizes.flatten()
        if not table.numel() or not len(sizes):
            return table.sum(0).expand(*self.sizes.shape, -1)
        sums = torch.nn.functional.embedding_bag(
            rows, table, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights
        )
        return sums.unflatten(0, self.sizes.shape)


class DenseBatch(NamedTuple):
    """Memberships or embeddings, (batch, longest, width) with any padding, used like a `SetBatch`."""

    values: Tensor
    lengths: Tensor
    times: Tensor | None = None

    @property
    def longest(self) -> int:
        return self.values.shape[1]

    @property
    def item_count(self) -> int:
        return self.values.shape[2]

    def parts(self, groups: list[Tensor]) -> list["DenseBatch"]:
        """One gather makes them all, since the gradient of each gather is as large as the whole batch."""
        lengths = [self.lengths[rows] for rows in groups]
        places = [
            rows[:, None] * self.longest + torch.arange(_longest(own), device=rows.device)
            for rows, own in zip(groups, lengths, strict=True)
        ]
        gathered = self.values.flatten(0, 1).index_select(0, torch.cat([own.flatten() for own in places]))
        values = gathered.split([own.numel() for own in places])
        return [
            DenseBatch(part.unflatten(0, at.shape), own, None if self.times is None else self.times.take(at))
            for part, own, at in zip(values, lengths, places, strict=True)
        ]

    def joined(self, kept: Tensor | None = None) -> "DenseBatch":
        times = None if self.times is None else _joined(self.times, kept)
        return DenseBatch(_joined(self.values, kept), self.lengths, times)


Batch: TypeAlias = SetBatch | DenseBatch


def _joined(padded: Tensor, kept: Tensor | None) -> Tensor:
    flat = padded.flatten(0, 1)
    return (flat if kept is None else flat.index_select(0, kept))[None]


def _longest(lengths: Tensor) -> int:
    return int(lengths.max()) if len(lengths) else 0


class Collate:
    """Turns sequences into a `SetBatch` over one fixed vocabulary: `DataLoader(X, collate_fn=Collate(X))`.

    Samples such as `(sequence, label)` give `(batch, labels)`; see `pairs`.

    Args:
        collections: `Sequences` or nested lists, whose items make the vocabulary.
        unknown: What becomes of any other item. "error" refuses it. "drop" leaves it out, with any set that
            has no other, as `Sequences.without` does. "other" makes all of them one more item, `OTHER`.
        hierarchy: A `gpuseq.Hierarchy`. Each set gains its items' ancestors, which the vocabulary holds too.
    """

    OTHER = "<other>"

    def __init__(
        self, *collections: SequencesLike, unknown: str = "error", hierarchy: Hierarchy | None = None
    ) -> None:
        require_known("policy for unknown items", unknown, ("error", "drop", "other"))
        self.unknown, self.vocabulary = unknown, Vocabulary((), as_hierarchy(hierarchy))
        packed = [self._packed(part) for whole in collections for part in _sequence_columns(whole)]
        for other in packed[1:]:
            refuse_respelled(other.items, packed[0].item_codes, "two of the collections")
        self._number(chain.from_iterable(X.items for X in packed))

    def _number(self, items: Iterable[Hashable]) -> None:
        spare = [self.OTHER] if self.unknown == "other" else []
        self.vocabulary = Vocabulary(tuple(dict.fromkeys(chain(items, spare))), self.vocabulary.hierarchy)

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_first_release = "items" in state
        vars(self).update(
            {"unknown": "error", "vocabulary": Vocabulary(state["items"])} if is_first_release else state
        )

    @property
    def items(self) -> Items:
        """The vocabulary, in the order of codes and of item weights. The first collection's come first."""
        return self.vocabulary.items

    def state_dict(self) -> dict[str, Tensor]:
        """The numbering of the items. Save it beside whatever has a row for each, such as an embedding."""
        return {"vocabulary": stored_items(self.items)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Number the items as they were numbered. Those that the saved vocabulary lacks become unknown."""
        own, saved = {storable(item): item for item in self.items}, loaded_items(state["vocabulary"])
        refuse_respelled(saved, own, "the saved vocabulary and this one")
        self._number(own.get(item, item) for item in saved)

    def weights(self, by_item: Mapping[Hashable, float]) -> Tensor:
        """A mapping such as `gpuseq.idf(X)` in the order of `items`. An item that it lacks weighs 1."""
        refuse_respelled(self.items, by_item, "the vocabulary and the item weights")
        weights = torch.tensor([float(by_item.get(item, UNSEEN_WEIGHT)) for item in self.items])
        # `SoftEditDistance` reads this, to put a checkpoint's weights in the same order.
        vars(weights)["weighed_items"] = self.items
        return weights

    def __call__(self, samples: Any) -> Any:
        """A `SetBatch` of these sequences or, if they come as `(sequence, label)`, what `pairs` gives."""
        return self.pairs(samples) if _are_records(samples) else self._batch(samples)

    def pairs(self, samples: Iterable[Any]) -> tuple:
        """`(batch, labels)` from samples `(sequence, label)`.

        A sample may have more parts. Those that are lists of sets become batches too, as in
        `(anchor, positive, negative)`, and torch collates the others. Name this as the `collate_fn` where a
        sequence is a string or a list of bare items, so that a sample could be taken for a sequence.
        """
        first, *others = list(zip(*samples, strict=True)) or [(), ()]
        return self._batch(first), *map(self._column, others)

    def _column(self, column: tuple) -> Any:
        if all(map(_is_sequence, column)):
            return self._batch(column)
        is_ragged = isinstance(column[0], set | frozenset) or (
            isinstance(column[0], list) and len(set(map(len, column))) > 1
        )
        return list(column) if is_ragged else default_collate(list(column))

    def _packed(self, sequences: SequencesLike) -> Sequences:
        X, hierarchy = pack(sequences), self.vocabulary.hierarchy
        return X if hierarchy is None else hierarchy.expanded(X)

    def _batch(self, sequences: SequencesLike) -> SetBatch:
        X = self._renumbered(self._packed(sequences))
        lengths = X.lengths
        filled = np.arange(lengths.max(initial=0)) < lengths[:, None]

        def padded(values: NDArray) -> Tensor:
            table = np.zeros(filled.shape, values.dtype)
            table[filled] = values
            return torch.from_numpy(table)

        codes, times = (
            torch.from_numpy(X.codes.astype(np.int64)),
            None if X.times is None else padded(X.times),
        )
        return SetBatch(codes, padded(X.set_sizes), torch.from_numpy(lengths), self.vocabulary, times)

    def _renumbered(self, X: Sequences) -> Sequences:
        """`X` in this vocabulary's codes."""
        known = self.vocabulary.codes
        used, members = np.unique(X.codes, return_inverse=True)
        items = [X.items[code] for code in used.tolist()]
        if unknown := [item for item in items if item not in known]:
            refuse_respelled(items, known, "these sequences and the vocabulary")
            if self.unknown == "error":
                raise ValueError(
                    f"the item {unknown[0]!r} is not in the vocabulary: name every collection, as in "
                    'Collate(X, Y), or pass unknown="drop" or "other". For samples such as '
                    "(sequence, label), use collate.pairs"
                )
            if self.unknown == "drop":
                return self._renumbered(X.without(unknown))
        other = known.get(self.OTHER)
        codes = np.array([known.get(item, other) for item in items], np.int32)[members]
        set_offsets, codes = ragged.sorted_unique_rows(X.set_offsets, codes)
        return replaced(X, set_offsets=set_offsets, codes=codes, items=self.items)


def _is_sequence(part: Any) -> bool:
    """Whether it is plainly a list of sets, and so not itself a set."""
    return isinstance(part, list | tuple) and all(isinstance(s, set | frozenset | list) for s in part)


def _are_records(samples: Any) -> bool:
    """Whether each sample is a tuple that starts with a sequence, such as `(sequence, label)`."""

    def is_record(sample: Any) -> bool:
        return isinstance(sample, tuple | list) and len(sample) > 1 and _is_sequence(sample[0])

    def is_doubtful(sample: Any) -> bool:
        """An empty first part may be the empty first set of a sequence."""
        return not sample[0] and (isinstance(sample, list) or isinstance(sample[1], set | frozenset | list))

    is_listed = isinstance(samples, list | tuple)
    return is_listed and all(map(is_record, samples)) and not all(map(is_doubtful, samples))


def _sequence_columns(collection: Any) -> list:
    """The collection itself or, of samples such as `(sequence, label)`, each part that is a sequence."""
    if isinstance(collection, torch.utils.data.Dataset) and hasattr(collection, "__len__"):
        collection = [collection[row] for row in range(len(collection))]
    if not _are_records(collection):
        return [collection]
    return [column for column in zip(*collection, strict=True) if all(map(_is_sequence, column))]
