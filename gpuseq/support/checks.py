"""Checks of arguments that many calls share, so that all of them refuse the same things in the same words."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any


class NotWholeError(TypeError, ValueError):
    """2.5 is as much a wrong value as a wrong type, so callers may catch either."""


def require_known(what: str, name: object, known: Sequence[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(known)}")


def require_arguments(what: str, function: Callable, *names: str) -> None:
    """Refuse a function that cannot be called with just these arguments."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return  # Some functions written in C do not tell.
    try:
        signature.bind(*names)
    except TypeError:
        raise TypeError(
            f"{what} must be a function of ({', '.join(names)}); got one of {signature}"
        ) from None


def require_keywords(call: Callable, given: Iterable[str], receiver: Callable) -> None:
    """Check the keywords that `call` hands on to `receiver`, where they would fail late or not at all."""
    parameters = (p for function in (call, receiver) for p in inspect.signature(function).parameters.values())
    known = dict.fromkeys(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)
    for keyword in given:
        if keyword not in known:
            raise TypeError(f"{call.__name__} has no keyword {keyword!r}; it takes {', '.join(known)}")


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, if it is a Python or NumPy integer within the bounds. True and 2.0 are refused."""
    bounds = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    message = f"{name} must be a whole number {bounds}; got {value!r}"
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise NotWholeError(message)
    if int(value) < least or (most is not None and int(value) > most):
        raise ValueError(message)
    return int(value)
