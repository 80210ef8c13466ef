"""Generated look-alikes of the real files, at any count.

They follow the files' lengths, set sizes, item popularity and distinct items per sequence.
"""

from dataclasses import replace

from gpuseq import Sequences
from gpuseq.datasets import LogNormal, Normal, Zipf, make_sequences

SHAPES = {
    "MathOverflow": dict(
        length=LogNormal(13, 27, low=10, high=600),
        set_size=Normal(2.7, 1.4, high=5),
        item=Zipf(1.35, 8),
        n_items=1399,
        repeat=0.58,
        decay=0.95,
    ),
    "TMS": dict(
        length=Normal(16.5, 5, low=10, high=20),
        set_size=Normal(1.7, 1.4, high=5),
        item=Zipf(1.55, 17),
        n_items=1565,
        repeat=0.45,
        decay=0.8,
    ),
    "retail": dict(
        length=LogNormal(8, 14, low=4, high=350),
        set_size=LogNormal(24, 22, high=520),
        item=Zipf(1.05, 90),
        n_items=5739,
        repeat=0.4,
        decay=0.9,
    ),
    "contacts": dict(
        length=Normal(700, 340, low=100, high=1700),
        set_size=Zipf(1.8, high=4),
        item=Zipf(2, 300),
        n_items=242,
        repeat=0.92,
        decay=0.9,
    ),
    "synthetic": dict(length=Normal(20, 4), set_size=Normal(20, 4)),
}


def look_alike(name: str, count: int, mean_length: float | None = None, seed: int = 0) -> Sequences:
    """`count` sequences like the named file. `mean_length` stretches all lengths by one factor."""
    shape = SHAPES[name]
    if mean_length is not None:
        shape = shape | {"length": stretched(shape["length"], mean_length)}
    return make_sequences(count, **shape, seed=seed)


def stretched(length: Normal | LogNormal, mean: float) -> Normal | LogNormal:
    def by(factor: float) -> Normal | LogNormal:
        bounds = {
            key: max(1, round(value * factor)) for key in ("low", "high") if (value := getattr(length, key))
        }
        return replace(length, mean=length.mean * factor, sd=length.sd * factor, **bounds)

    # Bounds are whole numbers and cut the distribution, so the mean is not quite in step with the factor.
    factor = 1.0
    for _ in range(3):
        factor *= mean / make_sequences(2000, length=by(factor), set_size=0, seed=0).lengths.mean()
    return by(factor)
