"""How to read: the keywords of `read` and `from_events`, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Sequence[ColumnName]

FORMATS = ("benson", "spmf", "baskets", "json", "jsonl", "csv", "tsv", "xlsx", "parquet")


@dataclass(frozen=True, kw_only=True)
class Options:
    format: str | None = None
    sequence: ColumnName | None = None
    time: ColumnName | None = None
    item: ColumnNames | None = None
    steps: ColumnNames | None = None
    label: ColumnName | None = None
    item_separator: str | None = None
    period: str | None = None
    date_format: str | None = None
    missing: str = "error"
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    item_names: bool | str | PathLike[str] = True

    def __post_init__(self) -> None:
        for name, choices in [
            ("format", (None, *FORMATS)),
            ("period", (None, "day", "week", "month")),
            ("missing", ("error", "skip", "keep")),
        ]:
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name}= must be one of {', '.join(filter(None, choices))}, not {value!r}")
        for name in "sequence", "time", "label":
            if isinstance(value := getattr(self, name), list):
                raise ValueError(f"{name}= takes one column, not the list {value!r}")
        for name in "item_separator", "date_format":
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name}= must be text, not {value!r}")
        if self.wide and (self.time, self.item, self.period, self.date_format) != (None,) * 4:
            raise ValueError(
                "steps= (--steps) gives both the items and their order: "
                "leave out time=, item=, period= and date_format="
            )
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known text encoding") from None

    @property
    def wide(self) -> bool:
        return self.steps is not None

    @property
    def item_columns(self) -> list:
        """The columns that hold items, whether `item` or `steps` names them."""
        names: Any = self.steps if self.wide else self.item
        if isinstance(names, str) or not hasattr(names, "__len__"):
            return [] if names is None else [names]
        return list(names)

    @property
    def columns(self) -> list:
        """The columns that the user has named. `time="row"` needs no column."""
        time = None if self.time == "row" else self.time
        return [name for name in (self.sequence, time, *self.item_columns, self.label) if name is not None]
