"""How to read: the keywords of `read` and `from_events`, checked once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from gpuseq.io.formats.text import excerpt

FORMATS = ("benson", "spmf", "baskets", "json", "jsonl", "csv", "tsv", "xlsx", "parquet")
WRITTEN_COLUMNS = ["sequence", "time", "item", "label"]
NAME_COLUMNS = (
    "name the columns of ids, times and items with sequence=, time= and item= "
    "(--sequence COLUMN --time COLUMN --item COLUMN)"
)


@dataclass(frozen=True)
class Options:
    format: str | None = None
    sequence: str | None = None
    time: str | None = None
    item: str | Sequence[str] | None = None
    label: str | None = None
    period: str | None = None
    date_format: str | None = None
    missing: str = "error"
    encoding: str = "utf-8"
    sheet: str | None = None
    item_names: bool | str | PathLike[str] = True

    def __post_init__(self) -> None:
        for name, choices in [
            ("format", (None, *FORMATS)),
            ("period", (None, "day", "week", "month")),
            ("missing", ("error", "skip")),
        ]:
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name}= must be one of {', '.join(filter(None, choices))}, not {value!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known text encoding") from None

    @property
    def items(self) -> list:
        return list(self.item) if isinstance(self.item, list | tuple) else [self.item]

    @property
    def columns(self) -> list:
        """The columns that the user has named."""
        return [name for name in (self.sequence, self.time, *self.items, self.label) if name is not None]

    def for_header(self, header: Sequence[Any]) -> "Options":
        """A table with just the columns that gpuseq writes needs none of them named.

        Names of which it has none are meant for another file of the same command.
        """
        if list(header) not in (WRITTEN_COLUMNS, WRITTEN_COLUMNS[:-1]) or self.count_in(header):
            return self
        return replace(replace(self, label=None), **{name: name for name in header})

    def count_in(self, header: Sequence[Any]) -> int:
        """How many of the named columns a header has."""
        return sum(bool(_matches(name, header)) for name in self.columns)

    def positions_in(self, header: Sequence[Any]) -> dict[Any, int]:
        """The position of each named column. Letter case, spaces, `_` and `-` need not match."""
        listed = f"its columns are {', '.join(excerpt(name) for name in header if name != '')}"
        if None in (self.sequence, self.time, *self.items) or not self.items:
            raise ValueError(f"this is a table, and {listed}: {NAME_COLUMNS}")
        positions = {}
        for name in self.columns:
            if len(found := _matches(name, header)) != 1:
                raise ValueError(
                    f"the table has {'more than one' if found else 'no'} column {name!r}; {listed}"
                )
            positions[name] = found[0]
        return positions


def _matches(name: Any, header: Sequence[Any]) -> list[int]:
    def bare(text: Any) -> str:
        return re.sub(r"[\s_-]", "", str(text)).casefold()

    exact = [position for position, cell in enumerate(header) if cell == name]
    return exact or [position for position, cell in enumerate(header) if bare(cell) == bare(name)]
