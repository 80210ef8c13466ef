"""Large things derived from a block, kept while the block lives and a shared budget allows."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from gpuseq.measure.blocks import Block

Value = TypeVar("Value")

_MOST_ENTRIES = 1 << 15
"""A tiny value still holds its key, which may be a rule that was made for one call."""


class BlockCache:
    """Least recently used first out. A value says its size by `nbytes`, or is a tuple of arrays."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._entries: OrderedDict[tuple[int, Hashable], tuple[Any, int, weakref.ref]] = OrderedDict()
        self._bytes = 0
        # Reentrant, because the garbage collector may report a dead block while the lock is held.
        self._lock = threading.RLock()

    def get(self, block: Block, name: Hashable, build: Callable[[], Value]) -> Value:
        key = (id(block), name)
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value: Any = build()
        size = value.nbytes if hasattr(value, "nbytes") else sum(getattr(x, "nbytes", 0) for x in value)
        size = max(size, self.budget // _MOST_ENTRIES)
        with self._lock:
            self._drop(key)
            self._entries[key] = value, size, weakref.ref(block, lambda _: self._drop(key))
            self._bytes += size
            while self._bytes > self.budget and self._entries:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        return value

    def _drop(self, key: tuple[int, Hashable]) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._bytes -= entry[1]
