"""How to read: the keywords of `read` and `from_events`, checked once."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

from gpuseq.sequences.times import ORIGINS

ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Sequence[ColumnName]

FORMATS = ("benson", "spmf", "baskets", "json", "jsonl", "csv", "tsv", "xlsx", "parquet")
PERIODS = ("day", "week", "month", "quarter", "year")
_SPAN = re.compile(r"([0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?)d?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Options:
    format: str | None = None
    sequence: ColumnName | None = None
    time: ColumnName | None = None
    stop: ColumnName | None = None
    origin: ColumnName | None = None
    item: ColumnNames | None = None
    steps: ColumnNames | None = None
    label: ColumnName | None = None
    item_separator: str | None = None
    period: str | float | None = None
    date_format: str | None = None
    missing: str = "error"
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    item_names: bool | str | PathLike[str] = True

    def __post_init__(self) -> None:
        for name, choices in [
            ("format", (None, *FORMATS)),
            ("missing", ("error", "skip", "keep")),
        ]:
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name}= must be one of {', '.join(filter(None, choices))}, not {value!r}")
        for name in "sequence", "time", "stop", "origin", "label":
            if isinstance(value := getattr(self, name), list):
                raise ValueError(f"{name}= takes one column, not the list {value!r}")
        for name in "item_separator", "date_format":
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name}= must be text, not {value!r}")
        self._check_times()
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known text encoding") from None

    def _check_times(self) -> None:
        if not (self.period is None or self.calendar or 0 < (self.span or 0) < math.inf):
            raise ValueError(
                f"period= must be one of {', '.join(PERIODS)}, a number of days such as '7d', "
                f"or a positive number of the times' own units, not {self.period!r}"
            )
        if self.stop is not None and self.span and not self.span.is_integer():
            raise ValueError(f"intervals count in whole days or units, so period= cannot be {self.period!r}")
        if isinstance(self.origin, Mapping) or hasattr(self.origin, "to_dict"):
            raise TypeError("origin= takes a column; X.with_origin takes a mapping from id to time")
        if self.wide and (self.time, self.stop, self.item, self.calendar, self.date_format) != (None,) * 5:
            raise ValueError(
                "steps= (--steps) gives both the items and their order: leave out time=, stop=, item= "
                "and date_format=, and give a period= as a number of steps"
            )
        if self.sequence is None and not self.wide and (self.stop, self.origin_column) != (None, None):
            raise ValueError(
                "a column of stops or origins needs sequence=, time= and item= too; "
                f"without a column, origin= (--origin) is one of {', '.join(ORIGINS)}"
            )

    @property
    def calendar(self) -> str | None:
        """The period, if it follows the calendar."""
        return str(self.period) if self.period in PERIODS else None

    @property
    def span(self) -> float | None:
        """The period, if it is a number of days or units."""
        return float(match[1]) if (match := _SPAN.fullmatch(str(self.period))) else None

    @property
    def needs_times(self) -> bool:
        """Whether the order of the times is not enough to form the sets and do what was asked."""
        return (self.stop, self.origin, self.span) != (None, None, None)

    @property
    def local_clock(self) -> bool:
        """Periods and intervals go by the local clock, and other times with zones by the instant."""
        return (self.period, self.stop) != (None, None)

    @property
    def origin_column(self) -> ColumnName | None:
        return None if self.origin in ORIGINS else self.origin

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
        """The columns that the user has named. `time="row"` and `origin="first"` need no column."""
        times = None if self.time == "row" else self.time, self.stop, self.origin_column
        return [name for name in (self.sequence, *times, *self.item_columns, self.label) if name is not None]
