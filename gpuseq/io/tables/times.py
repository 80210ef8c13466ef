"""From a column of times to keys that sort as the times do, and are equal within a set.

Text becomes numbers or dates, and from there takes the same path as a column that was typed so.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables.columns import Column, Typed, is_placeholder, joined
from gpuseq.io.tables.dates import Dates, NoDate, Unreadable, ranks, readings, same_order
from gpuseq.io.tables.packed_dates import may_be_packed, packed_readings, refuse_pointed_months
from gpuseq.support.text import excerpt

_NUMBER = re.compile(r"[+-]?(?:[0-9]++[.,]?+[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MONTH_POINT_YEAR = re.compile(r"(?:0?[1-9]|1[0-2])([.,])(?:19|20)[0-9]{2}")
# Dates for NumPy to parse. Other centuries are left out, as its count of nanoseconds would overflow.
_ISO = re.compile(r"(?:19|20)\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?", re.ASCII)
# Dates kept as numbers: how many make a day, and the day that is 0.
_COUNTERS = {
    "unix": (86_400, "1970-01-01"),
    "unix-ms": (86_400_000, "1970-01-01"),
    "excel": (1, "1899-12-30"),
}
NUMBER_FORMATS = ("number", *_COUNTERS)
_MOST_DAYS = 10_000 * 365


def time_text(value: Any) -> str:
    """A time of any Python type as text. That of a pandas Period is its start."""
    return str(getattr(value, "start_time", value)).strip()


def as_texts(column: Column) -> Column:
    """The times as text, in which a placeholder such as NA is blank."""
    return column.replaced(None if is_placeholder(text) else text for text in map(time_text, column.values))


def time_keys(
    parts: Sequence[Column | Typed], declared_order: list[str], options: Options, locate: Callable[[int], str]
) -> tuple[NDArray, str]:
    """A key for each cell of the parts, which have no blanks, and a word on how the times were read."""
    times = _joined(parts, options)
    cells: Any = slice(None) if isinstance(times, Typed) else times.codes
    may_follow_order = bool(declared_order) and not (options.period or options.date_format)
    # pandas orders categories by the alphabet unless it is given an order. Such categories may be dates,
    # so their order is used only if they cannot be read as times.
    if not may_follow_order or declared_order == sorted(declared_order):
        try:
            keys, how = (_typed_keys if isinstance(times, Typed) else _text_keys)(times.values, options)
            return keys[cells], how
        except Unreadable as error:
            if not (may_follow_order and isinstance(error, NoDate)):
                row = error.position if isinstance(times, Typed) else np.argmax(cells == error.position)
                time = excerpt(error.as_typed or str(times.values[error.position]))
                raise ValueError(f"{locate(int(row))}: the time {time} {error}") from None
    places = {text: place for place, text in enumerate(declared_order)}
    return np.array([places[text] for text in times.values])[cells], "in the order of their categories"


def _joined(parts: Sequence[Column | Typed], options: Options) -> Any:
    """One typed column, or one of text if the parts differ in type or only their spelling can tell."""
    typed = [part for part in parts if isinstance(part, Typed)]
    kinds = {(part.values.dtype.kind in "Mm" and part.values.dtype.kind, part.zoned) for part in typed}
    if len(typed) == len(parts) and len(kinds) == 1:
        values = typed[0].values if len(typed) == 1 else np.concatenate([part.values for part in typed])
        if not _needs_spelling(values, options):
            return Typed(values, np.broadcast_to(False, len(values)))
    return joined([_spelled(part) if isinstance(part, Typed) else part for part in parts]).compact()


def _needs_spelling(values: NDArray, options: Options) -> bool:
    """Whether numbers must be read as text: to fit a pattern, or because they may be months."""
    if values.dtype.kind in "Mm" or options.date_format in NUMBER_FORMATS:
        return False
    if options.date_format or values.dtype.kind != "f":
        return bool(options.date_format)
    # A month such as 11.2023 has four decimals at most, and one such as 2023.11 has two.
    low, high = values.min(), values.max()
    decimals = 4 if 1 < low <= high < 13 else 2 if 1900 < low <= high < 2100 else None
    return decimals is not None and bool((values.round(decimals) == values).all())


def _spelled(times: Typed) -> Column:
    distinct, codes = np.unique(times.values, return_inverse=True)
    texts = [str(value).removesuffix(".0") + "Z" * times.zoned for value in distinct]
    return Column(codes.astype(np.int32), texts)


def _text_keys(texts: Any, options: Options) -> tuple[NDArray, str]:
    pattern = options.date_format
    if pattern in NUMBER_FORMATS:
        return _typed_keys(_numbers(texts), options)
    if pattern is None and all(map(_ISO.fullmatch, texts)):
        # NumPy reads these many times faster than strptime, which is left to name a bad one.
        with suppress(ValueError):
            return _typed_keys(np.array(texts, "M8"), options)
    if pattern or not _NUMBER.fullmatch(texts[0]):
        return _settled_keys(readings(_with_zeros(texts, pattern), pattern), options)
    if month := next(filter(None, map(_MONTH_POINT_YEAR.fullmatch, texts)), None):
        months = _with_zeros(texts, pattern := f"%m{month[1]}%Y")
        if 2 * sum(map(bool, map(_MONTH_POINT_YEAR.fullmatch, months))) > len(months):
            return _settled_keys(readings(months, pattern), options)
    numbers = _numbers(texts)
    if numbers.dtype.kind != "i":
        refuse_pointed_months(texts)
    return _typed_keys(numbers, options)


def _with_zeros(texts: list[str], pattern: str | None) -> list[str]:
    """Put back the zeros that a date loses as a number: 1022024 was 01022024, and 10.202 was 10.2020."""
    if pattern and re.fullmatch(r"(?:%[dmyYHMSVG])+", pattern):
        width = 0 if pattern[1] in "YG" else len(datetime(2024, 10, 10).strftime(pattern))
        return [text.removesuffix(".0").zfill(width) for text in texts]
    if pattern in ("%m.%Y", "%m,%Y"):
        return [text + "0" * (4 - len(text.partition(pattern[2])[2])) for text in texts]
    if pattern == "%Y.%m" and any(".0" in text for text in texts):
        return [text.ljust(7, "0") for text in texts]
    return texts


def _numbers(texts: list[str]) -> NDArray:
    for position, text in enumerate(texts):
        if not _NUMBER.fullmatch(text):
            raise NoDate(position, "is not a number, as the column's times should be")
    if commas := [text for text in texts if "," in text]:
        if all(map(_THOUSANDS.fullmatch, commas)) or any("." in text for text in texts):
            advice = "Save the times without a mark for thousands, and with a point for decimals"
            reason = "has a comma that may mark thousands or decimals"
            raise Unreadable(texts.index(commas[0]), reason, advice=advice)
        texts = [text.replace(",", ".") for text in texts]
    with suppress(ValueError, OverflowError):
        return np.array([int(text.removesuffix(".0")) for text in texts], np.int64)
    # Floats would merge times that differ only after 15 digits.
    return np.array(list(map(float if max(map(len, texts)) <= 15 else Decimal, texts)))


def _typed_keys(values: NDArray, options: Options) -> tuple[NDArray, str]:
    if values.dtype.kind == "M":
        return _date_keys(values, options.period), "dates"
    if options.date_format in _COUNTERS and values.dtype.kind != "m":
        days = _counted_days(values, options.date_format)
        if options.period:
            return _date_keys(days, options.period), f"{options.date_format} times"
    elif options.date_format is None and (packed := _packed_keys(values, options)):
        return packed
    if options.period:
        raise ValueError(
            f"period={options.period!r} needs dates, but the times are numbers: "
            f"set date_format= (--date-format) to {', '.join(_COUNTERS)} or a pattern such as '%Y%m'"
        )
    return ranks(values) if values.dtype == object else values, "numbers"


def _packed_keys(numbers: NDArray, options: Options) -> tuple[NDArray, str] | None:
    """The keys of numbers that are dates written as digits, or None if they are plain numbers."""
    kind = numbers.dtype.kind
    are_whole = kind in "iu" or (kind == "f" and float(abs(numbers).max()) < 1e15 and not (numbers % 1).any())
    if not are_whole:
        return None
    numbers = numbers.astype(np.int64, copy=False)
    if not may_be_packed(numbers):
        return None
    distinct = np.unique(numbers)
    try:
        if not (found := packed_readings(distinct)):
            return None
        keys, how = _settled_keys(found, options)
    except Unreadable as error:
        number = distinct[error.position]
        # Dates have an even count of digits. An odd one has lost its leading zero, unless a year leads.
        lost_zero = len(str(number)) % 2 and number >= 10_000 and not error.layout.startswith("%Y")
        error.as_typed = f"0{number}" if lost_zero else str(number)
        error.position = int(np.argmax(numbers == number))
        raise
    return keys[np.searchsorted(distinct, numbers)], how


def _settled_keys(found: list[Dates], options: Options) -> tuple[NDArray, str]:
    """The keys of written dates, if all formats that fit give the same sets in the same order."""
    keys = [_date_keys(d.local if options.period else d.local - d.offsets, options.period) for d in found]
    for other, other_keys in zip(found[1:], keys[1:], strict=True):
        if not same_order(keys[0], other_keys):
            raise Unreadable(
                int(np.argmax(found[0].local != other.local)),
                f"is ambiguous: day-first and {'year' if other.format.startswith('%y') else 'month'}-first "
                "both fit all the dates, and give different results",
                advice=f"Pass date_format={found[0].format!r} or {other.format!r} (--date-format)",
            )
    return keys[0], f"dates as {' or '.join(dates.format or '%H:%M' for dates in found)}"


def _counted_days(numbers: NDArray, counter: str) -> NDArray[np.datetime64]:
    """The days of times such as Unix seconds. Numbers that belong to another counter are refused."""
    per_day, origin = _COUNTERS[counter]
    days = numbers.astype(float) // per_day
    advice = f"Set date_format= (--date-format) to the right one of {', '.join(NUMBER_FORMATS)}"
    if np.abs(days).max() > _MOST_DAYS:
        raise Unreadable(int(np.abs(days).argmax()), f"is far too large for {counter}", advice=advice)
    if 0 < numbers.max() < 365 * per_day:
        ends = np.array([numbers[numbers > 0].min(), numbers.max()], float)
        for other, (other_per_day, other_origin) in _COUNTERS.items():
            first, last = np.datetime64(other_origin) + (ends // other_per_day).astype(np.int64)
            if np.datetime64("1975") <= first and last < np.datetime64("2100"):
                reason = f"is far too small for {counter}, but is {last} as {other}"
                raise Unreadable(int(numbers.argmax()), reason, advice=advice)
    return np.datetime64(origin) + days.astype(np.int64)


def _date_keys(dates: NDArray[np.datetime64], period: str | None) -> NDArray[np.int64]:
    if period is None:
        return dates.view(np.int64)
    ticks = dates.astype("M8[M]" if period == "month" else "M8[D]").view(np.int64)
    # Day 0 was a Thursday, and weeks start on Monday.
    return (ticks + 3) // 7 if period == "week" else ticks
