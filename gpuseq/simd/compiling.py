"""Numba compilation with an on-disk cache that is safe to rely on.

`cache=True` goes stale when a callee in another file changes, never hits for closures over compiled
functions, numbers its files in a way that concurrent processes can mix up, and raises where no folder is
writable. This cache keeps one file for each signature, named by everything that the code depends on.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Any = None, *, variant: object = None, **options: Any) -> Any:
    """`numba.njit`, releasing the GIL and cached.

    A function made by a factory must pass as `variant` something whose `str` tells its closures apart.
    """

    def decorate(function: Callable) -> Any:
        dispatcher = numba.njit(**_OPTIONS, **options)(_named(function, variant))
        with suppress(RuntimeError):  # no folder is writable, so every process compiles
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate if function is None else decorate(function)


def inlined(function: Any = None, *, variant: object = None) -> Any:
    """A helper that exists only inside compiled functions. It may not allocate, and counts no references."""

    def decorate(function: Callable) -> Any:
        options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
        return numba.njit(**options)(_named(function, variant))

    return decorate if function is None else decorate(function)


def _named(function: Callable, variant: object) -> Callable:
    if variant is not None:
        # Machine-code symbols and cache files are named after the function.
        digest = hashlib.sha256(str(variant).encode()).hexdigest()[:12]
        function.__qualname__ = f"{function.__name__}_{digest}"
    return function


class _Cache(FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, None)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        sources = _fingerprint(self._py_func.__module__)
        described = repr((signature, codegen.magic_tuple(), numba.__version__, sources))
        return f"{self._impl.filename_base}.{hashlib.sha256(described.encode()).hexdigest()[:16]}.nbc"

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk must not fail the computation
            super().save_overload(signature, data)


class _Files(IndexDataCacheFile):
    def save(self, key: str, data: Any) -> None:
        self._save_data(key, data)

    def load(self, key: str) -> Any:
        return self._load_data(key) if os.path.exists(self._data_path(key)) else None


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
