"""Two collections of plain sets, as the rows of sparse matrices over the same columns."""

import re
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, issparse

from gpuseq.measure import checked_universe
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import pack
from gpuseq.sequences.spelling import refuse_respelled

SetsLike: TypeAlias = Iterable[Any] | Mapping[Any, Any] | Sequences


class PlainSets(NamedTuple):
    """Every stored entry of `a` and `b` is True. With no second collection, they are one object."""

    a: csr_array
    b: csr_array
    universe: int | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.a.shape[0], self.b.shape[0]

    @property
    def sizes(self) -> tuple[NDArray, NDArray]:
        return np.diff(self.a.indptr), np.diff(self.b.indptr)

    def required_universe(self, kind: str) -> int:
        if self.universe is None:
            raise ValueError(f"{kind} needs universe=, the number of possible items")
        return self.universe


def plain_sets(A: SetsLike, B: SetsLike | None, universe: int | None) -> PlainSets:
    named = {"A": A} if B is None or B is A else {"A": A, "B": B}
    universe = None if universe is None else checked_universe(universe)
    if not any(map(_is_matrix, named.values())):
        sides = _from_items([_packed(sets, name) for name, sets in named.items()])
    elif all(map(_is_matrix, named.values())):
        sides = [_from_matrix(matrix, name) for name, matrix in named.items()]
        widths = sides[0].shape[1], sides[-1].shape[1]
        if widths[0] != widths[1]:
            raise ValueError(
                f"A has {widths[0]:,} columns and B has {widths[1]:,}; they must be the same items"
            )
        universe = universe or max(widths[0], 1)
        sides = _narrowed(sides)
    else:
        raise TypeError("A and B must both be matrices, or both be lists of sets")
    if universe is not None and universe < sides[0].shape[1]:
        union = np.count_nonzero(np.bincount(np.concatenate([side.indices for side in sides])))
        if universe < union:
            raise ValueError(f"universe={universe:,} is smaller than the union of the sets, {union:,} items")
    return PlainSets(sides[0], sides[-1], universe)


def _is_matrix(sets: Any) -> bool:
    return issparse(sets) or len(getattr(sets, "shape", ())) == 2


def _is_sequence(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) > 0 and isinstance(entry[0], set | frozenset | list)


def _packed(sets: Any, name: str) -> Sequences:
    """Each set as a sequence of its own."""
    if isinstance(sets, Sequences):
        return sets.bags()
    if isinstance(sets, str | bytes | AbstractSet) or not isinstance(sets, Iterable):
        raise TypeError(
            f"{name} must be a list of sets, such as [{{1, 2}}, {{3}}]; got a {type(sets).__name__}"
        )
    entries = list(sets.values() if isinstance(sets, Mapping) else sets)
    if any(map(_is_sequence, entries)):
        return pack(entries).bags()
    try:
        return pack([members] for members in entries)
    except (TypeError, ValueError) as error:
        error.args = (re.sub(r"^sequence (\d+), set 0", rf"set \1 of {name}", str(error)),)
        raise


def _from_items(sides: list[Sequences]) -> list[csr_array]:
    first, last = sides[0], sides[-1]
    codes, width = [side.codes for side in sides], len(first.items)
    if last.items is not first.items:
        refuse_respelled(last.items, first.item_codes, "the two sides")
        known = dict(first.item_codes)
        codes[1] = np.array([known.setdefault(item, len(known)) for item in last.items], np.int32)[last.codes]
        width = len(known)
    return [_rows(side.set_offsets, columns, width) for side, columns in zip(sides, codes, strict=True)]


def _from_matrix(matrix: Any, name: str) -> csr_array:
    if hasattr(matrix, "columns"):
        raise TypeError(
            f"{name} is a table: pass its .to_numpy() if each row is a set, or the transpose of that"
        )
    if matrix.ndim != 2:
        raise ValueError(f"{name} has shape {matrix.shape}, but should have a row for each set")
    if not issparse(matrix):
        matrix = np.asarray(matrix)
        # Other numbers are ambiguous: they could be counts, or the items themselves.
        if matrix.dtype != bool and not ((matrix == 0) | (matrix == 1)).all():
            raise ValueError(
                f"{name} is a dense array, so it must hold only 0 and 1: "
                f"pass {name} > 0 if it holds counts, or list({name}) if its rows list items"
            )
        matrix = matrix.astype(bool, copy=False)
    elif matrix.format == "coo":
        # Repeated entries are about to be added up, which would overflow a narrow type.
        matrix = coo_array((matrix.data.astype(float), (matrix.row, matrix.col)), shape=matrix.shape)
    rows = csr_array(matrix)
    if not (least := rows.data.min(initial=1)) >= 0:
        raise ValueError(f"{name} holds {least}; a member must be marked by a positive number")
    if not (least and rows.has_canonical_format):
        rows = rows.astype(bool)
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return _rows(rows.indptr, rows.indices, rows.shape[1])


def _narrowed(sides: list[csr_array]) -> list[csr_array]:
    """Drop the unused columns, if an array over all columns would be far larger than the sets."""
    if sides[0].shape[1] <= 16 * sum(side.nnz for side in sides):
        return sides
    used, codes = np.unique(np.concatenate([side.indices for side in sides]), return_inverse=True)
    parts = np.split(codes, [sides[0].nnz])
    return [_rows(side.indptr, part, len(used)) for side, part in zip(sides, parts, strict=False)]


def _rows(offsets: NDArray, codes: NDArray, width: int) -> csr_array:
    index = np.int32 if max(len(codes), width) < 2**31 else np.int64
    arrays = np.ones(len(codes), bool), codes.astype(index, copy=False), offsets.astype(index, copy=False)
    return csr_array(arrays, shape=(len(offsets) - 1, width))
