"""From a column of times to ticks: numbers that sort as the times do, with nothing rounded.

Text becomes numbers or dates, and from there takes the same path as a column that was typed so.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables.columns import Column, Typed, is_placeholder, joined
from gpuseq.io.tables.dates import Dates, NoDate, Unreadable, period_numbers, readings, same_order
from gpuseq.io.tables.packed_dates import (
    may_be_packed,
    may_skip_like_dates,
    packed_readings,
    refuse_pointed_months,
)
from gpuseq.support.text import excerpt

_NUMBER = re.compile(r"[+-]?(?:[0-9]++[.,]?+[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MONTH_POINT_YEAR = re.compile(r"(?:0?[1-9]|1[0-2])([.,])(?:19|20)[0-9]{2}")
# Dates for NumPy to parse. Other centuries are left out, as its count of nanoseconds would overflow.
_ISO = re.compile(r"(?:19|20)\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?", re.ASCII)
# Dates kept as numbers: how many make a day, and the number of 1970-01-01.
_COUNTERS = {"unix": (86_400, 0), "unix-ms": (86_400_000, 0), "excel": (1, 25_569)}
NUMBER_FORMATS = ("number", *_COUNTERS)
_MOST_DAYS = 10_000 * 365
_DAYS_FROM_1900 = 25_567


class Times(NamedTuple):
    """A column's times as ticks, of which `per_unit` make a day or one of the numbers' own units.

    Attributes:
        dated: Whether the ticks count from 1970-01-01. Durations are `in_days` too, but not dated.
        how: A word on how the times were read.
        doubt: Why only the order of the ticks can be trusted, if that is so.
    """

    ticks: NDArray
    per_unit: int = 1
    dated: bool = False
    how: str = "numbers"
    doubt: str = ""

    @property
    def in_days(self) -> bool:
        return self.dated or self.per_unit > 1

    def of(self, ticks: Any) -> "Times":
        return self._replace(ticks=np.asarray(ticks))

    def whole(self) -> "Times":
        """The times in whole days or units, rounded down."""
        units = self.ticks
        if self.per_unit > 1 or units.dtype.kind in "fO":
            units = units // np.int64(self.per_unit) if units.dtype != object else units // self.per_unit
        if len(units) and not -(2**62) < float(units.min()) <= float(units.max()) < 2**62:
            raise ValueError("the times span too many whole units or periods to count them")
        return self._replace(ticks=units.astype(np.int64, copy=False), per_unit=1)


def time_text(value: Any) -> str:
    """A time of any Python type as text. That of a pandas Period is its start."""
    return str(getattr(value, "start_time", value)).strip()


def as_texts(column: Column) -> Column:
    """The times as text, in which a placeholder such as NA is blank."""
    return column.replaced(None if is_placeholder(text) else text for text in map(time_text, column.values))


def read_columns(
    columns: dict[str, list], declared_order: list[str], options: Options, locate: Callable[[int], str]
) -> dict[str, Times]:
    """The times in the cells that are not blank, of columns that have a part from each file.

    Columns are read apart, as a stop may be a timestamp and an origin a date. If one cannot tell its own
    format, they are read as one column.
    """
    parts = {role: list(filter(None, map(_without_blanks, column))) for role, column in columns.items()}
    # A table with positions is gpuseq's own, and its numbers never stand for dates.
    if "position" in parts and not options.date_format and all(map(_holds_numbers, parts["time"])):
        options = replace(options, date_format="number")

    def read(roles: list[str], options: Options) -> Times:
        def locate_filled(cell: int) -> str:
            return locate(int(np.nonzero([~_blanks(columns[role]) for role in roles])[1][cell]))

        return _read(list(chain(*map(parts.__getitem__, roles))), declared_order, options, locate_filled)

    found = {"position": read(["position"], Options(date_format="number"))} if parts.get("position") else {}
    roles = [role for role in parts if parts[role] and role != "position"]
    with suppress(ValueError):
        found |= {role: read([role], options) for role in roles}
    kinds = {(found[role].dated, found[role].in_days, found[role].doubt) for role in roles if role in found}
    if len(kinds) != 1 or (len(roles) > 1 and (found["time"].doubt or declared_order)):
        joint = read(roles, options)
        # One stop such as 99999999 must not turn the starts from dates into numbers.
        if "time" in found and found["time"].dated and not joint.in_days and not declared_order:
            raise ValueError(
                "the times are dates written as digits, but a stop or an origin is no such date: leave it "
                "empty where there is none, or pass date_format='number' (--date-format) if all are numbers"
            )
        counts = [np.count_nonzero(~_blanks(columns[role])) for role in roles]
        found |= zip(roles, map(joint.of, np.split(joint.ticks, np.cumsum(counts)[:-1])), strict=True)
    return dict.fromkeys(parts, found["time"].of([])) | found


def _blanks(parts: list) -> NDArray[np.bool_]:
    return np.concatenate([part.blanks() for part in parts])


def _without_blanks(part: Column | Typed) -> Column | Typed | None:
    blanks = part.blanks()
    return None if blanks.all() else part.take(np.flatnonzero(~blanks)) if blanks.any() else part


def _holds_numbers(part: Column | Typed) -> bool:
    return isinstance(part, Typed) or bool(_NUMBER.fullmatch(part.values[part.codes[0]]))


def _read(
    parts: Sequence[Column | Typed], declared_order: list[str], options: Options, locate: Callable[[int], str]
) -> Times:
    column = _joined(parts, options)
    cells: Any = slice(None) if isinstance(column, Typed) else column.codes
    places, in_order = {text: place for place, text in enumerate(declared_order)}, None
    if places and not (options.calendar or options.date_format) and set(column.values) <= places.keys():
        in_order = Times(np.array([places[text] for text in column.values]), how="ordered categories")
    # pandas orders categories by the alphabet unless it is given an order. Such categories may be dates,
    # so their order is used only if they cannot be read as times.
    is_declared = declared_order != sorted(declared_order)
    try:
        times = (_typed_times if isinstance(column, Typed) else _text_times)(column.values, options)
    except Unreadable as error:
        if not (in_order and (is_declared or isinstance(error, NoDate))):
            row = error.position if isinstance(column, Typed) else np.argmax(cells == error.position)
            time = excerpt(error.as_typed or str(column.values[error.position]))
            raise ValueError(f"{locate(int(row))}: the time {time} {error}") from None
        times = in_order
    if in_order and is_declared and (times.doubt or not same_order(times.ticks, in_order.ticks)):
        times = in_order
    return times.of(times.ticks[cells])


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


def _text_times(texts: Any, options: Options) -> Times:
    pattern = options.date_format
    if pattern in NUMBER_FORMATS:
        return _typed_times(_numbers(texts), options)
    if pattern is None and all(map(_ISO.fullmatch, texts)):
        # NumPy reads these many times faster than strptime, which is left to name a bad one.
        with suppress(ValueError):
            return _typed_times(np.array(texts, "M8"), options)
    if pattern or not _NUMBER.fullmatch(texts[0]):
        return _settled(readings(_with_zeros(texts, pattern), pattern), options)
    if month := next(filter(None, map(_MONTH_POINT_YEAR.fullmatch, texts)), None):
        months = _with_zeros(texts, pattern := f"%m{month[1]}%Y")
        if 2 * sum(map(bool, map(_MONTH_POINT_YEAR.fullmatch, months))) > len(months):
            return _settled(readings(months, pattern), options)
    numbers = _numbers(texts)
    if numbers.dtype.kind != "i":
        refuse_pointed_months(texts)
    return _typed_times(numbers, options)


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
    floats = np.array(list(map(float, texts)))
    # Floats would merge times that differ only after 15 digits.
    may_merge = max(map(len, texts)) > 15 and len(np.unique(floats)) < len(texts)
    return np.array(list(map(Decimal, texts))) if may_merge else floats


def _typed_times(values: NDArray, options: Options) -> Times:
    if values.dtype.kind in "Mm":
        dated, tick = values.dtype.kind == "M", np.ones((), values.dtype.str.replace("M", "m"))
        return Times(
            values.view(np.int64),
            int(np.timedelta64(1, "D") // tick),
            dated,
            "dates" if dated else "durations",
        )
    if options.date_format is None and (packed := _packed_times(values, options)):
        return packed
    if values.dtype == np.uint64:
        values = values.astype(np.int64 if values.max() < 2**63 else object)
    if options.date_format in _COUNTERS:
        return _counted_times(values, options.date_format)
    is_finite = -1e300 < float(values.min()) <= float(values.max()) < 1e300
    return Times(values, doubt="" if is_finite else "some are infinite")


def _packed_times(numbers: NDArray, options: Options) -> Times | None:
    """The times of numbers that are dates written as digits, or None if they are plain numbers."""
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
            doubt = "they may be numbers or dates: set date_format= to 'number' or a pattern such as '%Y%m'"
            return Times(numbers, doubt=doubt) if may_skip_like_dates(distinct) else None
        times = _settled(found, options)
    except Unreadable as error:
        number = distinct[error.position]
        # Dates have an even count of digits. An odd one has lost its leading zero, unless a year leads.
        lost_zero = len(str(number)) % 2 and number >= 10_000 and not error.layout.startswith("%Y")
        error.as_typed = f"0{number}" if lost_zero else str(number)
        error.position = int(np.argmax(numbers == number))
        raise
    return times.of(times.ticks[np.searchsorted(distinct, numbers)])


def _settled(found: list[Dates], options: Options) -> Times:
    """The times of written dates, if all formats that fit give the same sets in the same order."""
    each = [_typed_times(d.local if options.local_clock else d.local - d.offsets, options) for d in found]
    times, keys = each[0], [times.ticks for times in each]
    if options.calendar and not options.needs_times:
        keys = [period_numbers(times.whole().ticks, options.calendar) for times in each]
    for other, other_keys in zip(found[1:], keys[1:], strict=True):
        orders = f"day-first and {'year' if other.format.startswith('%y') else 'month'}-first"
        choice = f"date_format={found[0].format!r} or {other.format!r} (--date-format)"
        if not np.array_equal(keys[0], other_keys):
            if options.needs_times or not same_order(keys[0], other_keys):
                reason = f"is ambiguous: {orders} both fit all the dates, and give different results"
                raise Unreadable(int(np.argmax(found[0].local != other.local)), reason, f"Pass {choice}")
            times = times._replace(doubt=f"{orders} both fit: pass {choice}")
    times = times._replace(how=f"dates as {' or '.join(dates.format or '%H:%M' for dates in found)}")
    if not options.calendar and not re.search("%[yYGcxdjmbBWUV]", found[0].format):
        # A time of day has no date, and strptime puts it on the first day of 1900.
        return Times(times.ticks + _DAYS_FROM_1900 * times.per_unit, times.per_unit, how="times of day")
    return times


def _counted_times(numbers: NDArray, counter: str) -> Times:
    """Times such as Unix seconds. Numbers that belong to another counter are refused."""
    per_day, epoch = _COUNTERS[counter]
    days = numbers.astype(float) // per_day
    advice = f"Set date_format= (--date-format) to the right one of {', '.join(NUMBER_FORMATS)}"
    if np.abs(days).max() > _MOST_DAYS:
        raise Unreadable(int(np.abs(days).argmax()), f"is far too large for {counter}", advice=advice)
    if 0 < numbers.max() < 365 * per_day:
        ends = np.array([numbers[numbers > 0].min(), numbers.max()], float)
        for other, (other_per_day, other_epoch) in _COUNTERS.items():
            first, last = (ends // other_per_day - other_epoch).astype(np.int64).view("M8[D]")
            if np.datetime64("1975") <= first and last < np.datetime64("2100"):
                reason = f"is far too small for {counter}, but is {last} as {other}"
                raise Unreadable(int(numbers.argmax()), reason, advice=advice)
    return Times(numbers - np.int64(epoch) if epoch else numbers, per_day, True, f"{counter} times")
