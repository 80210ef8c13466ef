"""From a column of times to keys that sort as the times do, and are equal within a set."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.formats.text import excerpt
from gpuseq.io.options import Options
from gpuseq.io.tables.columns import Column, joined
from gpuseq.io.tables.dates import Unreadable, readings

_PLACEHOLDERS = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "none", "null"})
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
# Dates that look like numbers: 20240131, 31012024, 1022024 (which has lost its zero), 01.2024.
_PACKED_DATE = re.compile(r"(?:19|20)[0-9]{6}|(?:[0-3]?[0-9][0-3][0-9]|[01][0-9]\.)(?:19|20)[0-9]{2}")
# In other centuries, nanoseconds would overflow.
_ISO = re.compile(r"(?:19|20)\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?", re.ASCII)
# Dates kept as numbers: how many make a day, and the day that is 0.
_COUNTERS = {
    "unix": (86_400, "1970-01-01"),
    "unix-ms": (86_400_000, "1970-01-01"),
    "excel": (1, "1899-12-30"),
}
_MOST_DAYS = 10_000 * 365


class Typed(NamedTuple):
    """Times that their source holds as numbers or dates. Zoned ones are local if a period is asked for."""

    values: NDArray
    absent: NDArray[np.bool_]
    zoned: bool = False

    def blanks(self) -> NDArray[np.bool_]:
        return self.absent

    def take(self, cells: NDArray) -> "Typed":
        return Typed(self.values[cells], self.absent[cells], self.zoned)


def as_texts(column: Column) -> Column:
    """Times of any Python type as text, in which a placeholder such as NA is blank."""
    texts = (str(value).strip() for value in column.values)
    return column.replaced(None if text.lower() in _PLACEHOLDERS else text for text in texts)


def time_keys(
    parts: Sequence[Column | Typed], options: Options, locate: Callable[[int], str]
) -> tuple[NDArray, str]:
    """A key for each cell of the parts, which have no blanks, and a word on how the times were read."""
    texts = [part for part in parts if isinstance(part, Column)]
    typed = [part.values for part in parts if isinstance(part, Typed)]
    kinds = {(part.values.dtype.kind == "M", part.zoned) for part in parts if isinstance(part, Typed)}
    if bool(texts) + len(kinds) > 1:
        raise ValueError("the times are of different types in different files, or have zones in only some")
    if typed:
        values = typed[0] if len(typed) == 1 else np.concatenate(typed)
        if values.dtype.kind == "M":
            return _date_keys(values, options.period), "dates"
        if options.date_format in _COUNTERS or not (options.period or options.date_format):
            return _number_keys(values, options)
        distinct, codes = np.unique(values, return_inverse=True)
        texts = [Column(codes.astype(np.int32), [str(v).removesuffix(".0") for v in distinct.tolist()])]
    column = joined(texts).compact()
    try:
        keys, how = _text_keys(list(column.values), options)
    except Unreadable as error:
        raise ValueError(
            f"{locate(int(np.argmax(column.codes == error.position)))}: the time "
            f"{excerpt(column.values[error.position])} {error}. One format holds for the whole column; "
            "date_format= (--date-format) names it, as in '%d/%m/%Y %H:%M'"
        ) from None
    return keys[column.codes], how


def _text_keys(texts: list[str], options: Options) -> tuple[NDArray, str]:
    if options.date_format in _COUNTERS:
        return _number_keys(_numbers(texts), options)
    if options.date_format is None and all(map(_ISO.fullmatch, texts)):
        # NumPy reads these many times faster than strptime, which is left to name a bad one.
        with suppress(ValueError):
            return _date_keys(np.array(texts, "M8"), options.period), "ISO 8601 dates"
    if all(map(_PACKED_DATE.fullmatch, texts)):
        with suppress(Unreadable):
            return _settled_keys([text.zfill(8) if text.isdigit() else text for text in texts], options)
    if options.date_format is None and _NUMBER.fullmatch(texts[0]):
        return _number_keys(_numbers(texts), options)
    return _settled_keys(texts, options)


def _settled_keys(texts: list[str], options: Options) -> tuple[NDArray, str]:
    """The keys of written dates, if all formats that fit give the same sets in the same order."""
    found = readings(texts, options.date_format)
    keys = [_date_keys(d.local if options.period else d.local - d.offsets, options.period) for d in found]
    for other, other_keys in zip(found[1:], keys[1:], strict=True):
        if not np.array_equal(_ranks(keys[0]), _ranks(other_keys)):
            example = texts[np.argmax(found[0].local != other.local)]
            raise ValueError(
                f"dates such as {example!r} are ambiguous: day-first and "
                f"{'year' if other.format.startswith('%y') else 'month'}-first both fit, and give "
                f"different results. Pass date_format={found[0].format!r} or {other.format!r} (--date-format)"
            )
    return keys[0], f"dates as {' or '.join(dates.format or '%H:%M' for dates in found)}"


def _numbers(texts: list[str]) -> NDArray:
    for position, text in enumerate(texts):
        if not _NUMBER.fullmatch(text):
            raise Unreadable(position, "is not a number, as the column's times should be")
    if commas := [text for text in texts if "," in text]:
        if all(map(_THOUSANDS.fullmatch, commas)) or any("." in text for text in texts):
            raise Unreadable(texts.index(commas[0]), "has a comma that may mark thousands or decimals")
        texts = [text.replace(",", ".") for text in texts]
    with suppress(ValueError, OverflowError):
        return np.array(list(map(int, texts)), np.int64)
    # Floats would merge times that differ only after 15 digits.
    return np.array(list(map(float if max(map(len, texts)) <= 15 else Decimal, texts)))


def _number_keys(numbers: NDArray, options: Options) -> tuple[NDArray, str]:
    if options.period is None:
        return _ranks(numbers) if numbers.dtype == object else numbers, "numbers"
    if options.date_format not in _COUNTERS:
        raise ValueError(
            f"period={options.period!r} needs dates, but the times are numbers: "
            f"set date_format= (--date-format) to {', '.join(_COUNTERS)} or a pattern such as '%Y%m'"
        )
    per_day, origin = _COUNTERS[options.date_format]
    days = numbers.astype(float) // per_day
    if np.abs(days).max() > _MOST_DAYS:
        raise ValueError(
            f"the time {numbers[np.abs(days).argmax()]} is far too large for {options.date_format}: "
            f"set date_format= (--date-format) to the right one of {', '.join(_COUNTERS)}"
        )
    return _date_keys(
        np.datetime64(origin) + days.astype(np.int64), options.period
    ), f"{options.date_format} times"


def _date_keys(dates: NDArray[np.datetime64], period: str | None) -> NDArray[np.int64]:
    if period is None:
        return dates.view(np.int64)
    ticks = dates.astype("M8[M]" if period == "month" else "M8[D]").view(np.int64)
    # Day 0 was a Thursday, and weeks start on Monday.
    return (ticks + 3) // 7 if period == "week" else ticks


def _ranks(keys: NDArray) -> NDArray[np.int64]:
    return np.unique(keys, return_inverse=True)[1]
