"""Event tables, wherever they come from: rows of id, time and item become `Sequences`."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.formats.text import excerpt
from gpuseq.io.options import Options
from gpuseq.io.tables.columns import BLANK, Column, joined
from gpuseq.io.tables.grouping import grouped, sorted_ids
from gpuseq.io.tables.times import Typed, as_texts, time_keys
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import pack
from gpuseq.support.limits import MAX_LENGTH, MAX_SET_SIZE


@dataclass
class Events:
    """The named columns of one table. `locate` turns the position of a row into words such as "line 7"."""

    ids: Column
    times: Column | Typed
    items: list[Column]
    labels: Column | None
    locate: Callable[[int], str]
    notes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.times, Column):
            self.times = as_texts(self.times)

    @classmethod
    def of(cls, cells: Mapping[Any, list], options: Options, locate: Callable[[int], str]) -> "Events":
        """From a list of Python values for each named column."""

        def column(name: Any, make: Callable[[list], Column] = Column.of) -> Column:
            try:
                return make(cells[name])
            except TypeError as error:
                raise TypeError(f"the column {name!r} holds a value that cannot be used ({error})") from None

        items = [column(name, Column.of_lists) for name in options.items]
        labels = None if options.label is None else column(options.label)
        return cls(column(options.sequence), column(options.time), items, labels, locate)


def assemble(tables: list[Events], options: Options, notes: dict[str, str]) -> Sequences:
    """Join tables into sequences, and add to `notes` how. `tables` is emptied, to free the memory early."""
    notes["rows"] = f"{sum(len(table.ids.codes) for table in tables):,}"
    if gaps := [gap for table in tables if (gap := _flatten(table))]:
        count = sum(count for count, _ in gaps)
        if options.missing == "error":
            raise ValueError(
                f"{count:,} {'row has' if count == 1 else 'rows have'} no id, time or item; the first is "
                f'{gaps[0][1]}. Pass missing="skip" (--missing skip) to leave such rows out'
            )
        notes["rows"] += f", of which {count:,} were skipped for lack of an id, time or item"
    tables[:] = [table for table in tables if len(table.ids.codes)]
    if not tables:
        return pack([], labels=None if options.label is None else [])

    locate = _locator([table.locate for table in tables], [len(table.ids.codes) for table in tables])
    keys, notes["times"] = time_keys([table.times for table in tables], options, locate)
    notes["grouping"] = f"a set for each {options.period or 'time'}"
    ids = sorted_ids(_across_files([table.ids for table in tables], "ids"))
    items = _across_files([table.items[0] for table in tables], "items")
    labelled = [table.labels for table in tables if table.labels is not None]
    labels = _labels(ids, _across_files(labelled, "labels"), locate) if labelled else None
    tables.clear()

    blocks, names, vocabulary = list(grouped(ids.codes, keys, items.codes)), ids.values, tuple(items.values)
    del ids, keys, items
    lengths, sizes, codes = map(np.concatenate, zip(*blocks, strict=True))
    del blocks
    if lengths.max() > MAX_LENGTH or sizes.max() > MAX_SET_SIZE:
        raise ValueError(
            f"sequence {excerpt(names[int(lengths.argmax())])} has {lengths.max():,} sets, and the largest "
            f"set {sizes.max():,} items; the limits are {MAX_LENGTH:,} and {MAX_SET_SIZE:,}"
        )
    # The sets are sorted already, and `from_codes` would take as much memory again to make sure.
    X = Sequences(ragged.offsets_of(lengths), ragged.offsets_of(sizes), codes, vocabulary, np.empty(0), None)
    return pack(X, names, labels)


def _flatten(table: Events) -> tuple[int, str] | None:
    """Leave the table with one item column, of single items, and without its incomplete rows.

    Returns the count of those rows and a view of the first, if there are any.
    """
    rows, items, no_item, holed = _item_entries(table.items)
    lacks = {"id": table.ids.blanks(), "time": table.times.blanks(), "item": no_item}
    dropped = lacks["id"] | lacks["time"] | no_item
    lacks["item"] = no_item | holed
    gap = None
    if count := np.count_nonzero(incomplete := dropped | holed):
        row = int(incomplete.argmax())
        lacking = " and no ".join(name for name, blanks in lacks.items() if blanks[row])
        cells = {"id": (table.ids, row), "time": (table.times, row)}
        cells["item"] = items, row if rows is None else int(np.argmax(rows == row))
        shown = [f"{name} {_cell(*cell)}" for name, cell in cells.items() if not lacks[name][row]]
        gap = int(count), f"{table.locate(row)} ({', '.join([f'no {lacking}', *shown])})"
        kept = np.flatnonzero(~dropped if rows is None else ~dropped[rows])
        rows, items = kept if rows is None else rows[kept], items.take(kept)
    table.items = [items]
    if rows is not None:
        locate, origins = table.locate, rows
        table.ids, table.times = table.ids.take(rows), table.times.take(rows)
        table.labels = None if table.labels is None else table.labels.take(rows)
        table.locate = lambda row: locate(origins[row])
    return gap


def _cell(column: Column | Typed, row: int) -> str:
    if isinstance(column, Typed):
        return str(column.values[row])
    return "[]" if column.codes[row] == BLANK else excerpt(column.values[column.codes[row]])


def _item_entries(columns: Sequence[Column]) -> tuple[NDArray | None, Column, NDArray, NDArray]:
    """The items of all columns end to end; an empty list gives one blank, which stands for an empty set.

    Returns the row of each item (None if each row has one), the items, and masks of the rows that
    have nothing in any column and of those that have a blank inside a list.
    """
    count = len(columns[0].codes if columns[0].sizes is None else columns[0].sizes)
    no_item, holed = np.ones(count, bool), np.zeros(count, bool)
    if len(columns) == 1 and columns[0].sizes is None:
        return None, columns[0], columns[0].blanks(), holed
    rows, parts = [], []
    for column in columns:
        sizes = np.ones(count, int) if column.sizes is None else column.sizes
        owners, blanks = ragged.owners(ragged.offsets_of(sizes)), column.blanks()
        empty = np.flatnonzero(sizes == 0)
        holed[owners[blanks & (sizes[owners] > 1)]] = True
        rows += [owners[~blanks], empty]
        parts += [column.take(~blanks), Column(np.full(len(empty), BLANK, np.int32), [])]
    no_item[entry_rows := np.concatenate(rows)] = False
    return entry_rows, joined(parts), no_item, holed


def _locator(locators: list[Callable[[int], str]], counts: list[int]) -> Callable[[int], str]:
    starts = ragged.offsets_of(counts).tolist()

    def locate(row: int) -> str:
        table = bisect_right(starts, row) - 1
        return locators[table](row - starts[table])

    return locate


def _across_files(columns: list[Column], what: str) -> Column:
    if len(columns) > 1:
        refuse_other_types([column.values for column in columns], what)
    return joined(columns).compact()


def refuse_other_types(files: Sequence[Sequence], what: str) -> None:
    """Refuse files whose values are of different types, and so cannot be equal."""
    kinds = [{isinstance(value, str) for value in values} for values in files]
    if {True} in kinds and {False} in kinds:
        raise ValueError(f"the {what} are text in some files and not in others, so they would never match")
    # pandas writes whole numbers with a point in just those files in which the column has a gap.
    pointed = [values for values in files if all(str(value).endswith(".0") for value in values)]
    wholes = {value[:-2] for values in pointed for value in values if isinstance(value, str)}
    if wholes and (twins := wholes.intersection(chain.from_iterable(files))):
        raise ValueError(
            f"the {what} are written like '{min(twins)}.0' in some files and like {min(twins)!r} in others, "
            "so they would never match: save them all in one way"
        )


def _labels(ids: Column, labels: Column, locate: Callable[[int], str]) -> list:
    """The one label of each sequence. Its other rows may be blank."""
    rows = np.flatnonzero(~labels.blanks())
    owners, codes = ids.codes[rows], labels.codes[rows]
    chosen = np.full(len(ids.values), BLANK)
    chosen[owners[::-1]] = codes[::-1]
    if (clashes := np.flatnonzero(chosen[owners] != codes)).size:
        row = int(rows[clashes[0]])
        raise ValueError(
            f"{locate(row)}: sequence {_cell(ids, row)} has the label {_cell(labels, row)}, "
            f"and elsewhere the label {excerpt(labels.values[chosen[ids.codes[row]]])}"
        )
    return [None if code == BLANK else labels.values[code] for code in chosen.tolist()]
