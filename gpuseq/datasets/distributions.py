"""Distributions over whole numbers, for lengths, set sizes and items."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

# Bounds that nearly all trial draws miss are refused: they are surely a mistake, and redrawing would be slow.
_TRIALS, _MOST_OUTSIDE = 1000, 980


@dataclass(frozen=True)
class Distribution(ABC):
    """Draws are rounded, and drawn again until they lie from `low` to `high`, both included."""

    _: KW_ONLY
    low: int | None = None
    high: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            number = isinstance(value, Real) and 0 <= float(value) < math.inf
            if name not in ("low", "high") and not number:
                raise ValueError(f"{self}: {name} must be a finite number, 0 or more")
            if name in ("low", "high") and value is not None and not (number and value % 1 == 0):
                raise ValueError(f"{self}: {name} must be a whole number, 0 or more")

    def __str__(self) -> str:
        given = sorted(vars(self).items(), key=lambda pair: pair[0] in ("low", "high"))
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given if v is not None)})"

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, low: int, high: int) -> NDArray[np.floating]:
        """Values that are not yet rounded, and may lie outside the bounds."""


@dataclass(frozen=True)
class Normal(Distribution):
    mean: float
    sd: float

    def draw(self, rng: np.random.Generator, count: int, low: int, high: int) -> NDArray[np.floating]:
        return rng.normal(self.mean, self.sd, count)


@dataclass(frozen=True)
class LogNormal(Distribution):
    """A long tail to the right. `mean` and `sd` are those of the values, not of their logarithms."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean == 0:
            raise ValueError(f"{self}: mean must be more than 0")

    def draw(self, rng: np.random.Generator, count: int, low: int, high: int) -> NDArray[np.floating]:
        variance = 2 * math.log(math.hypot(1, self.sd / self.mean))
        return rng.lognormal(math.log(self.mean) - variance / 2, math.sqrt(variance), count)


@dataclass(frozen=True)
class Uniform(Distribution):
    low: int | None = None
    high: int | None = None

    def draw(self, rng: np.random.Generator, count: int, low: int, high: int) -> NDArray[np.floating]:
        return rng.uniform(low - 0.5, high + 0.5, count)


@dataclass(frozen=True)
class Zipf(Distribution):
    """The value of rank r (`low` has rank 1) has a weight of about `(r + shift) ** -exponent`."""

    exponent: float = 1
    shift: float = 0

    def draw(self, rng: np.random.Generator, count: int, low: int, high: int) -> NDArray[np.floating]:
        # Invert the continuous power law's distribution function, which needs no table of probabilities.
        start, power, uniform = self.shift + 0.5, 1 - self.exponent, rng.random(count)
        span = math.log1p((high - low + 1) / start)
        exponents = np.log1p(uniform * math.expm1(power * span)) / power if power else uniform * span
        return start * np.expm1(exponents) + (low - 0.5)


DistributionLike: TypeAlias = Distribution | int | str
BY_NAME: dict[str, type] = {kind.__name__.lower(): kind for kind in (Normal, LogNormal, Uniform, Zipf)}


def as_distribution(given: DistributionLike, name: str) -> Distribution:
    """A whole number is a constant, and text is a call as in Python: `normal(20, 4, high=40)`."""
    if isinstance(given, Distribution):
        return given
    if isinstance(given, Integral) or (isinstance(given, str) and given.strip().isdecimal()):
        return Uniform(int(given), int(given))
    expected = f"{name} must be a whole number or a distribution ({', '.join(BY_NAME)}), as in Normal(20, 4)"
    if not isinstance(given, str):
        raise TypeError(f"{expected}, or a list with one for each class; got {given!r}")
    kind, *arguments = re.findall(r"[^(),:]+", "".join(given.lower().split())) or [""]
    try:
        named = {key: float(value) for key, value in (a.split("=") for a in arguments if "=" in a)}
        return BY_NAME[kind](*(float(a) for a in arguments if "=" not in a), **named)
    except (KeyError, TypeError, ValueError) as error:
        reason = f": {error}" if kind in BY_NAME else ""
        raise ValueError(f"{expected}; got {given!r}{reason}") from None


class Sampler:
    """Draws whole numbers from a distribution, within bounds."""

    def __init__(self, given: DistributionLike, name: str, default_low: int, limit: int, why: str) -> None:
        """`limit` caps the distribution's own upper bound, and an error quotes `why` as the reason."""
        self.distribution = distribution = as_distribution(given, name)
        self.low = low = default_low if distribution.low is None else int(distribution.low)
        self.high = high = limit if distribution.high is None else min(limit, int(distribution.high))
        if low > high or len(self._attempt(np.random.default_rng(0), _TRIALS)[1]) > _MOST_OUTSIDE:
            bounds = f"{low:,} to {high:,}" + (f" ({why})" if high == limit else "")
            raise ValueError(f"{name} {given} seldom or never lies within its bounds, {bounds}")

    def _attempt(self, rng: np.random.Generator, count: int) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
        """Rounded draws, and the places of those that lie outside the bounds."""
        values = np.rint(self.distribution.draw(rng, count, self.low, self.high))
        return values, np.flatnonzero((values < self.low) | (values > self.high))

    def sample(self, rng: np.random.Generator, count: int) -> NDArray[np.int64]:
        values, outside = self._attempt(rng, count)
        while len(outside):
            values[outside], again = self._attempt(rng, len(outside))
            outside = outside[again]
        return values.astype(np.int64)
