"""Times that look like numbers, and the rarer spellings of dates. Each goes through every kind of source."""

import random
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpuseq
from tests.io.helpers import COLUMNS
from tests.io.test_tables import sets_at


def sets_of(times, **options):
    frame = pd.DataFrame({"customer": 1, "date": times, "sku": range(len(times))})
    return gpuseq.from_events(frame, **COLUMNS, **options)[0]


@pytest.fixture(params=["csv", "text", "numbers", "floats", "parquet"])
def read_digits(request, tmp_path):
    """Read times that are given as text. As numbers, they lose their leading zeros."""

    def read(texts, **options):
        if request.param == "csv":
            return sets_at(tmp_path, texts, **options)
        as_number = float if request.param == "floats" or "." in texts[0] else int
        times = texts if request.param == "text" else list(map(as_number, texts))
        if request.param != "parquet":
            return sets_of(times, **options)
        pl.DataFrame({"customer": 1, "date": times, "sku": range(len(times))}).write_parquet(
            tmp_path / "a.pq"
        )
        return gpuseq.read(tmp_path / "a.pq", **COLUMNS, **options)[0]

    return read


def in_turn(count):
    return [{position} for position in range(count)]


@pytest.mark.parametrize(
    "times",
    [
        "31012024 01022024 15032024",
        "12312023 01152024 02012024",
        "310120241200 010220240900 010220241000",
        "31012024120059 01022024090000 15032024000000",
        "20231231 20240101 20240102",
        "11.2023 12.2023 1.2024",
        "10.2020 12.2020 01.2021",
    ],
)
def test_dates_written_as_digits_are_in_date_order(read_digits, times):
    assert read_digits(times.split()) == in_turn(3)


@pytest.mark.parametrize("bad", ["30022024", "31132024", "99999999", "0", "01142024"])
def test_one_bad_date_among_digits_is_named(read_digits, bad):
    with pytest.raises(ValueError, match=f"(line 5|row 3).*{bad.lstrip('0')}.*no date like the others"):
        read_digits(["31012024", "01022024", "15032024", bad])


@pytest.mark.parametrize(
    "times", ["31012024 30022024", "20240131 20240201 20240230", "20240131 20240201 20240315 2024031"]
)
def test_one_bad_date_among_few_is_named(read_digits, times):
    with pytest.raises(ValueError, match=f"'{times.split()[-1]}' is no date like the others"):
        read_digits(times.split())


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%d%m%Y"])
def test_the_last_day_of_9999_is_a_date(read_digits, pattern):
    days = [*(date(2024, month, 25 - month) for month in range(1, 13)), date.max]
    assert read_digits([day.strftime(pattern) for day in days]) == in_turn(13)


def test_a_bad_cell_does_not_turn_short_dates_into_numbers(read_digits):
    with pytest.raises(ValueError, match="may be a number or a date"):
        read_digits(["310124", "010224", "150324", "300224"])


def test_one_bad_date_among_year_first_digits_is_named(read_digits):
    with pytest.raises(ValueError, match="20241301"):
        read_digits([*(f"2024{month:02}15" for month in range(1, 13)), "20241301"])


@pytest.mark.parametrize(
    ("times", "pattern"),
    [
        ("310124 010224 150324", "%d%m%y"),
        ("123123 011524 020124", "%m%d%y"),
        ("991230 991231 000101", "%y%m%d"),
        ("3101241200 0102240900 1503241000", "%d%m%y%H%M"),
        (" ".join(f"01{month:02}{year}" for year in range(15, 24) for month in range(1, 13)), "%d%m%y"),
        ("112023 122023 012024", "%m%Y"),
        ("20239 202310 20241", "%Y%m"),
        ("512023 522023 012024", "%V%G"),
        ("2023.1 2023.2 2023.11", "%Y.%m"),
    ],
    ids=lambda value: value[:20],
)
def test_where_numbers_and_dates_differ_the_format_is_asked_for(read_digits, times, pattern):
    times = times.split()
    with pytest.raises(ValueError, match=r"may be a number or a date.*date_format=.*'number'"):
        read_digits(times)
    assert read_digits(times, date_format=pattern) == in_turn(len(times))
    as_numbers = [{int(at)} for at in np.argsort(list(map(float, times)))]
    assert read_digits(times, date_format="number") == as_numbers


def test_months_with_a_decimal_comma_or_a_short_year(tmp_path):
    assert sets_at(tmp_path, ["10,202", "12,2023", "1,2024"]) == in_turn(3)
    with pytest.raises(ValueError, match=r"'01\.24' may be a number or a date"):
        sets_at(tmp_path, ["11.23", "12.23", "01.24"])
    assert sets_at(tmp_path, ["08.30", "09.00", "10.15"]) == in_turn(3)
    with pytest.raises(ValueError, match="line 3: the time '010224'"):
        sets_at(tmp_path, ["310124", "010224"])


def test_january_and_october_never_merge(tmp_path):
    with pytest.raises(ValueError, match=r"line 4: the time '2023\.10' may be a number or a date"):
        sets_at(tmp_path, ["2023.1", "2023.2", "2023.10"])
    assert sets_at(tmp_path, ["2023.1", "2023.2", "2023.10"], date_format="%Y.%m") == in_turn(3)
    assert sets_of([2023.09, 2023.10, 2023.11], date_format="%Y.%m") == in_turn(3)


ORDINARY = {
    "order numbers": lambda rng: rng.randrange(100_000, 130_000),
    "long order numbers": lambda rng: rng.randrange(10_000_000, 13_000_000),
    "order numbers that start with a year": lambda rng: 20_240_000 + rng.randrange(1500),
    "years": lambda rng: rng.randrange(1950, 2030),
    "months": lambda rng: rng.randrange(2010, 2013) * 100 + rng.randrange(1, 13),
    "Unix seconds": lambda rng: rng.randrange(1_701_000_000, 1_713_000_000),
    "Unix midnights": lambda rng: 86_400 * rng.randrange(19_690, 19_820),
    "Unix milliseconds": lambda rng: rng.randrange(10**12, 18 * 10**11),
    "days since 1970": lambda rng: rng.randrange(20_100, 21_300),
    "a spreadsheet's days": lambda rng: rng.randrange(40_100, 41_300),
    "prices": lambda rng: rng.randrange(100, 1300) / 100,
    "decimal years": lambda rng: rng.randrange(8000, 8100) / 4,
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_numbers_stay_numbers(read_digits, kind):
    rng = random.Random(0)
    for count in 12, 40, 400:
        numbers = sorted({ORDINARY[kind](rng) for _ in range(count)})
        assert read_digits(list(map(str, numbers))) == in_turn(len(numbers))


@pytest.mark.parametrize("first", [100_190, 101_001, 10_011_990, 20_240_101, 20_095, 111_980])
def test_a_run_of_numbers_stays_numbers(first):
    for count in 5, 30, 300:
        assert sets_of(list(range(first, first + count))) == in_turn(count)


@pytest.mark.parametrize("pattern", ["%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y", "%y%m%d", "%m%Y", "%d%m%Y%H%M"])
def test_any_dates_as_digits_are_in_order_or_refused(pattern):
    rng, outcomes = random.Random(0), set()
    for _ in range(60):
        start, days = date(rng.randrange(1995, 2025), 1, 1), rng.choice([60, 400, 4000])
        dates = sorted(start + timedelta(rng.randrange(days)) for _ in range(rng.choice([3, 10, 100])))
        times = list(dict.fromkeys(int(day.strftime(pattern)) for day in dates))
        try:
            outcomes.add(sets_of(times) == in_turn(len(times)))
        except ValueError as error:
            outcomes.add("date_format=" in str(error))
        assert sets_of(times, date_format=pattern) == in_turn(len(times))
    assert outcomes == {True}


@pytest.mark.parametrize(
    ("times", "pattern"),
    [
        ("2023-W52,2024-W02,2024-W10", None),
        ("2020W53,2021W01,2021W2", None),
        ("2024-W02-7,2024-W10-1,2024-W10-2", None),
        ("2023-W52,2024-W02,2024-W10", "%Y-W%W"),
        ("2023-52,2024-02,2024-10", "%Y-%U"),
        ("53/2020,01/2021,10/2021", "%V/%Y"),
        ("20210503T0915,20210503T1000,20210504T0800", None),
        ("20210503T091500Z,20210503T091501Z,20210503T121500+0200", None),
        ("2023Q4,2024Q1,2024Q2", None),
        ("Q4 2023,Q1 2024,Q2 2024", None),
        ("2023-12-25/2023-12-31,2024-01-01/2024-01-07,2024-01-08/2024-01-14", None),
    ],
)
def test_weeks_quarters_and_compact_times(tmp_path, times, pattern):
    assert sets_at(tmp_path, times.split(",")[::-1], date_format=pattern) == in_turn(3)[::-1]


@pytest.mark.parametrize(
    ("times", "pattern", "message"),
    [
        (["1704067200", "1706745600"], "unix-ms", "line 3.*too small for unix-ms.*2024-02-01 as unix"),
        (["45292", "45323"], "unix", "too small for unix.*as excel"),
        (["2020-W53", "2021-W01"], "%Y-W%W", "line 2.*does not fit"),
        (["2021-W53", "2022-W01"], None, "line 2"),
        (["31/01/2024"], "%d/%M/%Y", "the month is %m"),
        (["31/01/2024 01:00 PM"], "%d/%m/%Y %H:%M %p", "%I"),
        (["2024-01-31"], "number", "line 2.*not a number"),
    ],
)
def test_a_format_that_would_merge_or_misorder_times_is_refused(tmp_path, times, pattern, message):
    with pytest.raises(ValueError, match=message):
        sets_at(tmp_path, times, date_format=pattern, period="day")


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q", "Y"])
def test_periods(tmp_path, frequency):
    periods = pd.period_range("2023-12", periods=12, freq=frequency)[::-1]
    assert sets_of(periods) == sets_at(tmp_path, periods) == in_turn(12)[::-1]
    pd.DataFrame({"customer": 1, "date": periods, "sku": range(12)}).to_parquet(tmp_path / "a.parquet")
    assert gpuseq.read(tmp_path / "a.parquet", **COLUMNS)[0] == in_turn(12)[::-1]


@pytest.mark.parametrize(
    "order", [["low", "mid", "high"], ["a", "b", "c"], ["11", "12", "1"], ["1", "2", "3+"]]
)
def test_ordered_categories(tmp_path, order):
    frame = pd.DataFrame({"customer": 1, "date": pd.Categorical(order[::-1], order, True), "sku": [2, 1, 0]})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    assert gpuseq.read(tmp_path / "a.parquet", **COLUMNS)[0] == in_turn(3)
    for source in frame, pl.from_pandas(frame).cast({"date": pl.String}).cast({"date": pl.Enum(order)}):
        assert gpuseq.from_events(source, **COLUMNS)[0] == in_turn(3)


def test_bins_are_ordered_categories():
    assert sets_of(pd.cut([1, 5, 15], [0, 2, 10, 20])[::-1]) == in_turn(3)[::-1]


def test_categories_in_the_order_of_the_alphabet_are_still_read_as_dates():
    assert sets_of(pd.Categorical(["31/01/2024", "01/02/2024"], ordered=True)) == in_turn(2)
    with pytest.raises(ValueError, match="neither a number nor a date"):
        sets_of(pd.Categorical(["low", "high"]))
    for times, cause in ("01/02/2024 02/01/2024", "ambiguous"), ("13/02/2024 30/02/2024", "does not fit"):
        with pytest.raises(ValueError, match=cause):
            sets_of(pd.Categorical(times.split(), ordered=True))
