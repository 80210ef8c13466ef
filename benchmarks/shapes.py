"""Generated look-alikes of the real files, at any count.

They follow the files' lengths, set sizes, item popularity and distinct items per sequence.
"""

from dataclasses import replace

from gpuseq import Sequences
from gpuseq.datasets import LogNormal, Normal, Zipf, make_sequences

SHAPES = {
    "MathOverflow": {
        "length": LogNormal(13, 27, low=10, high=600),
        "set_size": Normal(2.7, 1.4, high=5),
        "item": Zipf(1.35, 8),
        "n_items": 1399,
        "repeat": 0.58,
        "decay": 0.95,
    },
    "TMS": {
        "length": Normal(16.5, 5, low=10, high=20),
        "set_size": Normal(1.7, 1.4, high=5),
        "item": Zipf(1.55, 17),
        "n_items": 1565,
        "repeat": 0.45,
        "decay": 0.8,
    },
    "retail": {
        "length": LogNormal(8, 14, low=4, high=350),
        "set_size": LogNormal(24, 22, high=520),
        "item": Zipf(1.05, 90),
        "n_items": 5739,
        "repeat": 0.4,
        "decay": 0.9,
    },
    "contacts": {
        "length": Normal(700, 340, low=100, high=1700),
        "set_size": Zipf(1.8, high=4),
        "item": Zipf(2, 300),
        "n_items": 242,
        "repeat": 0.92,
        "decay": 0.9,
    },
    "synthetic": {"length": Normal(20, 4), "set_size": Normal(20, 4)},
}


def look_alike(name: str, count: int, mean_length: float | None = None, seed: int = 0) -> Sequences:
    """`count` sequences like the named file. `mean_length` stretches all lengths by one factor."""
    shape = SHAPES[name]
    if mean_length is not None:
        shape = shape | {"length": stretched(shape["length"], mean_length)}
    return make_sequences(count, **shape, seed=seed)


def stretched(length: Normal | LogNormal, mean: float) -> Normal | LogNormal:
    # Bounds are whole numbers and cut the distribution, so later steps leave them and correct the rest.
    for step in range(6):
        factor = mean / make_sequences(2000, length=length, set_size=0, seed=0).lengths.mean()
        bounds = {key: getattr(length, key) for key in ("low", "high") if step == 0}
        scaled = {key: max(1, round(bound * factor)) for key, bound in bounds.items() if bound}
        length = replace(length, mean=length.mean * factor, sd=length.sd * factor, **scaled)
    return length
