"""What is worked out from a collection once, and kept for its later tiles and calls.

Nothing here takes a lock, because a process that forks while another thread holds one would hang on it.
Two threads may therefore build the same value at once. Both results are right.
"""

from collections.abc import Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar

from gpuseq.support.thresholds import thresholds

Value = TypeVar("Value")


class Memory(Protocol):
    """A place other than the host where bulky values lie: a GPU."""

    prepared_bytes: int


class Prepared:
    """Values by name. A packed collection owns one, so everything in it dies with the collection.

    A name holds one value. If it is asked for with another `depends_on`, such as another measure, the value
    is built again and replaces the old one.
    """

    def __init__(self, whole: "Prepared | None" = None) -> None:
        """The values of a part of a collection count against the budget of the `whole`."""
        self._values: dict[Hashable, tuple[object, Any]] = {}
        self._bulky: dict[Memory | None, tuple[dict, dict]] = {} if whole is None else whole._bulky
        self._part = object()
        self._room: list[int] = [0] if whole is None else whole._room

    def allow(self, host_bytes: int) -> None:
        """Let the bulky values on the host take this much, where that is more than the usual budget."""
        self._room[0] = host_bytes

    def get(self, name: Hashable, build: Callable[[], Value], depends_on: object = None) -> Value:
        """A value that stays for as long as the collection: one no larger than the collection itself."""
        kept = self._values.get(name)
        if kept is None:
            kept = self._values.setdefault(name, (depends_on, build()))
        if kept[0] is not depends_on and kept[0] != depends_on:
            kept = self._values[name] = depends_on, build()
        return kept[1]

    def get_bulky(
        self, name: Hashable, build: Callable[[], Value], depends_on: object = None, on: Memory | None = None
    ) -> Value:
        """An array, or a tuple of arrays. Past the budget, those that were used longest ago are dropped."""
        values, sizes = self._bulky.setdefault(on, ({}, {}))
        key = self._part, name
        kept = values.pop(key, None)
        if kept is not None and kept[0] == depends_on:
            values[key] = kept  # A dict keeps its order, so this is now the last to be dropped.
            return kept[1]
        value: Any = build()
        values[key], sizes[key] = (depends_on, value), _bytes_of(value)
        budget = on.prepared_bytes if on else max(thresholds().prepared_bytes, self._room[0])
        excess = sum(sizes.values()) - budget
        for oldest in list(values) if excess > 0 else ():
            if excess > 0:
                values.pop(oldest, None)
                excess -= sizes.pop(oldest, 0)
        return value


def _bytes_of(value: Any) -> int:
    return sum(map(_bytes_of, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


class cached_property(Generic[Value]):
    """As `functools.cached_property`, which in Python 3.11 takes a lock that all instances share."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
