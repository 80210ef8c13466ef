"""Join the tables of one or more files into `Sequences`."""

import re
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from gpuseq.io.options import Options
from gpuseq.io.tables import lists
from gpuseq.io.tables.columns import BLANK, Column, is_no_id, joined
from gpuseq.io.tables.events import KEEP, Events, cell_text, flattened, locate_in, one_for_each
from gpuseq.io.tables.grouping import grouped, sorted_ids
from gpuseq.io.tables.intervals import active_sets
from gpuseq.io.tables.timeline import Timeline
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import pack
from gpuseq.sequences.times import with_times
from gpuseq.support.limits import MAX_LENGTH, MAX_SET_SIZE
from gpuseq.support.text import excerpt

_POINTED_WHOLE = re.compile(r"^(-?[0-9]+)[.,]0+$", re.MULTILINE)
_ROUNDED = re.compile(r"^[1-9][.,][0-9]{1,5}E\+[1-9][0-9]$", re.MULTILINE)


def assemble(tables: list[Events], options: Options, notes: dict[str, str]) -> Sequences:
    """Join tables into sequences, and add to `notes` how. `tables` is emptied, to free the memory early."""
    _flatten_all(tables, options, notes)
    if not tables:
        return pack([], labels=None if options.label is None else [])
    ids = sorted_ids(_across_files([table.ids for table in tables], "ids"))
    labelled = [table.labels for table in tables if table.labels is not None]
    labels = _labels(tables, ids, _across_files(labelled, "labels")) if labelled else None
    timeline = None
    by_row = not options.wide and all(table.layout and table.layout.time is None for table in tables)
    if by_row or all(table.times.blanks().all() for table in tables):
        if by_row and (options.period or options.date_format or options.needs_times):
            raise ValueError("period=, stop=, origin= and date_format= need a column of times")
        keys = [np.concatenate([table.times.values for table in tables]) if by_row else np.empty(0, np.int64)]
        kept = np.broadcast_to(by_row, len(ids.codes))
    else:
        timeline = Timeline(tables, ids, options, notes)
        keys, kept = timeline.keys, timeline.kept
    notes["grouping"] = f"a set for each {'row' if by_row else _unit_of_time(options)}"
    names, owners = ids.values, ids.codes
    del ids
    # A row with no time only says that its sequence exists.
    if not kept.all():
        owners, parts = owners[kept], np.split(kept, np.cumsum(list(map(len, tables)))[:-1])
        tables[:] = [table.take(np.flatnonzero(part)) for table, part in zip(tables, parts, strict=True)]
    items = _across_files([table.items[0] for table in tables], "items")
    if not all(table.written for table in tables):
        if options.missing != "keep":
            _refuse_respelled_ids(names)
        if options.item_separator is None and "item cells" not in notes:
            lists.refuse_unsplit(items.values)
    tables.clear()

    vocabulary = tuple(items.values)
    lengths, offsets, codes, set_keys = (
        grouped(owners, len(names), keys.pop(), items.codes)
        if len(keys) == 1
        else active_sets(owners, names, keys.pop(0), keys.pop(), items.codes, options.period is not None)
    )
    del owners, items
    if lengths.max() > MAX_LENGTH or (len(codes) > MAX_SET_SIZE and np.diff(offsets).max() > MAX_SET_SIZE):
        raise ValueError(
            f"sequence {excerpt(names[int(lengths.argmax())])} has {lengths.max():,} sets, and the largest "
            f"set {np.diff(offsets).max():,} items; the limits are {MAX_LENGTH:,} and {MAX_SET_SIZE:,}"
        )
    times, origins, dated = timeline.times_of(lengths, set_keys) if timeline else (None, None, False)
    if timeline and origins is not None and timeline.gone.any():
        stay = ~timeline.gone
        lengths, origins, names = lengths[stay], origins[stay], list(compress(names, stay))
        labels = labels and list(compress(labels, stay))
    # The sets are sorted already, and `from_codes` would take as much memory again to make sure.
    X = Sequences(ragged.offsets_of(lengths), offsets, codes, vocabulary, np.empty(0), None)
    return with_times(pack(X, names, labels), times, origins, dated)


def _unit_of_time(options: Options) -> str:
    if options.period is not None:
        return options.calendar or f"period of {options.period}"
    return "step" if options.wide else "time" if options.stop is None else "change in the active items"


def _flatten_all(tables: list[Events], options: Options, notes: dict[str, str]) -> None:
    """Flatten each table where it stands in the list, and take out those that are left with no rows."""
    starts = ragged.offsets_of(list(map(len, tables))).tolist()
    tables[:] = [table.numbered(start) for table, start in zip(tables, starts, strict=False)]
    if options.wide:
        _refuse_repeated_ids(tables, options)
    if options.missing != "keep" and len(tables[0].items) > 1:
        columns = [column.compact().values for table in tables for column in table.items]
        _refuse_pointed(columns, "items", "columns", f"save them in one way, or pass {KEEP} to take them so")
    flat, gaps = zip(*(flattened(table, options) for table in tables), strict=True)
    tables[:] = filter(len, flat)
    notes |= {topic: text for table in flat for topic, text in table.notes.items()}
    notes["rows"] = f"{starts[-1]:,}"
    if count := sum(gap.rows for gap in gaps if gap):
        unit = "cell" if options.wide else "row"
        if options.missing != "skip":
            raise ValueError(
                f"{count:,} {unit}{' has' if count == 1 else 's have'} no id, time or item; "
                f"the first is {next(filter(None, gaps)).describe()}"
            )
        notes["rows"] += f"; skipped {count:,} {unit}{'s' * (count > 1)} for lack of an id, time or item"


def _refuse_repeated_ids(tables: list[Events], options: Options) -> None:
    ids = joined([table.ids for table in tables])
    repeats = ~ids.blanks() & (options.missing == "keep" or ~ids.holding(is_no_id))
    repeats[np.unique(ids.codes, return_index=True)[1]] = False
    if repeats.any():
        row = int(repeats.argmax())
        raise ValueError(
            f"{locate_in(tables, row)}: the id {cell_text(ids, row)} has another row, and a wide table has "
            "one for each sequence. Leave out sequence= (--sequence) to number the rows instead"
        )


def _refuse_respelled_ids(ids: Sequence) -> None:
    """Refuse ids that a program has rewritten, so that one became two, or two became one."""
    texts = {id for id in ids if isinstance(id, str)}
    all_texts, advice = "\n".join(texts), f"save them as they were typed, or pass {KEEP} to take them so"
    twins = [(id, str(id)) for id in ids if not isinstance(id, str)] if 0 < len(texts) < len(ids) else []
    if "." in all_texts or "," in all_texts:
        twins += sorted((match[0], match[1]) for match in _POINTED_WHOLE.finditer(all_texts))
        if rounded := _ROUNDED.findall(all_texts):
            raise ValueError(f"a spreadsheet has rounded ids such as {min(rounded)!r}: {advice}")
    for id, twin in twins:
        if twin in texts:
            raise ValueError(
                f"the ids are written like {id!r} in some rows and like {twin!r} in others, "
                f"so they would never match: {advice}"
            )


def _across_files(columns: list[Column], what: str) -> Column:
    if len(columns) > 1:
        columns = [column.compact() for column in columns]
        refuse_other_types([column.values for column in columns], what)
        return joined(columns)
    return columns[0].compact()


def refuse_other_types(files: Sequence[Sequence], what: str) -> None:
    """Refuse files whose values are of different types, and so cannot be equal."""
    kinds = [{isinstance(value, str) for value in values} for values in files]
    if {True} in kinds and {False} in kinds:
        raise ValueError(f"the {what} are text in some files and not in others, so they would never match")
    _refuse_pointed(files, what, "files", "save them all in one way")


def _refuse_pointed(parts: Sequence[Sequence], what: str, where: str, advice: str) -> None:
    """pandas writes whole numbers with a point in just those files or columns that have a gap."""
    pointed = [values for values in parts if all(str(value).endswith(".0") for value in values)]
    wholes = {value[:-2] for values in pointed for value in values if isinstance(value, str)}
    if wholes and (twins := wholes.intersection(chain.from_iterable(parts))):
        raise ValueError(
            f"the {what} are written like '{min(twins)}.0' in some {where} and like {min(twins)!r} in "
            f"others, so they would never match: {advice}"
        )


def _labels(tables: list[Events], ids: Column, labels: Column) -> list:
    """The one label of each sequence. Its other rows may be blank."""
    codes = labels.codes[rows := np.flatnonzero(~labels.blanks())]
    chosen = one_for_each(tables, ids, "label", rows, codes)
    return [None if at == BLANK else labels.values[codes[at]] for at in chosen.tolist()]
