"""Related items. Before costs are taken, each set gains the ancestors of its items."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any

import numpy as np

from gpuseq.sequences import Sequences, ragged, replaced
from gpuseq.sequences.ids import as_list
from gpuseq.sequences.packing import is_missing
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import require_memory


class Hierarchy:
    """The ancestors of items: a frozen value. Make one with `from_parents`, `from_prefixes` or `from_table`.

    Attributes:
        parents: The parents of each item, and of each node above the items.
        prefixes: The lengths of the prefixes that are a code's ancestors, longest first.
    """

    def __init__(self, *, parents: dict[Hashable, tuple], prefixes: tuple[int, ...] = ()) -> None:
        self.parents, self.prefixes = parents, prefixes

    @classmethod
    def from_parents(cls, parents: Mapping[Hashable, Any]) -> "Hierarchy":
        """From each item's parent, or a list of its parents. A parent may have a parent of its own.

        >>> Hierarchy.from_parents({"brie": "cheese", "cheese": "dairy"}).ancestors("brie")
        ('cheese', 'dairy')
        """
        if not hasattr(parents, "items") or hasattr(parents, "columns"):
            raise TypeError(
                f"from_parents takes a mapping from item to parent; got a {type(parents).__name__}. "
                "For a table, use Hierarchy.from_table"
            )
        links: dict[Hashable, tuple] = {}
        for item, given in parents.items():
            if isinstance(given, Mapping):
                raise TypeError(f"from_parents takes each item's parent, but {item!r} has a nested mapping")
            is_one = isinstance(given, Hashable) and not isinstance(given, frozenset)
            several = [given] if is_one else sorted(as_list(given), key=repr)
            if own := tuple(parent for parent in several if not _is_blank(parent)):
                links[item] = tuple(dict.fromkeys(links.get(item, ()) + own))
        try:
            TopologicalSorter(links).prepare()
        except CycleError as error:
            cycle = list(map(repr, error.args[1][::-1]))
            shown = " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]])
            raise ValueError(f"the hierarchy has a cycle, from item to parent: {shown}") from None
        return cls(parents=links)

    @classmethod
    def from_prefixes(cls, lengths: Iterable[int]) -> "Hierarchy":
        """For codes such as ICD's and ATC's: a code's ancestors are its first so many characters.

        >>> Hierarchy.from_prefixes([3, 5]).ancestors("428.22")
        ('428.2', '428')
        """
        checked = {whole_number("the length of a prefix", length) for length in as_list(lengths)}
        if not checked:
            raise ValueError("from_prefixes needs at least one length, as in [3, 5]")
        return cls(parents={}, prefixes=tuple(sorted(checked, reverse=True)))

    @classmethod
    def from_table(cls, frame: Any, *, item: str, levels: Sequence[str]) -> "Hierarchy":
        """From a table with a row for each item, and `levels` that run from the narrowest to the widest.

        Names repeat in such tables, so a node is its whole path: a tuple of names from the widest level
        down. An empty cell is no node.

        >>> table = {"product": ["brie"], "aisle": ["cheese"], "department": ["dairy"]}
        >>> Hierarchy.from_table(table, item="product", levels=["aisle", "department"]).ancestors("brie")
        (('dairy', 'cheese'), ('dairy',))
        """
        if not (names := as_list(levels)):
            raise ValueError("from_table needs at least one column in levels")
        paths: dict[Hashable, tuple] = {}
        for own, *cells in zip(*_columns(frame, [item, *names[::-1]]), strict=True):
            path = tuple(None if _is_blank(cell) else cell for cell in cells)
            if not _is_blank(own) and paths.setdefault(own, path) != path:
                raise ValueError(
                    f"the table puts the item {own!r} under both {paths[own]} and {path}. If both are right, "
                    "give pairs of item and parent instead (Hierarchy.from_parents)"
                )
        _refuse_widest_first(set(paths.values()), names)
        links: dict[Hashable, tuple] = {}
        for child, path in paths.items():
            for depth in range(len(path), 0, -1):
                if path[depth - 1] is not None:
                    links[child] = (path[:depth],)
                    child = path[:depth]
        return cls(parents=links)

    def ancestors(self, item: Hashable) -> tuple[Hashable, ...]:
        """Nearest first. An item that the hierarchy lacks has none."""
        if self.prefixes:
            return self._prefixes_of(item)
        found = list(self.parents.get(item, ()))
        seen = set(found)
        for node in found:  # The list grows while it is walked.
            found += (above := [parent for parent in self.parents.get(node, ()) if parent not in seen])
            seen.update(above)
        return tuple(found)

    def _prefixes_of(self, item: Hashable) -> tuple[Hashable, ...]:
        if isinstance(item, str):
            return tuple(item[:length] for length in self.prefixes if length < len(item))
        if not isinstance(item, int) or item < 0:
            raise ValueError(
                f"prefixes need codes that are text or whole numbers, but one item is {item!r}: read the "
                "codes as text, which also keeps 428.2 apart from 428.20"
            )
        return tuple(int(prefix) for prefix in self._prefixes_of(str(item)))  # type: ignore[call-overload]

    def named(self, name: Hashable) -> Hashable:
        """The node of a table that has this name, or this path as in "dairy / cheese"; or else the name."""
        if not isinstance(name, str) or name in self.parents:
            return name
        nodes = [node for node in dict.fromkeys(chain(*self.parents.values())) if isinstance(node, tuple)]
        paths = {node: written_path(node) for node in nodes if node}
        found = [node for node, path in paths.items() if path == name]
        found = found or [node for node in paths if str(node[-1]) == name]
        if len(found) > 1:
            shown = " and ".join(repr(paths[node]) for node in found[:2])
            raise ValueError(f"{len(found):,} nodes are named {name!r}, such as {shown}: give a whole path")
        return found[0] if found else name

    def expanded(self, X: Sequences) -> Sequences:
        """`X` with the ancestors of each item added to its set."""
        return X.prepared.get("expanded", lambda: self._expand(X), self)

    def _expand(self, X: Sequences) -> Sequences:
        # A few queries cut from a large collection still carry its whole vocabulary.
        used = np.flatnonzero(np.bincount(X.codes))
        items = [X.items[code] for code in used.tolist()]
        refuse_respelled(items, self.parents, "the sequences and the hierarchy")
        lineages = [(item, *self.ancestors(item)) for item in items]
        vocabulary = {node: code for code, node in enumerate(dict.fromkeys(chain(items, *lineages)))}
        counts = np.zeros(len(X.items), np.int64)
        counts[used] = list(map(len, lineages))
        nodes = np.fromiter(map(vocabulary.__getitem__, chain(*lineages)), np.int32, counts.sum())
        total = int(counts[X.codes].sum())
        require_memory((total, 4), np.int64, "adding the ancestors of these items", "use fewer levels")
        offsets, codes = ragged.take(ragged.offsets_of(counts), X.codes, nodes)
        set_offsets, codes = ragged.sorted_unique_rows(offsets[X.set_offsets], codes)
        return replaced(X, set_offsets=set_offsets, codes=codes, items=tuple(vocabulary))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Hierarchy) and vars(self) == vars(other))

    def __hash__(self) -> int:
        return hash((len(self.parents), self.prefixes))

    def __repr__(self) -> str:
        if self.prefixes:
            return f"Hierarchy.from_prefixes({sorted(self.prefixes)})"
        return f"<Hierarchy of {len(self.parents):,} items and nodes>"


def written_path(node: tuple) -> str:
    return " / ".join(str(part) for part in node if part is not None)


def as_hierarchy(value: Any) -> Hierarchy | None:
    if value is None or isinstance(value, Hierarchy):
        return value
    raise TypeError(
        "hierarchy must be a gpuseq.Hierarchy, such as Hierarchy.from_parents({item: parent}); "
        f"got a {type(value).__name__}"
    )


def _refuse_widest_first(paths: set[tuple], levels: list[str]) -> None:
    """Tables often list the widest level first. Taken in that order, a department's items share no node."""
    ends = {(path[0], path[-1]) for path in paths if path[0] is not None and path[-1] is not None}
    widest, narrowest = (len({pair[end] for pair in ends}) for end in (0, 1))
    if widest > max(2 * narrowest, len(ends) / 2, 8):
        raise ValueError(
            f"levels must run from the narrowest to the widest, but {levels[0]!r} has {narrowest:,} names "
            f"and {levels[-1]!r} has {widest:,}: turn them round"
        )


def _is_blank(cell: object) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and not cell.strip())


def _columns(frame: Any, names: list[str]) -> list[list]:
    """Of a mapping from name to column, or of any data frame."""
    if not isinstance(frame, Mapping):
        import narwhals

        table = narwhals.from_native(frame, pass_through=True)
        if not isinstance(table, narwhals.DataFrame | narwhals.LazyFrame):
            raise TypeError(
                f"from_table takes a data frame or a dict of columns; got a {type(frame).__name__}"
            )
        table = table.lazy().collect()
        frame = {name: table[name].to_list() if name in names else None for name in table.columns}
    for name in names:
        if name not in frame:
            raise ValueError(f"the table has no column {name!r}; it has {', '.join(map(repr, frame))}")
    return [as_list(frame[name]) for name in names]
