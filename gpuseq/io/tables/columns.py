"""Columns held as their distinct values, so that Python touches each value once and not each row."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import ragged
from gpuseq.sequences.packing import PLAIN_ITEMS, is_missing

BLANK = -1
SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#VALEUR!", "#¡VALOR!"),
)
# What programs write for a missing value, in lower case, and the people who are called the same.
_PLACEHOLDERS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "#na", "#n/a n/a", "nan", "-nan", "nat", "none", "null", "\\n"}
    | {"(null)", "(blank)", *map(str.lower, SPREADSHEET_ERRORS)}
)
_NAMES = ("Na", "Nan", "Nat", "nat")


def factorize(values: Iterable[Any]) -> tuple[NDArray[np.int32], list]:
    """Each value's index among the distinct values, and those values."""
    distinct: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(distinct.__getitem__, values), np.int32), list(distinct)


class Column(NamedTuple):
    """Cell `i` holds `values[codes[i]]`, or nothing if its code is `BLANK`.

    In a column of lists, the codes of all lists stand end to end and `sizes` has the size of each.
    A blank cell is then a list of one blank, which tells it from an empty list.
    """

    codes: NDArray[np.int32]
    values: Sequence
    sizes: NDArray | None = None

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Column":
        return cls(*factorize(cells)).with_blanks()

    @classmethod
    def of_lists(cls, cells: Sequence[Any]) -> "Column":
        """As `of`, where a cell may hold several values."""
        several = (list, tuple, set, frozenset, np.ndarray)
        if not any(issubclass(kind, several) for kind in set(map(type, cells))):
            return cls.of(cells)
        lists = [cell if isinstance(cell, several) else (cell,) for cell in cells]
        return cls.of(chain.from_iterable(lists))._replace(sizes=np.array(list(map(len, lists))))

    def with_blanks(self) -> "Column":
        """The column in which None, NaN and the empty string are blank."""
        if PLAIN_ITEMS.issuperset(map(type, self.values)) and "" not in self.values:
            return self
        plain = (v.item() if isinstance(v, np.number | np.str_) else v for v in self.values)
        return self.replaced(None if is_missing(value) or value == "" else value for value in plain)

    def replaced(self, values: Iterable[Any]) -> "Column":
        """The column with a new value for each old one. Those that become equal merge; None is blank."""
        codes, (_, *distinct) = factorize(chain([None], values))
        return Column(self.spread(codes[1:] - 1), distinct, self.sizes)

    def spread(self, codes: NDArray) -> NDArray[np.int32]:
        """From a code for each value to one for each cell."""
        return np.append(codes, BLANK).astype(np.int32)[self.codes]

    def compact(self) -> "Column":
        """The column without the values that no cell holds."""
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes] = True
        used = used[:-1]
        if used.all():
            return self
        values = [self.values[code] for code in np.flatnonzero(used).tolist()]
        return Column(self.spread(np.cumsum(used) - 1), values, self.sizes)

    def cell(self, row: int) -> list:
        """The values in one cell, with None for a blank."""
        codes = self.take(np.array([row])).codes.tolist()
        return [None if code == BLANK else self.values[code] for code in codes]

    def cell_sizes(self) -> NDArray:
        return np.ones(len(self.codes), np.int32) if self.sizes is None else self.sizes

    def blanks(self) -> NDArray[np.bool_]:
        return self._alone(self.codes == BLANK)

    def holding(self, test: Callable[[Any], Any]) -> NDArray[np.bool_]:
        """The cells whose one value passes `test`."""
        passed = np.array([*map(test, self.values), False], bool)
        return self._alone(passed[self.codes] if passed.any() else np.zeros(len(self.codes), bool))

    def _alone(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """From a mask of codes to a mask of the cells that hold one marked code and nothing else."""
        if self.sizes is None:
            return marked
        return (self.sizes == 1) & np.append(marked, False)[ragged.offsets_of(self.sizes)[:-1]]

    def take(self, cells: NDArray) -> "Column":
        if self.sizes is None:
            return Column(self.codes[cells], self.values)
        offsets, codes = ragged.take(ragged.offsets_of(self.sizes), cells, self.codes)
        return Column(codes, self.values, np.diff(offsets))


class Typed(NamedTuple):
    """A column of times that are numbers or dates already. Most are distinct, so they have no codes."""

    values: NDArray
    absent: NDArray[np.bool_]
    zoned: bool = False

    def blanks(self) -> NDArray[np.bool_]:
        return self.absent

    def take(self, cells: NDArray) -> "Typed":
        return Typed(self.values[cells], self.absent[cells], self.zoned)


def is_placeholder(value: Any) -> bool:
    """Whether a value may stand for a missing one. A sign such as `-` may."""
    return isinstance(value, str) and (value.strip().lower() in _PLACEHOLDERS or value in ("-", "?", "."))


def is_no_id(value: Any) -> bool:
    """As `is_placeholder`, but a sign or a name such as Nan can be an id."""
    return isinstance(value, str) and value.strip().lower() in _PLACEHOLDERS and value not in _NAMES


def joined(columns: Sequence[Column]) -> Column:
    """Columns end to end, with equal values matched."""
    if len(columns) == 1:
        return columns[0]
    codes, values = factorize(chain.from_iterable(column.values for column in columns))
    parts = np.split(codes, np.cumsum([len(column.values) for column in columns[:-1]]))
    has_lists = any(column.sizes is not None for column in columns)
    return Column(
        np.concatenate([column.spread(part) for column, part in zip(columns, parts, strict=True)]),
        values,
        np.concatenate([column.cell_sizes() for column in columns]) if has_lists else None,
    )
