"""An alignment's steps in words, for its tables and its picture."""

from collections.abc import Hashable, Iterator
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, NamedTuple

from gpuseq.measure.hierarchy import written_path
from gpuseq.support.text import item_name

if TYPE_CHECKING:
    from gpuseq.alignment import Alignment, Step
    from gpuseq.alignment.related import Related

BOTH, RELATED, ONLY_A, ONLY_B = "in both", "related", "only in a", "only in b"


class Origin(NamedTuple):
    """The absolute time from which a sequence's times count; if `dated`, in days since 1970-01-01."""

    time: float = 0.0
    dated: bool = False

    def date(self, since: float | None) -> datetime | None:
        if since is None or not self.dated:
            return None
        try:
            # A float of days is good to some microseconds, so the last digits would be noise.
            return datetime(1970, 1, 1) + timedelta(milliseconds=round((self.time + since) * 86_400_000))
        except OverflowError:
            return None


class Place(NamedTuple):
    """Where a set stands: its date, time or position, and the time since the origin where that differs."""

    when: str
    since: str = ""

    def __str__(self) -> str:
        return f"{self.when} ({self.since})" if self.since else self.when


class Line(NamedTuple):
    """One step. `removed` and `added` leave out the items that are `related`."""

    step: "Step"
    places: tuple[Place | None, Place | None]
    is_timed: bool
    related: tuple["Related", ...]
    removed: frozenset
    added: frozenset

    def groups(self) -> dict[str, list[str]]:
        """The names of the step's items, under BOTH, RELATED, ONLY_A and ONLY_B."""
        related = [
            f"{' + '.join(names(a))} ~ {' + '.join(names(b))} (under {node_name(ancestor)})"
            for ancestor, a, b in self.related
        ]
        return {
            BOTH: names(self.step.kept),
            RELATED: related,
            ONLY_A: names(self.removed),
            ONLY_B: names(self.added),
        }


def lines(alignment: "Alignment", max_steps: int | None = None) -> Iterator[Line]:
    times = alignment.times
    for number, step in enumerate(alignment.steps[:max_steps]):
        a, b = map(_place, (step.position_a, step.position_b), times[number], alignment.origins)
        related = alignment.related[number]
        removed = step.removed.difference(*(match.items_a for match in related))
        added = step.added.difference(*(match.items_b for match in related))
        yield Line(step, (a, b), times[number] != (None, None), related, removed, added)


def _place(position: int | None, since: float | None, origin: Origin) -> Place | None:
    if position is None:
        return None
    if since is None:
        return Place(f"set {position}")
    if (date := origin.date(since)) is None:
        return Place(f"time {origin.time + since:.15g}", f"{since:+.10g}" if origin.time else "")
    when = date.date().isoformat() if date.time() == time() else date.isoformat(" ", "seconds")
    return Place(when.removesuffix(":00"), f"day {round(since, 2):.10g}" if origin.time else "")


def item_names(items: frozenset) -> dict[Hashable, str]:
    """The items in order, each with a name that is safe on a terminal and cannot be read as two items."""
    try:
        ordered = sorted(items)
    except TypeError:
        ordered = sorted(items, key=repr)
    return {item: item_name(item) for item in ordered}


def names(items: frozenset) -> list[str]:
    return list(item_names(items).values())


def node_name(node: Hashable) -> str:
    """An item or an ancestor. Those of `Hierarchy.from_table` are paths, and are written as such."""
    is_path = isinstance(node, tuple) and all(part is None or isinstance(part, str) for part in node)
    return item_name(written_path(node) if isinstance(node, tuple) and is_path else node)
