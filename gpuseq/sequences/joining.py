"""Several collections as one, in one vocabulary."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.ids import joined, joined_ids
from gpuseq.sequences.packing import SequencesLike, pack, pack_argument
from gpuseq.sequences.spelling import refuse_respelled


def concat(collections: Iterable[SequencesLike]) -> Sequences:
    """The sequences of several collections, one after another.

    Explicit ids stay, and a repeated one is an error. Default ids become positions in the result; beside
    explicit ones they become numbers that are not taken, and count as explicit from then on. Where only some
    collections have labels, the others' are None; likewise, missing times are NaN. The items of the first
    keep their codes.

    >>> both = concat([pack(["ab"]), pack(["bc", "c"])])
    >>> both.ids.tolist(), both.items
    ([0, 1, 2], ('a', 'b', 'c'))
    """
    if isinstance(collections, Sequences | Mapping | str) or not isinstance(collections, Iterable):
        raise TypeError(f"concat takes a list of collections, [X, Y]; got a {type(collections).__name__}")
    parts = [pack_argument(X, f"collection {number}") for number, X in enumerate(collections)] or [pack([])]
    # A collection with no sequences has no say in whether the result has explicit ids, or labels.
    all_empty = not any(map(len, parts))
    explicit = [part.explicit_ids and (len(part) > 0 or all_empty) for part in parts]
    for part in parts[1:]:
        if part.items is not parts[0].items:
            refuse_respelled(part.items, parts[0].item_codes, "two of the collections")
    return end_to_end(parts, joined_ids([part.ids for part in parts], explicit), any(explicit))


def end_to_end(parts: list[Sequences], ids: NDArray, explicit_ids: bool) -> Sequences:
    """The sequences of `parts` under these ids, with nothing checked."""
    filled, labels = [part for part in parts if len(part)] or parts, None
    if any(part.labels is not None for part in filled):
        labels = joined([np.full(len(part), None) if part.labels is None else part.labels for part in filled])
    new_items: dict[Hashable, int] = {}
    codes = np.concatenate([_recoded(part, parts[0], new_items) for part in parts])
    return Sequences(
        ragged.joined([part.sequence_offsets for part in parts]),
        ragged.joined([part.set_offsets for part in parts]),
        codes,
        (*parts[0].items, *new_items) if new_items else parts[0].items,
        ids,
        labels,
        explicit_ids,
        *_joined_times(filled),
    )


def _joined_times(parts: list[Sequences]) -> tuple[NDArray | None, NDArray | None, bool]:
    if all(part.times is None for part in parts):
        return None, None, False
    times = [np.full(len(X.set_offsets) - 1, np.nan) if X.times is None else X.times for X in parts]
    origins = [np.full(len(X), np.nan) if X.origins is None else X.origins for X in parts]
    return np.concatenate(times), np.concatenate(origins), all(X.dated or X.times is None for X in parts)


def _recoded(part: Sequences, first: Sequences, new_items: dict[Hashable, int]) -> NDArray[np.int32]:
    """The codes of `part` in the vocabulary of `first`. The items which that lacks go into `new_items`."""
    if part.items is first.items:
        return part.codes
    known, used = first.item_codes, np.zeros(len(part.items), bool)
    used[part.codes] = True
    table = np.zeros(len(part.items), np.int32)
    table[used] = [
        known[item] if item in known else new_items.setdefault(item, len(known) + len(new_items))
        for item in map(part.items.__getitem__, np.flatnonzero(used).tolist())
    ]
    codes = table[part.codes]
    return (
        codes if (np.diff(table[used]) > 0).all() else ragged.sorted_unique_rows(part.set_offsets, codes)[1]
    )
