"""Tell dates written as digits, such as 31012024, from numbers such as order numbers and day counts.

Digits that all make a date with a year of four digits are dates. Shorter forms, such as 310124, are
also what ordinary numbers look like, so the user is asked wherever the two readings differ.
"""

import re

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.tables.dates import OPEN_ENDS, Dates, Unreadable, same_order

# The layouts of dates with a year of four digits, and the shorter ones that ordinary numbers often fit.
_CLOCKS = ("", "%H%M", "%H%M%S")
_FULL = [day + clock for day in ("%Y%m%d", "%d%m%Y", "%m%d%Y") for clock in (*_CLOCKS, "%H")]
_SHORT = ["%m%Y", *(day + clock for day in ("%d%m%y", "%m%d%y", "%y%m%d") for clock in _CLOCKS), "%V%G"]
_RANGES = {"m": (1, 12), "d": (1, 31), "V": (1, 53), "H": (0, 23), "M": (0, 59), "S": (0, 59)}
# Nothing below 010100, the first day of 2000, is a date with its day, month and year.
_LOWEST = 10_100
_SAMPLE = 500
_TWO_POINT_TWO = re.compile(r"[0-9]{2}\.[0-9]{2}")
_YEAR_POINT_MONTH = re.compile(r"((?:19|20)[0-9]{2})[.,](1[0-2]|[1-9])")


def may_be_packed(numbers: NDArray[np.int64]) -> bool:
    """A quick look at a sample, which spares most columns a search for their distinct values."""
    if numbers.max() < _LOWEST:
        return False
    sample = np.unique(numbers[:: 1 + len(numbers) // _SAMPLE])
    return any(np.isnat(_dates(sample, layout)).mean() < 0.85 for layout in (*_FULL, *_SHORT, "%G%V"))


def packed_readings(numbers: NDArray[np.int64]) -> list[Dates]:
    """Each way to read distinct numbers as dates. There is none if they are plain numbers."""
    full = {layout: _dates(numbers, layout) for layout in _FULL}
    fits = {layout: ~np.isnat(dates) for layout, dates in full.items()}
    if found := [Dates(layout, full[layout], np.timedelta64(0)) for layout in _FULL if fits[layout].all()]:
        return found
    best = max(_FULL, key=lambda layout: fits[layout].sum())
    if _are_dates_with_mistakes(numbers, full[best], best, np.logical_or.reduce(list(fits.values()))):
        advice = "Correct it, or pass date_format='number' (--date-format) if these are not dates"
        raise Unreadable(
            int(fits[best].argmin()), f"is no date like the others, which fit {best!r}", advice, best
        )

    if not np.isnat(_dates(numbers, "%Y%m")).any():
        return []
    # With no zero before its month or week, 20241 is a smaller number than 202312.
    short = numbers < 100_000
    weeks = _dates(np.where(short, numbers // 10 * 100 + numbers % 10, numbers), "%G%V")
    if not np.isnat(weeks).any() and not same_order(numbers, weeks):
        raise _undecided(len(numbers) - 1, "%Y%m")
    for layout in _SHORT:
        dates = _dates(numbers, layout)
        fit = ~np.isnat(dates)
        if fit.mean() < 0.75 or not _years_are_close(numbers, dates, layout):
            continue
        if not same_order(numbers[fit], dates[fit]):
            raise _undecided(int(fit.argmax()), layout)
    return []


def may_skip_like_dates(numbers: NDArray[np.int64]) -> bool:
    """Whether distinct numbers that sort as they should may still be dates: 202401 is 89 after 202312."""
    layouts = ["%G%V", "%y%m%d"] if numbers[0] >= 100_000 and np.ptp(numbers // 100) else []
    # With the year last, dates sort as numbers do within one year. Round numbers are no such dates.
    layouts += ["%m%Y", "%d%m%y", "%m%d%y"] if numbers[0] % 100 and not np.ptp(numbers % 100) else []
    return len(numbers) > 2 and any(not np.isnat(_dates(numbers, layout)).any() for layout in layouts)


def _are_dates_with_mistakes(numbers: NDArray, dates: NDArray, layout: str, fit_any: NDArray) -> bool:
    """`dates` is the reading that most numbers fit, and `fit_any` marks those that fit some layout."""
    fit = ~np.isnat(dates)
    if fit.any() and not np.isnat(_dates(numbers, layout, any_day=True)).any():
        return True
    if not layout.startswith("%Y"):
        return bool(fit_any.mean() > 0.5 and _years_are_close(numbers, dates, layout))
    # Many order numbers start with their year. A run of them can fill one month but not two, and none
    # of them is a digit shorter or longer than the rest.
    if fit_any.all() or len(np.unique(dates[fit].astype("M8[M]"))) < 2:
        return bool(fit_any.all())
    misfits = numbers[~fit] / numbers[fit].mean()
    return bool(fit.mean() >= (0.5 if ((misfits < 0.2) | (misfits > 5)).all() else 0.9))


def refuse_pointed_months(texts: list[str]) -> None:
    """As numbers, 2023.1 and 2023.10 are equal, and 2023.11 comes before 2023.2."""
    months = [_YEAR_POINT_MONTH.fullmatch(text) for text in texts]
    if all(months):
        as_months = np.array([int(month[1]) * 12 + int(month[2]) for month in months if month])
        if not same_order(np.array([float(text.replace(",", ".")) for text in texts]), as_months):
            raise _undecided(max(range(len(texts)), key=lambda at: len(texts[at])), f"%Y{texts[0][4]}%m")
    elif tenths := {text[:-1] for text in texts if text.endswith(".10")}.intersection(texts):
        raise _undecided(texts.index(f"{min(tenths)}0"), "%G.%V")
    elif all(map(_TWO_POINT_TWO.fullmatch, texts)) and min(texts).startswith("0"):
        # A price has no leading zero, so 12.23 beside 01.24 is a month of 2023, or 31.01 a day of January.
        first, last = np.array([text.split(".") for text in texts], int).T
        if np.ptp(last) <= min(len(texts) / 2, 30) and not same_order(first * 100 + last, last * 100 + first):
            raise _undecided(texts.index(min(texts)), "%m.%y")


def _undecided(position: int, layout: str) -> Unreadable:
    return Unreadable(
        position,
        "may be a number or a date, and the two give different orders",
        advice=f"Pass date_format={layout!r} or the like (--date-format) for dates, or 'number' for numbers",
        layout=layout,
    )


def _years_are_close(numbers: NDArray, dates: NDArray, layout: str) -> bool:
    """Whether the years of a reading are as close together as those of real dates.

    Real dates share a few years. The last digits of order numbers, read as years, scatter over a century.
    """
    fitting = dates[~np.isnat(dates)]
    years = np.ptp(fitting.astype("M8[Y]").view(np.int64))
    if len(fitting) < len(dates) and "%y" in layout:
        return bool(years < min(len(fitting) / 2, 30))
    # Real dates may span many years too. But then their span in days is less than the span of the numbers,
    # once the digits of the time of day are cut off.
    span = np.ptp(numbers[~np.isnat(dates)]) // 100 ** len(re.findall("[HMS]", layout))
    return bool(years < max(span / 365, min(len(fitting) / 2, 30)))


def _dates(numbers: NDArray[np.int64], layout: str, any_day: bool = False) -> NDArray[np.datetime64]:
    """The numbers as dates of 1900 to 2099, or NaT. With `any_day`, every month has 31 days."""
    parts: dict[str, NDArray | int] = {"m": 1, "d": 1, "V": 1, "H": 0, "M": 0, "S": 0}
    rest = numbers
    for letter in layout[::-2]:
        rest, parts["Y" if letter == "G" else letter] = np.divmod(rest, 10_000 if letter in "YG" else 100)
    # As in strptime, years of two digits run from 1969 to 2068.
    year = np.asarray(parts["Y"] if "Y" in parts else (parts["y"] + 31) % 100 + 1969)
    month = ((year - 1970) * 12 + parts["m"] - 1).astype("M8[M]")
    day = month.astype("M8[D]") + (parts["d"] - 1)
    valid = (rest == 0) & (((year >= 1900) & (year < 2100)) | np.isin(day, OPEN_ENDS))
    valid &= any_day or day.astype("M8[M]") == month
    for letter, (low, high) in _RANGES.items():
        valid &= (parts[letter] >= low) & (parts[letter] <= high)
    seconds = ((parts["V"] - 1) * 7 * 24 + parts["H"]) * 3600 + parts["M"] * 60 + parts["S"]
    return np.where(valid, day.astype("M8[s]") + seconds, np.datetime64("NaT", "s"))
