"""One table's named columns, and the steps that leave it with one item in each row."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables import lists
from gpuseq.io.tables.columns import BLANK, Column, Typed, is_no_id, is_placeholder, joined
from gpuseq.io.tables.header import Layout
from gpuseq.io.tables.times import as_texts
from gpuseq.sequences import ragged
from gpuseq.support.text import excerpt

SKIP = 'missing="skip" (--missing skip)'
KEEP = 'missing="keep" (--missing keep)'
_TOTAL = re.compile(
    r"\W*(?:(?:grand|sub|overall)\W?)?(?:totals?|sum|average|mean|count|totale|totaal|summe|gesamt\w*|合计|итого)"
    r"(?: g[eé]n[eé]ral| result| rows)?\W*(?:\(.*\))?",
    re.IGNORECASE,
)


@dataclass
class Events:
    """The named columns of one table.

    Attributes:
        ids, times: None until `numbered` puts the rows' numbers in their place.
        locate: Turns the position of a row into words such as "line 7".
        declared_order: The times in order, if their source gives one, as an ordered Categorical does.
        extras: The columns of `Layout.extras`. Intervals also get the number of each "row" in the input.
        written: Whether gpuseq wrote the table, so that each cell means just what it says.
        notes: How the table was understood, as a text for each topic.
    """

    ids: Any
    times: Any
    items: list[Column]
    labels: Column | None
    locate: Callable[[int], str]
    layout: Layout | None = None
    declared_order: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)
    written: bool = False
    notes: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        codes, _, sizes = self.items[0]
        return len(codes if sizes is None else sizes)

    def column(self, role: str) -> Any:
        """A column by its role. One that only other files have is blank, but an event stops as it starts."""
        columns = {"time": self.times, "stop": self.times, "label": self.labels} | self.extras
        blank = Typed(np.broadcast_to(0, len(self)), np.broadcast_to(True, len(self)))
        return blank if columns.get(role) is None else columns[role]

    def take(self, rows: NDArray) -> "Events":
        def taken(column: Any) -> Any:
            return None if column is None else column.take(rows)

        # The old columns must not live on in the new table's `locate`.
        locate = self.locate
        return replace(
            self,
            ids=taken(self.ids),
            times=taken(self.times),
            items=list(map(taken, self.items)),
            labels=taken(self.labels),
            extras={role: taken(column) for role, column in self.extras.items()},
            locate=lambda row: locate(int(rows[row])),
        )

    def numbered(self, first_row: int) -> "Events":
        """The table with ids and times. `first_row` counts the rows of the files before it."""
        ids, rows = self.ids, range(first_row, first_row + len(self))
        if ids is None:
            ids = Column(np.arange(len(self), dtype=np.int32), rows)
        columns = {"time": self.times} | self.extras | ({"row": None} if "stop" in self.extras else {})
        for role, column in columns.items():
            if column is None:
                columns[role] = Typed(np.arange(rows.start, rows.stop), np.zeros(len(self), bool))
            elif isinstance(column, Column):
                columns[role] = as_texts(column)
        return replace(self, ids=ids, times=columns.pop("time"), extras=columns)


class Gap(NamedTuple):
    """How many rows of a table are incomplete, and a view of the first with what to do about it."""

    rows: int
    describe: Callable[[], str]


def flattened(table: Events, options: Options) -> tuple[Events, Gap | None]:
    """The table with one column of single items, and without its incomplete rows.

    In the result, a row with no item is an empty set, and a row with no time an empty sequence.
    """
    table.written = options.missing != "skip" and _is_as_written(table)
    if not table.written and options.missing != "keep":
        table = _without_totals(table, options)
    if options.wide:
        table = _unpivoted(table, options)
    if not table.written or options.item_separator:
        table.items = [lists.split(column, options.item_separator) for column in table.items]
    if any(column.sizes is not None for column in table.items):
        table.notes["item cells"] = "lists of items"

    # For each of id, time and item, the rows that lack it. A table that gpuseq wrote means its gaps.
    lacks = {"id": table.ids.blanks(), "time": table.times.blanks()}
    lacks["item"] = reduce(np.logical_and, map(Column.blanks, table.items))
    if table.written:
        lacks = {"id": lacks["id"]}
    elif options.wide:
        lacks["item"] &= ~lacks.pop("time") & (options.missing != "keep")
    if not table.written and options.missing != "keep":
        lacks["id"] |= table.ids.holding(is_no_id)
    dropped = reduce(np.logical_or, lacks.values())
    for column in table.items:
        if column.sizes is not None:
            # A list with a blank in it is incomplete too, but skipping leaves out only the blank.
            holes = ragged.row_sums(ragged.offsets_of(column.sizes), (column.codes == BLANK).astype(np.int64))
            lacks["item"] = lacks.get("item", False) | ((holes > 0) & (column.sizes > 1))
    gap = _gap(table, lacks, options)
    return _exploded(table.take(np.flatnonzero(~dropped)) if dropped.any() else table), gap


def _is_as_written(table: Events) -> bool:
    """Whether the rows are as `write` leaves them: each sequence's sets in turn, numbered from 0.

    A table with times has a column for those numbers wherever it would not read back like any other table.
    """
    if not (table.layout and table.layout.like_written and len(table)) or table.items[0].sizes is not None:
        return False
    times, untimed, no_item = table.times, table.times.blanks(), table.items[0].blanks()
    if "position" in table.extras:
        return bool(no_item[untimed].all())
    if isinstance(times, Column):
        if not all(re.fullmatch(r"[0-9]{1,9}(?:\.0)?", text) for text in times.values):
            return False
        times = Typed(times.spread(np.array(times.values, float)), untimed)
    if times.values.dtype.kind not in "iuf":
        return False
    positions = np.where(untimed, 0, times.values)
    goes_on = table.ids.codes[1:] == table.ids.codes[:-1]
    same_set = (np.diff(positions) == 0) & ~no_item[1:] & ~no_item[:-1]
    next_set = (np.diff(positions) == 1) & ~untimed[:-1]
    follows = np.where(goes_on, same_set | next_set, positions[1:] == 0)
    once_each = np.count_nonzero(~goes_on) + 1 == len(table.ids.compact().values)
    return bool(positions[0] == 0 and follows.all() and once_each and no_item[untimed].all())


def _without_totals(table: Events, options: Options) -> Events:
    """A row of totals stands last, and its id or first cell is a word such as "Total" that no other row has.

    A single word may also be a name, so then the row's other cells must be figures. A customer named
    Total who bought diesel is no row of totals.
    """
    layout, headings = table.layout, [table.ids]
    if layout and not options.wide:
        headings += {layout.time: [table.times], layout.items[0]: table.items[:1]}.get(0, [])

    def total_in(row: int) -> str | None:
        for column in headings:
            word = str(column.cell(row)[0]) if isinstance(column, Column) and column.sizes is None else ""
            if _TOTAL.fullmatch(word) and np.count_nonzero(column.codes == column.codes[row]) == 1:
                cells = (str(value) for other in (table.ids, *table.items) for value in other.cell(row))
                return None if word.isalpha() and any(map(_is_name, cells)) else word
        return None

    # Rows with no id, such as a footnote, may follow the totals.
    named, totals = np.flatnonzero(table.ids.codes[-10:] != BLANK) + max(0, len(table) - 10), []
    for row in named[:0:-1].tolist():
        if not total_in(row):
            break
        totals.append(row)
    if totals and options.missing == "error":
        raise ValueError(
            f"{table.locate(totals[-1])}: {excerpt(total_in(totals[-1]))} looks like a row of totals. "
            f"Pass {SKIP} to leave it out, or {KEEP} to read it like the other rows"
        )
    table.notes |= {"totals": f"{len(totals)} skipped"} if totals else {}
    return table.take(np.delete(np.arange(len(table)), totals)) if totals else table


def _is_name(cell: str) -> bool:
    return cell[:1].isalpha() and not (
        _TOTAL.fullmatch(cell) or is_placeholder(cell) or cell.lower() == "all"
    )


def _unpivoted(table: Events, options: Options) -> Events:
    """A wide table with a row for each of its cells, up to the last one that is filled."""
    assert table.layout
    names, count = [table.layout.names[position] or position for position in table.layout.items], len(table)
    cells = joined(table.items)
    filled = ~cells.blanks().reshape(len(names), count)
    # R pads the shorter sequences with NA, and SAS with a point. These could be states; "None" often is one.
    padding = cells.holding(lambda value: is_placeholder(value) and value.lower() != "none")
    if options.missing == "skip":
        filled &= ~padding.reshape(filled.shape)
    lengths = np.where(filled.any(0), len(names) - filled[::-1].argmax(0), 0)
    offsets = ragged.offsets_of(np.maximum(lengths, 1))
    rows, steps = ragged.owners(offsets), ragged.positions(offsets)
    long = replace(table, items=[]).take(rows)
    locate, chosen = long.locate, steps * count + rows
    long.items, long.times = [cells.take(chosen)], Typed(steps, lengths[rows] == 0)
    long.locate = lambda row: f"{locate(row)}, column {excerpt(names[steps[row]])}"
    if options.missing == "error" and (padded := padding[chosen[offsets[1:] - 1]]).any():
        row = offsets[1 + padded.argmax()] - 1
        raise ValueError(
            f"{long.locate(row)}: the sequence ends with {cell_text(long.items[0], row)}, which may be "
            f"padding. Pass {SKIP} to end it before such cells, or {KEEP} to read them as items"
        )
    return long


def _gap(table: Events, lacks: dict[str, NDArray], options: Options) -> Gap | None:
    incomplete = reduce(np.logical_or, lacks.values())
    if not incomplete.any():
        return None
    row = int(incomplete.argmax())
    lacking = [name for name, blanks in lacks.items() if blanks[row]]
    first = table.take(np.array([row]))
    columns = {"id": first.ids, "time": first.times, "item": first.items[0]}
    view = [f"no {' and no '.join(lacking)}"]
    view += [f"{name} {cell_text(c, 0)}" for name, c in columns.items() if not c.blanks()[0]]
    advice = f"Pass {SKIP} to leave such rows out"
    if "id" in lacking and not first.ids.blanks()[0]:
        advice += f", or {KEEP} to take {cell_text(first.ids, 0)} as an id"
    elif options.wide and lacking == ["item"]:
        advice = f"Pass {SKIP} to leave out such steps, or {KEEP} to make them empty sets"
    return Gap(int(incomplete.sum()), lambda: f"{first.locate(0)} ({', '.join(view)}). {advice}")


def _exploded(table: Events) -> Events:
    """A row for each item of each column. A row with no item at all stays, as one blank."""
    if len(table.items) == 1 and table.items[0].sizes is None:
        return table
    cells = joined(table.items)
    rows = np.repeat(np.tile(np.arange(len(table)), len(table.items)), cells.cell_sizes())
    rows, codes = rows[cells.codes != BLANK], cells.codes[cells.codes != BLANK]
    empty = np.flatnonzero(np.bincount(rows, minlength=len(table)) == 0)
    long = replace(table, items=[]).take(np.append(rows, empty))
    long.items = [Column(np.append(codes, np.full(len(empty), BLANK, np.int32)), cells.values)]
    return long


def _found(tables: list[Events], row: int) -> tuple[Events, int]:
    starts = ragged.offsets_of(list(map(len, tables))).tolist()
    at = bisect_right(starts, row) - 1
    return tables[at], row - starts[at]


def locate_in(tables: list[Events], row: int) -> str:
    """`locate`, for the rows of all tables end to end."""
    table, row = _found(tables, row)
    return table.locate(row)


def cell_in(tables: list[Events], role: str, row: int) -> str:
    table, row = _found(tables, row)
    return cell_text(table.column(role), row)


def one_for_each(tables: list[Events], ids: Column, role: str, rows: NDArray, values: NDArray) -> NDArray:
    """For each sequence, which of the `values` in these `rows` is its label or origin; `BLANK` if none is."""
    owners, chosen = ids.codes[rows], np.full(len(ids.values), BLANK)
    chosen[owners[::-1]] = np.arange(len(rows))[::-1]
    if (clashes := np.flatnonzero(values[chosen][owners] != values) if len(rows) else rows).size:
        row, other = rows[[clashes[0], chosen[owners[clashes[0]]]]].tolist()
        raise ValueError(
            f"{locate_in(tables, row)}: sequence {cell_text(ids, row)} has the {role} "
            f"{cell_in(tables, role, row)}, and elsewhere the {role} {cell_in(tables, role, other)}"
        )
    return chosen


def cell_text(column: Column | Typed, row: int) -> str:
    if isinstance(column, Typed):
        time = column.values[row]
        return str(np.datetime_as_string(time, "auto") if time.dtype.kind == "M" else time)
    return excerpt(column.cell(row)[0] if column.sizes is None else column.cell(row))
