"""Piernik and Morzy's generator of labelled sequences of sets."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.datasets.distributions import DistributionLike, Normal, Sampler, Uniform, Zipf, as_distribution
from gpuseq.datasets.sets import NO_KEYS, RepeatedUnions, batches, completed_sets
from gpuseq.sequences import Sequences, ragged
from gpuseq.support.checks import whole_number
from gpuseq.support.limits import MAX_LENGTH, MAX_SET_SIZE
from gpuseq.support.memory import require_memory

MAX_ITEMS = MAX_SET_SIZE
MAX_SEQUENCES = 1_000_000_000
AUTHORS_SHAPE = Normal(20, 4)
REMEDY = "ask for fewer sequences, shorter ones or smaller sets"


def make_sequences(
    n_per_class: int | list[int] = 500,
    *,
    length: DistributionLike | list = AUTHORS_SHAPE,
    set_size: DistributionLike | list = AUTHORS_SHAPE,
    item: DistributionLike | list | None = None,
    n_items: int | list[int] = 500,
    drift: float | list[float] = 0,
    repeat: float | list[float] = 0,
    correlation: float | list[float] = 0.8,
    decay: float | list[float] = 0.5,
    seed: int | np.random.Generator | None = None,
) -> Sequences:
    """Generate sequences, class after class, labelled 0, 1, ...

    Give any argument but `seed` as a list to set it class by class; with no list there is one class.
    A distribution is `Normal`, `LogNormal`, `Uniform`, `Zipf`, its call as text, or a constant.

    Args:
        n_per_class: The number of sequences.
        length: The distribution of sets per sequence; 1 or more unless it has `low=0`.
        set_size: The distribution of items per set; 1 or more unless it has `low=0`.
        item: The distribution of items; by default `Normal(n_items / 2, n_items / 10)`.
        n_items: Items are the numbers 0 to `n_items - 1`.
        drift: How far the items move from a sequence's first set to its last, centred on its middle.
            Items that pass one end of the vocabulary come back at the other.
        repeat: The probability that a place in a set goes to an item from an earlier set. Above 0,
            this is Benson, Kumar and Tomkins's Correlated Repeated Unions model.
        correlation: The probability of taking each item of an earlier set, once that set is picked.
        decay: The set k places back is picked with a weight of `decay ** (k - 1)`.
        seed: The same seed gives the same sequences.
    """
    settings = _by_class(
        n_per_class=n_per_class, length=length, set_size=set_size, item=item, n_items=n_items,
        drift=drift, repeat=repeat, correlation=correlation, decay=decay,
    )  # fmt: skip
    classes = [_Class(**setting) for setting in settings]
    if isinstance(seed, Integral) and seed < 0:
        raise ValueError(f"seed must be 0 or more, got {seed}")
    rng = np.random.default_rng(seed)

    counts = [one.count for one in classes]
    require_memory((sum(counts), 6), np.int64, f"generating {sum(counts):,} sequences", REMEDY)
    lengths = [one.length.sample(rng, one.count) for one in classes]
    sequence_offsets = ragged.offsets_of(np.concatenate(lengths))
    require_memory((sequence_offsets[-1], 6), np.int64, f"generating {sequence_offsets[-1]:,} sets", REMEDY)
    sizes = [one.size.sample(rng, its.sum()) for one, its in zip(classes, lengths, strict=True)]
    set_offsets = ragged.offsets_of(np.concatenate(sizes))
    words = set_offsets[-1] + 10 * sequence_offsets[-1]  # the items, and the work arrays of each set
    require_memory((words,), np.int32, f"generating {set_offsets[-1]:,} items", REMEDY)

    codes = np.empty(set_offsets[-1], np.int32)
    for one, first in zip(classes, ragged.offsets_of(counts), strict=False):
        one.fill(rng, sequence_offsets[first : first + one.count + 1], set_offsets, codes)
    items = tuple(range(max(one.n_items for one in classes)))
    labels = np.repeat(np.arange(len(classes)), counts)
    return Sequences(sequence_offsets, set_offsets, codes, items, np.arange(len(labels)), labels)


def _by_class(**arguments: Any) -> list[dict[str, Any]]:
    # A tuple is refused later on: length=(20, 4) could mean two classes, or a mean and a deviation.
    lists = {name: value for name, value in arguments.items() if isinstance(value, list | np.ndarray)}
    counts = {len(value) for value in lists.values()} or {1}
    if len(counts) > 1 or 0 in counts:
        found = ", ".join(f"{len(value)} for {name}" for name, value in lists.items())
        raise ValueError(f"every list needs one value for each class; got {found}")
    return [arguments | {name: value[c] for name, value in lists.items()} for c in range(counts.pop())]


def _number(value: Any, name: str, low: float, high: float) -> Any:
    expected = f"{name} must be a number from {low:,} to {high:,}"
    if not isinstance(value, Real):
        raise TypeError(f"{expected}, or a list with one for each class; got {value!r}")
    if not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{expected}; got {value}")
    return value


class _Class:
    """The checked settings of one class."""

    def __init__(
        self, n_per_class: int, length: Any, set_size: Any, item: Any, n_items: int, drift: Any, **unions: Any
    ) -> None:
        self.n_items = n_items = whole_number("n_items", n_items, 1, MAX_ITEMS)
        item = Normal(n_items / 2, n_items / 10) if item is None else item
        self.item = Sampler(item, "item", 0, n_items - 1, f"n_items is {n_items:,}")
        largest = self.item.high - self.item.low + 1
        length = as_distribution(length, "length")
        if isinstance(length, Uniform | Zipf) and length.high is None:
            raise ValueError(f"length {length} needs an upper bound, high")
        self.count = whole_number("n_per_class", n_per_class, 0, MAX_SEQUENCES)
        self.length = Sampler(length, "length", 1, MAX_LENGTH, "the longest sequence allowed")
        self.size = Sampler(set_size, "set_size", 1, largest, "a set holds each possible item once at most")
        self.drift = _number(drift, "drift", -MAX_ITEMS, MAX_ITEMS)
        self.unions = RepeatedUnions(**{name: _number(value, name, 0, 1) for name, value in unions.items()})

    def fill(
        self, rng: np.random.Generator, sequence_offsets: NDArray, set_offsets: NDArray, codes: NDArray
    ) -> None:
        """Write the items of this class's sequences into `codes`."""
        first, lengths = sequence_offsets[0], np.diff(sequence_offsets)
        steps = np.repeat(lengths - 1, lengths)
        from_middle = ragged.positions(sequence_offsets - first) - steps / 2
        shifts = np.rint(self.drift * from_middle / np.maximum(steps, 1)).astype(np.int64)

        def write(sets: NDArray, position: int) -> None:
            def draw(rows: NDArray) -> NDArray:
                items = self.item.sample(rng, len(rows))
                return (items + shifts[sets - first][rows]) % self.n_items if self.drift else items

            offsets, members = ragged.select(set_offsets, sets)
            repeats = self.unions.repeats(rng, sets, position, set_offsets, codes) if position else NO_KEYS
            stop = self.n_items if self.drift else self.item.high + 1
            codes[members] = completed_sets(repeats, np.diff(offsets), draw, stop)

        # A set that repeats items needs the sets before it. With no repeats, all can be drawn at once.
        every_set = np.arange(first, sequence_offsets[-1])
        waves = _by_position(sequence_offsets) if self.unions.repeat else [every_set]
        for position, sets in enumerate(waves):
            for batch in batches(set_offsets[sets + 1] - set_offsets[sets]):
                write(sets[batch], position)


def _by_position(sequence_offsets: NDArray) -> Iterator[NDArray]:
    """All first sets, then all second sets, and so on."""
    sets, stops = sequence_offsets[:-1], sequence_offsets[1:]
    while (alive := sets < stops).any():
        yield sets[alive]
        sets, stops = sets[alive] + 1, stops[alive]
