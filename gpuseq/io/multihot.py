"""From arrays of zeros and ones, with a row for each set and a column for each item."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import labelled


def from_multihot(
    arrays: Any,
    lengths: ArrayLike | None = None,
    *,
    items: Iterable[Hashable] | None = None,
    ids: Iterable[Any] | None = None,
    labels: Iterable[Any] | None = None,
) -> Sequences:
    """Build sequences from NumPy, SciPy sparse or torch arrays of zeros and ones.

    Args:
        arrays: One array of shape (sequences, longest length, items); or a list of arrays of shape
            (length, items); or, with `lengths`, one array that has the sets of all sequences end to end.
        lengths: The number of sets in each sequence. What follows them is padding, and is ignored.
            Without `lengths`, every row is a set, and a row of zeros is an empty one.
        items: The item of each column; by default, its position.
        ids: An id for each sequence.
        labels: A class label for each sequence.
    """
    counts = None if lengths is None else _counts(lengths)
    if len(getattr(arrays, "shape", ())) == 2:
        if counts is None or counts.sum() != arrays.shape[0]:
            raise ValueError(
                f"an array of 2 dimensions needs lengths= that add up to its {arrays.shape[0]:,} rows; "
                "put it in a list if it is a single sequence"
            )
        rows, sets = counts, _stacked([arrays], 2)[1]
    elif hasattr(arrays, "shape") and getattr(arrays, "dtype", None) != np.dtype(object):
        sets = _stacked([arrays], 3)[1]
        rows = np.full(arrays.shape[0], arrays.shape[1])
    else:
        rows, sets = _stacked(arrays, 2)
    counts = rows if counts is None else counts
    if len(counts) != len(rows) or (counts > rows).any():
        raise ValueError(
            f"lengths= must have a count for each of the {len(rows):,} sequences, within its rows"
        )
    sets = sets[ragged.positions(ragged.offsets_of(rows)) < np.repeat(counts, rows)]

    vocabulary = range(sets.shape[1]) if items is None else getattr(items, "tolist", lambda: list(items))()
    if len(counts) and not len(vocabulary) == len(set(vocabulary)) == sets.shape[1]:
        raise ValueError(f"items= must have a distinct item for each of the {sets.shape[1]:,} columns")
    X = Sequences.from_codes(counts, np.diff(sets.indptr), sets.indices, vocabulary, ids)
    if (wrong := np.flatnonzero(sets.data != 1)).size:
        where = X.locate(int(np.searchsorted(sets.indptr, wrong[0], side="right")) - 1)
        raise ValueError(f"{where} holds {sets.data[wrong[0]]}, but a multi-hot array holds only 0 and 1")
    return labelled(X, labels, has_ids=ids is not None)


def _counts(lengths: Any) -> NDArray[np.int64]:
    counts = np.asarray(lengths.tolist() if hasattr(lengths, "tolist") else lengths)
    if counts.ndim != 1 or (counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)):
        raise ValueError("lengths= must be a list of whole numbers, none below 0")
    return counts.astype(np.int64)


def _stacked(arrays: Iterable[Any], dimensions: int) -> tuple[NDArray[np.int64], scipy.sparse.csr_array]:
    """The number of sets in each array, and all their sets as the rows of one matrix."""
    counts, parts, widths, start = [], [(np.empty(0, bool), np.empty(0, int), np.empty(0, int))], set(), 0
    for position, array in enumerate(arrays):
        shape, where, values = _entries(array)
        if len(shape) != dimensions and shape != (0,):
            raise ValueError(f"array {position} has shape {shape}, but should have {dimensions} dimensions")
        counts.append(0 if shape == (0,) else int(np.prod(shape[:-1])))
        if shape != (0,):
            widths.add(shape[-1])
            parts.append((values, start + np.ravel_multi_index(tuple(where[:-1]), shape[:-1]), where[-1]))
        start += counts[-1]
    if len(widths) > 1:
        raise ValueError(f"the arrays must have one number of columns, but have {sorted(widths)}")
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    sets = scipy.sparse.csr_array((values, (rows, columns)), shape=(start, max(widths, default=0)))
    sets.eliminate_zeros()
    return np.array(counts, np.int64), sets


def _entries(array: Any) -> tuple[tuple[int, ...], Any, NDArray]:
    """An array's shape, and the indices and values of what is not zero."""
    if scipy.sparse.issparse(array):
        entries = scipy.sparse.coo_array(array)
        return entries.shape, entries.coords, entries.data
    if hasattr(array, "to_sparse_coo"):
        entries = array.detach().to_sparse_coo().coalesce().cpu()
        return tuple(array.shape), entries.indices().numpy(), entries.values().double().numpy()
    dense = np.asarray(array)
    if dense.dtype.kind not in "biuf" or not dense.ndim:
        raise TypeError(f"expected an array of zeros and ones, got a {type(array).__name__} of {dense.dtype}")
    where = np.nonzero(dense)
    return dense.shape, where, dense[where].astype(float)
