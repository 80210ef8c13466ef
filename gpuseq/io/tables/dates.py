"""Dates and times of day in text, with one format for a whole column."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.tables.columns import factorize

# The orders of a date's parts, as strptime's letters. The separators come from the column's first date.
_ORDERS = (
    *("Ymd", "dmY", "mdY", "dmy", "mdy", "ymd"),
    *("dbY", "dBY", "bdY", "BdY", "Ybd", "dby", "dBy", "bdy"),
    *("adbY", "AdBY", "abdY", "ABdY"),
    *("Ym", "mY", "bY", "BY", ""),
)
_PART = re.compile(r"[0-9]+|[A-Za-z]+")
# What strptime has no letter for, and is cut off: the st of 1st, the t of Sept, the point of Jan.
_FLOURISH = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b|(?<=sep)t\b\.?|(?<=[a-z]{3})\.(?= )", re.IGNORECASE)
_CLOCK_START = re.compile(r"(?:^|T|,? +)(?=[0-9]{1,2}:[0-9]{2})")
_CLOCK = re.compile(r"([0-9]{1,2})(:[0-9:.,]+) *(?:([AP])\.?M\.?)? *(UTC$|GMT$|Z$|[+-].*)?")
# Spellings that strptime cannot read, each with how to rewrite it.
_RESPELLINGS: list[tuple[re.Pattern, Any]] = [
    # A time of day with no colons: 20210503T0915.
    (
        re.compile(r"^([0-9]{8}|[0-9-]{10})[T _-]([0-9]{2})([0-9]{2})([0-9]{2})?(?![0-9:])"),
        lambda match: f"{match[1]} {match[2]}:{match[3]}:{match[4] or '00'}",
    ),
    # A quarter, either way round, stands for its first month.
    (
        re.compile(r"^(?=.*([0-9]{4}))(?:[0-9]{4}\W?)?Q([1-4])(?:\W[0-9]{4})?$", re.IGNORECASE),
        lambda match: f"{match[1]}-{3 * int(match[2]) - 2}",
    ),
    # pandas writes a week as its first and last day.
    (re.compile(r"^([0-9-]{10})/[0-9-]{10}$"), r"\1"),
]
_ISO_WEEK = re.compile(r"[0-9]{4}(\W?)W[0-9]{1,2}(?:(-?)[1-7])?", re.IGNORECASE)
_ONE_FORMAT = (
    "One format holds for the whole column; date_format= (--date-format) names it, as in '%d/%m/%Y %H:%M'"
)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MICROSECOND, _EPOCH = timedelta(microseconds=1), datetime(1970, 1, 1)
# Databases give such dates to whatever has not ended yet. Three are the last days that smalldatetime in SQL
# Server, nanoseconds in pandas and dates in old Oracle can hold.
_LAST_DAYS = ["2079-06-06", "2262-04-11", "4712-12-31"]
OPEN_ENDS = np.array(
    [*_LAST_DAYS, "2099-12-31", "2100-01-01", "2199-12-31", "2999-12-31", "3000-01-01", "9999-12-31"], "M8[D]"
)


class Unreadable(ValueError):
    """A time that cannot be read for certain, and its position among the values that were given."""

    def __init__(self, position: int, reason: str, advice: str = _ONE_FORMAT, layout: str = "") -> None:
        super().__init__(f"{reason}. {advice}")
        self.position, self.layout = position, layout
        self.as_typed: str | None = None


class NoDate(Unreadable):
    """A time that does not even look like a date, such as the name of a category."""


class Dates(NamedTuple):
    """One reading of a column: times on the local clock, and how far that is ahead of UTC."""

    format: str
    local: NDArray[np.datetime64]
    offsets: NDArray[np.timedelta64] | np.timedelta64


def ranks(keys: NDArray) -> NDArray[np.int64]:
    return np.unique(keys, return_inverse=True)[1]


def same_order(keys: NDArray, others: NDArray) -> bool:
    """Whether two readings of the same times give the same sets in the same order."""
    return np.array_equal(ranks(keys), ranks(others))


def is_open_end(days: NDArray[np.datetime64]) -> NDArray[np.bool_]:
    return np.isin(days, OPEN_ENDS) | (days >= np.datetime64("2999-01-01"))


def period_numbers(days: NDArray[np.int64], period: str) -> NDArray[np.int64]:
    """The calendar's periods that hold these days, both counted from 1970."""
    if period in _MONTHS:
        return days.view("M8[D]").astype("M8[M]").view(np.int64) // _MONTHS[period]
    # Day 0 was a Thursday, and weeks start on Monday.
    return (days + 3) // 7 if period == "week" else days


def period_starts(numbers: NDArray[np.int64], period: str) -> NDArray[np.int64]:
    if period in _MONTHS:
        return (numbers * _MONTHS[period]).view("M8[M]").astype("M8[D]").view(np.int64)
    return numbers * 7 - 3 if period == "week" else numbers


def readings(texts: list[str], date_format: str | None) -> list[Dates]:
    """Every reading that fits all the texts; at least one."""
    if date_format:
        _check_pattern(date_format)
    else:
        for spelling, rewritten in _RESPELLINGS:
            texts = [spelling.sub(rewritten, text) for text in texts] if spelling.match(texts[0]) else texts
    if date_format and re.search("%[HIXc]", date_format):
        moments = _parsed(texts, date_format)
        return [Dates(date_format, _ticks(moments).view("M8[us]"), _offsets(moments, np.arange(len(texts))))]
    split = [[*_CLOCK_START.split(text, maxsplit=1), ""] for text in texts]
    day_codes, days = factorize(parts[0] for parts in split)
    days = days if date_format else [_FLOURISH.sub("", day) for day in days]
    clock_codes, clock_texts = factorize(parts[1] for parts in split)
    clocks = _each(clock_texts, _clock, "a time of day such as 14:30:05+01:00", clock_codes)
    since_midnight, offsets = _ticks(clocks)[clock_codes], _offsets(clocks, clock_codes)

    found = []
    failures: list[Unreadable] = [NoDate(0, "is neither a number nor a date in a known format")]
    for candidate in [date_format] if date_format else _candidates(days[0]):
        try:
            midnights = _parsed(days, candidate, day_codes)
        except Unreadable as failure:
            failures.insert(0 if date_format else len(failures), failure)
        else:
            found.append(
                Dates(candidate, (_ticks(midnights)[day_codes] + since_midnight).view("M8[us]"), offsets)
            )
    if not found:
        raise max(failures, key=lambda failure: failure.position)
    # Nearly any date such as 31/01/24 also fits year first. That reading is kept, and so makes the column
    # ambiguous, only if its dates span the least time.
    shortest = min(np.ptp(dates.local) for dates in found)
    return [d for d in found if not d.format.startswith("%y") or np.ptp(d.local) == shortest]


def _check_pattern(pattern: str) -> None:
    """Refuse the slips that strptime accepts, and that would put the times in a wrong order."""
    letters = set(re.findall("%(.)", pattern))
    if "M" in letters and letters & set("dyY") and not letters & set("HI"):
        raise ValueError(f"date_format={pattern!r} has minutes (%M) but no hours: the month is %m")
    if "p" in letters and "H" in letters:
        raise ValueError(f"date_format={pattern!r} would ignore AM and PM: their hours are %I, not %H")


def _candidates(day: str) -> Iterator[str]:
    if week := _ISO_WEEK.fullmatch(day):
        yield f"%G{week[1]}W%V" + ("" if week[2] is None else f"{week[2]}%u")
        return
    if re.fullmatch(r"[0-9]{8}", day):
        yield from ["%Y%m%d"] if day[4:6] < "13" else ["%d%m%Y", "%m%d%Y"]
        return
    first, *separators = _PART.split(day.replace("%", "%%"))
    for order in _ORDERS:
        if len(order) == len(separators):
            yield first + "".join(f"%{part}{after}" for part, after in zip(order, separators, strict=True))


def _parsed(texts: list[str], date_format: str, codes: NDArray | None = None) -> list[datetime]:
    # strptime ignores the number of a week unless the pattern has its day too.
    whole_weeks = re.search("%[WUV]", date_format) and not re.search("%[aAwudj]", date_format)
    parse = _week_start if whole_weeks else datetime.strptime
    return _each(texts, lambda text: parse(text, date_format), repr(date_format), codes)


def _week_start(text: str, pattern: str) -> datetime:
    if "%V" in pattern:
        start = datetime.strptime(f"{text} 1", f"{pattern.replace('%Y', '%G')} %u")
        exists = start.isocalendar().week > 1 or "53" not in text.replace(str(start.year - 1), "", 1)
    else:
        start = datetime.strptime(f"{text} {int('%W' in pattern)}", f"{pattern} %w")
        exists = start.year <= datetime.strptime(text, pattern).year
    # A week 53 that its year lacks would merge with the next year's first.
    if not exists:
        raise ValueError(text)
    return start


def _clock(text: str) -> datetime:
    """A time of day, on the first day of 1970. Spreadsheets leave out seconds and midnights row by row."""
    if not (match := _CLOCK.fullmatch(text.upper() or "0:00")):
        raise ValueError(text)
    hour, rest, half, zone = match.groups("")
    if half and not 0 < int(hour) <= 12:
        raise ValueError(text)
    hours = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
    clock = time.fromisoformat(f"{hours:02}{rest}{'Z' if zone.isalpha() else zone}")
    return datetime.combine(date(1970, 1, 1), clock)


def _each(
    texts: list[str], parse: Callable[[str], datetime], expected: str, codes: NDArray | None
) -> list[datetime]:
    """Parse `texts`, which are the distinct parts of longer texts if `codes` says which part each has."""
    parsed: list[datetime] = []
    try:
        parsed.extend(map(parse, texts))
    except (ValueError, re.error):
        position = len(parsed) if codes is None else int(np.argmax(codes == len(parsed)))
        raise Unreadable(position, f"does not fit {expected}") from None
    return parsed


def _ticks(moments: list[datetime]) -> NDArray[np.int64]:
    return np.array([(moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND for moment in moments])


def _offsets(moments: list[datetime], codes: NDArray) -> NDArray[np.timedelta64]:
    offsets = np.array([moment.utcoffset() for moment in moments], "m8[us]")[codes]
    zoneless = np.isnat(offsets)
    if zoneless.any() and not zoneless.all():
        raise Unreadable(
            int(zoneless.argmax()), "has no time zone, and zones in only some times leave no order"
        )
    offsets[zoneless] = 0
    return offsets
