"""A hierarchy of items from a file."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from gpuseq.io.options import Options
from gpuseq.io.side_tables import read_columns
from gpuseq.io.tables.columns import is_placeholder
from gpuseq.io.values import read_json
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import pack
from gpuseq.sequences.spelling import respelled


def read_hierarchy(path: Path, columns: list[str], X: Sequences, encoding: str = "utf-8") -> Hierarchy:
    """For the items of `X`. `columns` names a table's items, and then its levels from the narrowest.

    With no `columns`, the file is a JSON object from item to parent, or a table of those two columns.
    """
    if columns:
        items, *levels = _table(path, Options(sequence=columns[0], steps=columns[1:], encoding=encoding))
        table = dict(zip(columns, [list(map(_spelling(items, X).get, items)), *levels], strict=True))
        hierarchy = Hierarchy.from_table(table, item=columns[0], levels=columns[1:])
    else:
        links = _json_links(path) if path.suffix.lower() == ".json" else _table_links(path, encoding)
        spelled, parents = _spelling(list(chain.from_iterable(links)), X), dict[Hashable, list]()
        for item, parent in links:
            if item is not None:
                parents.setdefault(spelled[item], []).append(spelled.get(parent))
        hierarchy = Hierarchy.from_parents(parents)
    if X.items and hierarchy.parents.keys().isdisjoint(X.items):
        raise ValueError(f"{path} gives no parent to any of the items in the data, such as {X.items[0]!r}")
    return hierarchy


def _json_links(path: Path) -> list[tuple]:
    parents = read_json(path)
    given = parents.items() if isinstance(parents, dict) else ()
    links = [(item, parent) for item, own in given for parent in (own if isinstance(own, list) else [own])]
    if not links or not all(isinstance(parent, str | int | None) for _, parent in links):
        raise ValueError(f'{path} must hold an object from item to parent, such as {{"brie": "cheese"}}')
    return links


def _table_links(path: Path, encoding: str) -> list[tuple]:
    # A header is read as one more link. It does no harm, whereas a first link taken for a header would.
    options = Options(sequence=0, steps=[1], header=False, encoding=encoding)
    return list(zip(*_table(path, options, most_columns=2), strict=True))


def _table(path: Path, options: Options, most_columns: int | None = None) -> list[list]:
    """The cells of the named columns, with None for blanks."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}, which should hold the hierarchy")
    # The encoding is that of the data, which may have come from elsewhere. Other text is rarely valid UTF-8.
    try:
        columns, width = read_columns(path, replace(options, encoding="utf-8"), "items and their ancestors")
    except ValueError:
        columns, width = read_columns(path, options, "items and their ancestors")
    if most_columns and width > most_columns:
        raise ValueError(
            f"{path} has {width} columns, not just an item and its parent: name the items' column and "
            "then the levels, from the narrowest, as in --levels product,type,department"
        )
    return [
        [None if isinstance(cell, str) and is_placeholder(cell) else cell for cell in cells]
        for cells in columns
    ]


def _spelling(names: list, X: Sequences) -> dict[Hashable, Hashable]:
    """Each name in the type of the data's items, since one file may hold 4020 and the other "4020"."""
    packed = pack([[[name for name in dict.fromkeys(names) if name is not None]]])
    return dict(zip(packed.items, respelled(packed, like=X.items).items, strict=True))
