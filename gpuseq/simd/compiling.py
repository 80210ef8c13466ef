"""Numba compilation with an on-disk cache that is safe to rely on.

Numba's own cache goes stale when a callee in another file changes, and never hits for closures over
compiled functions. Concurrent processes can mix up its files, and it raises if no folder is writable.
This cache keeps one file for each signature, named by everything that the code depends on.
It only ever saves time: whatever goes wrong with it, the function is compiled again.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core import event

from gpuseq.support.files import replacing
from gpuseq.support.memory import collector_paused

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Any = None, *, variant: object = None, **options: Any) -> Any:
    """`numba.njit`, releasing the GIL and cached.

    A function made by a factory must pass as `variant` something whose `str` tells its closures apart.
    """

    def decorate(function: Callable) -> Any:
        dispatcher = numba.njit(**_OPTIONS, **options)(_named(function, variant))
        # Compiling makes so many objects that collecting garbage among them adds a tenth to its time.
        dispatcher.compile = collector_paused()(dispatcher.compile)
        # This fails if no folder is writable, or if the private parts of Numba that it uses have changed.
        with suppress(Exception):
            dispatcher._cache = _cache_class()(function)
        return dispatcher

    return decorate if function is None else decorate(function)


def inlined(function: Any = None, *, variant: object = None) -> Any:
    """A helper that exists only inside compiled functions. It may not allocate, and counts no references."""

    def decorate(function: Callable) -> Any:
        options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
        return numba.njit(**options)(_named(function, variant))

    return decorate if function is None else decorate(function)


def on_compiling(notify: Callable[[], object]) -> AbstractContextManager:
    """Within this context, call `notify` whenever a function is about to be compiled, not just loaded."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


def _named(function: Callable, variant: object) -> Callable:
    if variant is not None:
        # Machine-code symbols and cache files are named after the function.
        digest = hashlib.sha256(str(variant).encode()).hexdigest()[:12]
        function.__qualname__ = f"{function.__name__}_{digest}"
    return function


@cache
def _cache_class() -> type:
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        def __init__(self, function: Callable) -> None:
            super().__init__(function)
            self._cache_file: Any = _Files(Path(self._cache_path))

        def _index_key(self, signature: Any, codegen: Any) -> str:
            sources = _fingerprint(self._py_func.__module__)
            described = repr((signature, codegen.magic_tuple(), numba.__version__, sources))
            return f"{self._impl.filename_base}.{hashlib.sha256(described.encode()).hexdigest()[:16]}.nbc"

        def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
            with suppress(Exception):
                return super().load_overload(*arguments, **keywords)

        def save_overload(self, *arguments: Any, **keywords: Any) -> None:
            with suppress(Exception):
                super().save_overload(*arguments, **keywords)

    return Cache


class _Files:
    """Each file starts with a checksum, because damaged machine code would crash the process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, key: str, data: Any) -> None:
        from numba.core.serialize import dumps

        content = dumps(data)
        with replacing(self.folder / key) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)

    def load(self, key: str) -> Any:
        stored = (self.folder / key).read_bytes()
        digest, content = stored[:32], stored[32:]
        return pickle.loads(content) if hashlib.sha256(content).digest() == digest else None


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source and of every gpuseq module that it draws on, however indirectly."""
    found, pending = {module_name}, [module_name]
    while pending:
        for value in list(vars(sys.modules[pending.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            is_ours = isinstance(name, str) and name.startswith("gpuseq.") and name not in found
            if is_ours and not hasattr(sys.modules[str(name)], "__path__"):
                found.add(str(name))
                pending.append(str(name))
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(found))
    return hashlib.sha256(b"".join(sources)).hexdigest()
