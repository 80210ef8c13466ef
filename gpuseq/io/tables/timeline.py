"""From the times of rows to the keys that group them into sets, and from those to the times of the sets.

Origins are subtracted in whole ticks, so that a nanosecond in 2024 survives the step to floats.
"""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.io.tables.dates import is_open_end, period_numbers, period_starts, ranks
from gpuseq.io.tables.events import SKIP, Events, cell_in, cell_text, locate_in, one_for_each
from gpuseq.io.tables.times import NUMBER_FORMATS, Times, read_columns
from gpuseq.sequences import ragged
from gpuseq.sequences.times import ORIGINS
from gpuseq.support.text import excerpt

_DAYS_TO_A_STAND_IN = 3652


class Timeline:
    """Reads the columns of times, and adds to `notes` how.

    Attributes:
        kept: The rows that go into sets.
        gone: The sequences whose rows were all skipped.
        keys: For the kept rows, the keys of their times and, if they are intervals, of their stops.
    """

    def __init__(self, tables: list[Events], ids: Column, options: Options, notes: dict[str, str]) -> None:
        names = dict.fromkeys(["time", *(name for table in tables for name in table.extras if name != "row")])
        columns = {name: [table.column(name) for table in tables] for name in names}
        filled = {name: ~np.concatenate([part.blanks() for part in columns[name]]) for name in names}
        order = tables[0].declared_order
        order = order if all(table.declared_order == order for table in tables) else []
        found = read_columns(columns, order, options, partial(locate_in, tables))
        times, given = found["time"], found.get("origin", found["time"].of([]))
        _check_fit(times, options)
        notes["times"] = times.how + f"; only their order is known, as {times.doubt}" * bool(times.doubt)
        self._options, self._count, self.kept = options, len(ids.values), filled["time"]
        self.gone, self._holders = np.zeros(self._count, bool), np.empty(0, np.int64)
        if len(given.ticks):
            chosen = one_for_each(tables, ids, "origin", np.flatnonzero(filled["origin"]), given.ticks)
            self._holders = np.flatnonzero(chosen != BLANK)
            given = given.of(given.ticks[chosen[self._holders]])
        if options.calendar or "stop" in names:
            times, given = times.whole(), given.whole()
        self._given, self._scale, self.keys = given, times.of([]), [times.ticks]
        self._rule = options.origin if options.origin in ORIGINS and "origin" not in names else "first"

        if "origin" in names and options.origin is not None:
            self._skip(ids, self._without_origin(tables, ids, notes))
        if "stop" in names:
            stops = np.zeros(len(self.kept), np.int64)
            stops[filled["stop"]] = found["stop"].whole().ticks
            self._end_intervals(tables, ids, stops, filled["stop"], notes)
        self._distinct: NDArray | None = None
        if options.calendar:
            self.keys = [period_numbers(days, options.calendar) for days in self.keys]
        elif options.span:
            self._count_spans(ids.codes[self.kept], options.span)
        elif "position" in names and "stop" not in names:
            positions = np.zeros(len(self.kept), np.int64)
            positions[filled["position"]] = ranks(found["position"].ticks)
            self._distinct, places = np.unique(self.keys[0], return_inverse=True)
            self.keys = [places << 32 | positions[self.kept]]

    def _without_origin(self, tables: list[Events], ids: Column, notes: dict[str, str]) -> NDArray:
        lacking = self.kept & ~np.isin(ids.codes, self._holders)
        count, row = len(np.unique(ids.codes[lacking])), int(lacking.argmax())
        if count and self._options.missing != "skip":
            raise ValueError(
                f"{count:,} sequence{' has' if count == 1 else 's have'} no origin in any row; the first is "
                f"{cell_text(ids, row)}, at {locate_in(tables, row)}. Pass {SKIP} to leave such sequences out"
            )
        notes["origin"] = f"the column {excerpt(self._options.origin)}"
        notes["origin"] += f"; skipped {count:,} sequence{'s' * (count > 1)} with none" * bool(count)
        return lacking

    def _skip(self, ids: Column, rows: NDArray[np.bool_]) -> None:
        if rows.any():
            self.keys, self.kept = [keys[~rows[self.kept]] for keys in self.keys], self.kept & ~rows
            self.gone[ids.codes[rows]] = True
            self.gone[ids.codes[self.kept]] = False

    def _end_intervals(
        self, tables: list[Events], ids: Column, stops: NDArray, has_stop: NDArray, notes: dict[str, str]
    ) -> None:
        def count(chosen: NDArray) -> int:
            """A row of several items has become several rows, and still counts once."""
            rows = np.concatenate([table.column("row").values for table in tables])[chosen]
            return int(np.count_nonzero(np.bincount(rows)))

        backward = self.kept & has_stop
        backward[self.kept] &= stops[self.kept] < self.keys[0]
        wrong, row = count(backward), int(backward.argmax())
        if wrong and self._options.missing != "skip":
            raise ValueError(
                f"{wrong:,} row{' has' if wrong == 1 else 's have'} a stop before the start; the first is "
                f"{locate_in(tables, row)} (start {cell_in(tables, 'time', row)}, stop "
                f"{cell_in(tables, 'stop', row)}). Pass {SKIP} to leave such rows out"
            )
        self._skip(ids, backward)
        stand_ins = self._stand_ins(stops) & has_stop & self.kept
        has_stop = has_stop & ~stand_ins
        notes["intervals"] = f"{count(self.kept):,}, of which {count(self.kept & ~has_stop):,} had no stop"
        if stand_ins.any():
            example = cell_in(tables, "stop", int(stand_ins.argmax()))
            notes["intervals"] += f", counting {count(stand_ins):,} with a date such as {example}"
        notes["intervals"] += f"; skipped {wrong:,} with a stop before the start" * bool(wrong)
        owners, is_open = ids.codes[self.kept], ~has_stop[self.kept]
        stops = np.where(is_open, self.keys[0], stops[self.kept])
        stops[is_open] = _extremes(np.maximum, owners, stops, self._count)[owners[is_open]]
        self.keys.append(stops)

    def _stand_ins(self, stops: NDArray) -> NDArray[np.bool_]:
        """The stops that mean "not ended". Among starts that are nearly as late, they are ordinary days."""
        if not self._scale.dated or not len(self.keys[0]):
            return np.zeros(len(stops), bool)
        far = stops > self.keys[0].max() + _DAYS_TO_A_STAND_IN
        far[far] = is_open_end(stops[far].view("M8[D]"))
        return far

    def _count_spans(self, owners: NDArray, span: float) -> None:
        """Periods of `span` days or units count from the origin, so that must be known before the sets."""
        (*columns, given), per_unit = _on_one_scale([*map(self._scale.of, self.keys), self._given])
        origins = self._origins_among(owners, columns[0], columns[-1], given)
        self._origins, step = _in_units(origins, per_unit), span * per_unit
        for at, ticks in enumerate(columns):
            since = ticks - origins[owners]
            if since.dtype.kind == "i" and step.is_integer() and step < 2**63:
                self.keys[at] = since // int(step)
            else:
                # As floats, 8.2 - 1.2 falls just short of 7.
                self.keys[at] = Times(_in_units(since, step).round(9)).whole().ticks

    def _origins_among(self, owners: NDArray, firsts: NDArray, lasts: NDArray, given: NDArray) -> NDArray:
        origins = np.zeros(self._count, firsts.dtype)
        if self._rule != "calendar":
            extreme, ticks = (np.maximum, lasts) if self._rule == "last" else (np.minimum, firsts)
            origins = _extremes(extreme, owners, ticks, self._count)
        origins[self._holders] = given
        return origins

    def times_of(self, lengths: NDArray, keys: NDArray) -> tuple[NDArray, NDArray, bool]:
        """The times of the sets that have these keys, the origins, and whether those are dates."""
        options, dated = self._options, self._scale.dated
        if self._scale.doubt:
            return np.full(len(keys), np.nan), np.zeros(self._count), False
        if options.span:
            return keys * options.span, self._origins, dated
        if options.calendar:
            keys = period_starts(keys, options.calendar)
        elif self._distinct is not None:
            keys = self._distinct[keys >> 32]
        (ticks, given), per_unit = _on_one_scale([self._scale.of(keys), self._given])
        owners, offsets = np.flatnonzero(lengths), ragged.offsets_of(lengths)
        origins = self._origins_among(owners, ticks[offsets[owners]], ticks[offsets[owners + 1] - 1], given)
        ticks -= np.repeat(origins, lengths)
        return _in_units(ticks, per_unit), _in_units(origins, per_unit), dated


def _check_fit(times: Times, options: Options) -> None:
    if times.doubt and options.needs_times:
        raise ValueError(f"stop=, origin= and such a period= need the times themselves, but {times.doubt}")
    if options.period and not times.in_days and not str(options.period)[-1].isdigit():
        raise ValueError(
            f"period={options.period!r} needs dates, but the times are numbers: give the period as a number, "
            f"or set date_format= (--date-format) to {', '.join(NUMBER_FORMATS[1:])} or a pattern like '%Y%m'"
        )
    if options.calendar and not times.dated:
        raise ValueError(f"period={options.period!r} needs dates: for durations, give days, such as '7d'")


def _extremes(extreme: np.ufunc, owners: NDArray, ticks: NDArray, count: int) -> NDArray:
    """The least or greatest of each sequence's ticks, or 0 if it has none."""
    found = np.zeros(count, ticks.dtype)
    found[owners] = ticks
    extreme.at(found, owners, ticks)
    return found


def _on_one_scale(columns: list[Times]) -> tuple[list[NDArray], int]:
    """The columns in the finest of their ticks, and in a type in which no difference overflows."""
    used = [times for times in columns if len(times.ticks)]
    per_unit = max((times.per_unit for times in used), default=1)
    kinds = {times.ticks.dtype.kind for times in used}
    kind: type = object if "O" in kinds else np.float64
    if kinds <= {"i", "u"}:
        ends = [int(end(t.ticks)) * (per_unit // t.per_unit) for t in used for end in (np.min, np.max)]
        kind = np.int64 if max([0, *ends]) - min([0, *ends]) < 2**63 else object
    typed: list = [(times.ticks.astype(kind, copy=False), per_unit // times.per_unit) for times in columns]
    if "O" in kinds:
        typed = [(np.frompyfunc(Fraction, 1, 1)(ticks), factor) for ticks, factor in typed]
    return [ticks * factor if factor > 1 else ticks for ticks, factor in typed], per_unit


def _in_units(ticks: NDArray, per_unit: float) -> NDArray[np.float64]:
    return (ticks / per_unit).astype(np.float64, copy=False)
