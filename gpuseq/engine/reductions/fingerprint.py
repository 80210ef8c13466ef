"""Digests that tell whether a stored matrix belongs to a job.

They are part of the stored format, so they depend on nothing that varies between processes, machines or
releases. Item codes do vary: Python iterates a set of strings in another order in every process.
"""

import hashlib
import json
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.engine.job import Job
from gpuseq.measure import Measure
from gpuseq.sequences import Sequences
from gpuseq.weights import UNSEEN_WEIGHT

_ALL_CASES = 1 << 24
_SAMPLED_SIZES = 256
_SAMPLED_INTERSECTIONS = 64


def fingerprints(job: Job) -> dict[str, str]:
    """A digest each of the data and of the measure."""
    own = _item_signatures(job.X, job.Y)
    compared = (
        own if job.measure.hierarchy is None else _item_signatures(*map(job.measure.compared, (job.X, job.Y)))
    )
    return {"data": _digest(_data(job, own)), "measure": _digest(_measure(job, compared))}


def settings(measure: Measure) -> dict[str, Any]:
    """The measure as JSON, with a word in place of each function, the weights and the hierarchy."""
    named = ("kind", "cost", "insert", "delete", "normalize", "universe")
    values = {name: "function" if callable(value := getattr(measure, name)) else value for name in named}
    values["item_weights"] = None if measure.item_weights is None else "given"
    # Other measures name neither, so their digests are those of the first release.
    if measure.is_timed:
        values |= {"time_cost": measure.time_cost, "window": measure.window}
    return values if measure.hierarchy is None else values | {"hierarchy": "given"}


def plain_ids(X: Sequences) -> list[str | float]:
    """The ids as JSON: text and finite numbers as they are, anything else as it prints."""
    ids = (X.ids.astype(str) if X.ids.dtype.kind == "M" else X.ids).tolist()
    return [
        value
        if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
        else str(value)
        for value in ids
    ]


def _item_signatures(X: Sequences, Y: Sequences) -> dict[Hashable, int]:
    """For each item in use, the sum of a pseudorandom key of every set that holds it."""
    signatures: dict[Hashable, int] = {}
    for seed, side in ((b"rows", X), (b"columns", Y)):
        keys = np.frombuffer(hashlib.shake_128(seed).digest(8 * len(side.set_sizes)), "<u8")
        sums = np.zeros(len(side.items), np.uint64)
        np.add.at(sums, side.codes, np.repeat(keys, side.set_sizes))
        used = np.flatnonzero(sums)
        for code, total in zip(used.tolist(), sums[used].tolist(), strict=True):
            signatures[side.items[code]] = signatures.get(side.items[code], 0) + total
    return signatures


def _data(job: Job, signatures: dict[Hashable, int]) -> Iterator[Any]:
    for side in (job.X, job.Y):
        yield from (side.lengths, side.set_sizes, plain_ids(side))
    if job.x.times is not None and job.y.times is not None:
        # Adding 0 makes -0 the same as 0.
        yield from ((times + 0.0).view(np.int64) for times in (job.x.times, job.y.times))
    # Other types may print differently next time. The signatures alone already settle every distance.
    yield sorted((key, repr(item) if type(item) in (str, int) else "") for item, key in signatures.items())


def _measure(job: Job, signatures: dict[Hashable, int]) -> Iterator[Any]:
    """A user's function counts by what it returns for the sizes in the data, whatever its name or code."""
    measure, rule = job.measure, job.passes[0].rule
    yield settings(measure)
    if measure.hierarchy is not None:
        yield sorted(signatures.values())
    if (weights := measure.item_weights) is not None:
        yield sorted((key, weights.get(item, UNSEEN_WEIGHT)) for item, key in signatures.items())
    sizes = np.union1d(job.x.distinct_sizes, job.y.distinct_sizes)
    yield sizes
    if callable(measure.insert) or callable(measure.delete):
        yield from (rule.credit_a(sizes), rule.credit_b(sizes))
    if callable(measure.cost):
        yield from (rule.costs(*case) for case in _cases(sizes))


def _cases(sizes: NDArray[np.int64]) -> Iterator[tuple[NDArray, NDArray, int]]:
    """Every (c, p, q) that these sizes allow, or an even sample where those are too many."""
    sampled = (sizes + 1.0).sum() * len(sizes) > _ALL_CASES
    if sampled:
        sizes = sizes[np.unique(np.arange(_SAMPLED_SIZES + 1) * (len(sizes) - 1) // _SAMPLED_SIZES)]
    for q in sizes.tolist():
        smaller = np.minimum(sizes, q)
        if sampled:
            step, rest = np.divmod(smaller, _SAMPLED_INTERSECTIONS)
            parts = np.arange(_SAMPLED_INTERSECTIONS + 1)[:, None]
            yield parts * step + parts * rest // _SAMPLED_INTERSECTIONS, sizes, q
        else:
            yield np.minimum(np.arange(q + 1)[:, None], smaller), sizes, q


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        raw = part.astype("<i8").tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode()
        digest.update(len(raw).to_bytes(8, "little"))
        digest.update(raw)
    return digest.hexdigest()
