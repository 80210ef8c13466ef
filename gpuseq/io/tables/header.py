"""Find the columns that the user has named, by their names or by their positions from 0."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from gpuseq.io.options import Options
from gpuseq.support.text import excerpt

# The columns that a written table has after `sequence`, `time` and `item` if it needs them, by their roles.
WRITTEN_EXTRAS = {"label": "label", "position": "set_position", "origin": "time_origin"}
NAME_COLUMNS = (
    "name the columns of ids, times and items with sequence=, time= and item= "
    "(--sequence COLUMN --time COLUMN --item COLUMN), or those of a wide table with steps= (--steps)"
)
_BY_ROW = 'If its rows are in order and it has no times, pass time="row" (--time row)'
_MOST_LISTED = 20


class Layout(NamedTuple):
    """The positions of the named columns. Without `sequence` or `time`, the row's number stands in.

    `extras` has the further columns of times by their roles: "stop", "origin" and a set's "position".
    """

    names: Sequence[Any]
    sequence: int | None
    time: int | None
    items: list[int]
    label: int | None = None
    extras: Mapping[str, int] = {}

    @property
    def positions(self) -> list[int]:
        """The columns to load. With no ids, it takes all to tell an empty sequence from a blank row."""
        others = [at for at, name in enumerate(self.names) if name != ""] if self.sequence is None else []
        named = (self.sequence, self.time, *self.items, self.label, *self.extras.values(), *others)
        return sorted({position for position in named if position is not None})

    @property
    def like_written(self) -> bool:
        """Whether these are the columns that `write` and `to_events` make, each in its own role."""
        return _is_written(self.names) and (self.sequence, self.time, self.items) == (0, 1, [2])


def _is_written(names: Sequence[Any]) -> bool:
    return list(names) == ["sequence", "time", "item", *filter(names.__contains__, WRITTEN_EXTRAS.values())]


def by_position(options: Options) -> bool:
    """Whether every column is given as a number, so that the table may have no header."""
    return bool(options.columns) and all(re.fullmatch(r"[0-9][0-9:,]*", str(c)) for c in options.columns)


def _bare(name: Any) -> str:
    return re.sub(r"[\s_-]", "", str(name)).casefold()


class Header:
    def __init__(self, names: Sequence[Any]) -> None:
        self.names = names
        self._exact: dict[Any, list[int]] = defaultdict(list)
        self._bare: dict[str, list[int]] = defaultdict(list)
        self._untyped: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._exact[name].append(position)
            self._bare[bare := _bare(name)].append(position)
            if ":" in bare:
                self._untyped[bare.rpartition(":")[0]].append(position)

    def matches(self, name: Any) -> list[int]:
        """Letter case, spaces, `_`, `-` and a type after a colon, as in `user_id:token`, need not match."""
        return self._exact.get(name) or self._bare.get(_bare(name)) or self._untyped.get(_bare(name), [])

    def count(self, options: Options) -> int:
        """How many of the user's columns this header has by name."""
        return sum(any(map(self.matches, self._parts(name, options.wide)[0])) for name in options.columns)

    def suits(self, options: Options) -> bool:
        """Whether this header has all of the user's columns, and at least one of them by name."""
        parts = [part for name in options.columns for part in self._parts(name, options.wide)[0]]
        return self._needs_no_names(options) or (self.count(options) > 0 and all(map(self._find, parts)))

    def layout(self, options: Options) -> Layout:
        layout = self._main_layout(options)
        named: dict[str, Any] = {}
        if not self._needs_no_names(options):
            is_column = options.origin_column is not None or options.origin in self._bare
            named = {"stop": options.stop, "origin": options.origin if is_column else None}
        if layout.like_written:
            roles = ["position"] + ["origin"] * (options.origin is None)
            named |= {role: WRITTEN_EXTRAS[role] for role in roles if WRITTEN_EXTRAS[role] in self.names}
        extras = {role: self.position(name) for role, name in named.items() if name is not None}
        return layout._replace(extras=extras)

    def _main_layout(self, options: Options) -> Layout:
        if self._needs_no_names(options):
            return Layout(self.names, 0, 1, [2], 3 if "label" in self.names else None)
        if not options.item_columns or (options.sequence is None and not options.wide):
            raise ValueError(f"this is a table, and {self._listed()}: {NAME_COLUMNS}")
        if options.time is None and not options.wide:
            raise ValueError(f"name the table's times with time= (--time); {self._listed()}. {_BY_ROW}")
        by_row = options.wide or (options.time == "row" and "row" not in self._bare)
        return Layout(
            self.names,
            None if options.sequence is None else self.position(options.sequence),
            None if by_row else self.position(options.time, f". {_BY_ROW}"),
            [position for name in options.item_columns for position in self._positions(name, options.wide)],
            None if options.label is None else self.position(options.label),
        )

    def position(self, name: Any, advice: str = "") -> int:
        if len(found := self._find(name)) > 1:
            raise ValueError(
                f"the table has more than one column {excerpt(name)}: "
                f"give its position in place of its name, such as {found[0]} or {found[1]}"
            )
        if not found:
            raise ValueError(f"the table has no column {excerpt(name)}; {self._listed(name)}{advice}")
        return found[0]

    def _needs_no_names(self, options: Options) -> bool:
        """A table that gpuseq wrote needs none. Any that it lacks are meant for a file read along with it."""
        return _is_written(self.names) and not self.count(options) and not by_position(options)

    def _find(self, name: Any) -> list[int]:
        is_position = re.fullmatch(r"[0-9]{1,9}", str(name)) and int(name) < len(self.names)
        return self.matches(name) or ([int(name)] if is_position else [])

    def _parts(self, name: Any, wide: bool) -> tuple[list, bool]:
        """The names in `FIRST:LAST` or `A,B,C`, and whether they are the ends of a range."""
        if not wide or not isinstance(name, str) or self.matches(name):
            return [name], False
        # A name may hold a colon itself, so each colon is tried.
        ranges = [[name[:at], name[at + 1 :]] for at, letter in enumerate(name) if letter == ":"]
        if ranges:
            return max(ranges, key=lambda ends: sum(bool(self._find(end)) for end in ends)), True
        return name.split(","), False

    def _positions(self, name: Any, wide: bool) -> Sequence[int]:
        parts, is_range = self._parts(name, wide)
        positions = list(map(self.position, parts))
        if not is_range:
            return positions
        first, last = positions
        return range(first, last + 1) if first <= last else range(first, last - 1, -1)

    def _listed(self, wanted: Any = None) -> str:
        names = [name for name in self.names if name != ""]
        if not names:
            return f"it has {len(self.names):,} columns, which count from 0"
        if len(names) <= _MOST_LISTED:
            return f"its columns are {', '.join(map(excerpt, names))}"
        if wanted is None:
            first = ", ".join(map(excerpt, names[: _MOST_LISTED - 1]))
            return f"its {len(names):,} columns are {first}, ... {excerpt(names[-1])}"
        nearest = get_close_matches(str(wanted), list(map(str, names)), 5, cutoff=0.4)
        return (
            f"the nearest of its {len(names):,} columns are {', '.join(map(excerpt, nearest or names[:5]))}"
        )
