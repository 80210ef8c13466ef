"""Time and hierarchies in the measure: python -m benchmarks.timed [rates long gaps taxonomy length]

Everything runs on one thread, and is timed by the processor's clock.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import gpuseq
from benchmarks.common import data_folder, hardware, markdown, real
from gpuseq import Hierarchy, Measure
from gpuseq.datasets import make_sequences

ENGINE = {"backend": "cpu", "workers": 1}


def least_seconds(runs: list[Callable[[], object]], rounds: int = 3) -> np.ndarray:
    """The runs take turns, so that a busy moment does not fall on one of them alone."""
    seconds = np.empty((rounds, len(runs)))
    for round_, place in np.ndindex(seconds.shape):
        start = time.process_time()
        runs[place]()
        seconds[round_, place] = time.process_time() - start
    return seconds.min(axis=0)


def households() -> gpuseq.Sequences:
    """A year of purchases, with a basket for each day."""
    file = data_folder() / "complete-journey" / "transactions.parquet"
    columns = {"sequence": "household_id", "time": "transaction_timestamp", "item": "product_id"}
    return gpuseq.read(file, **columns, period="day")


def rates() -> str:
    timed = {
        "`time_cost=0.1`": Measure(time_cost=0.1),
        "`time_cost=0.01`": Measure(time_cost=0.01),
        "`window=7`": Measure(window=7),
    }
    collections = {
        "Complete Journey, days": households(),
        "8,000 of TMS, positions": real("TMS")["TMS"][:8000],
    }
    calls = {"`cdist`": gpuseq.cdist, "`kneighbors`": partial(gpuseq.kneighbors, k=10)}
    rows = []
    for name, X in collections.items():
        for call_name, call in calls.items():
            runs = [partial(call, X, measure=measure, **ENGINE) for measure in (Measure(), *timed.values())]
            plain, *others = least_seconds(runs)
            rows.append([name, call_name, f"{plain:.2f} s", *(f"{plain / own:.2f}x" for own in others)])
    return markdown(("Data", "Call", "Without time", *timed), rows)


def long() -> str:
    X, measure = make_sequences(2, length=100_000, set_size=3, n_items=50, seed=0), Measure(window=100)
    a, b = X[0], X[1]
    calls = {
        "`distance`": partial(gpuseq.distance, a, b, measure),
        '`distance`, with `backend="numpy"`': partial(gpuseq.distance, a, b, measure, backend="numpy"),
        "`align`": partial(gpuseq.align, a, b, measure),
    }
    seconds = [f"{own:.2f}" for own in least_seconds(list(calls.values()), 2)]
    return markdown(("Two lists of 100,000 sets, `window=100`", "Seconds"), zip(calls, seconds, strict=True))


def paced(count: int, seed: int) -> gpuseq.Sequences:
    """Three classes whose sets come from one source, with random gaps of 7, 14 or 28 days on average."""
    X = make_sequences(3 * count, length=20, set_size=3, n_items=40, seed=seed)
    labels = np.arange(len(X)) % 3
    gaps = np.random.default_rng(seed).gamma(4, 7 * 2 ** labels[:, None] / 4, (len(X), 20))
    return gpuseq.pack(X, labels=labels, times=gaps.cumsum(axis=1).round())


def gaps() -> str:
    known, new = paced(300, seed=0), paced(300, seed=1)
    costs, accuracies = (0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1), []
    for cost in costs:
        votes = known.labels[gpuseq.kneighbors(new, known, k=3, measure=Measure(time_cost=cost), **ENGINE)[1]]
        # The nearest neighbour wins, unless the other two agree.
        guesses = np.where(votes[:, 1] == votes[:, 2], votes[:, 1], votes[:, 0])
        accuracies.append(f"{np.mean(guesses == new.labels):.2f}")
    return markdown(("`time_cost`", *map(str, costs)), [["3-NN accuracy", *accuracies]])


def taxonomy() -> str:
    products = pd.read_parquet(data_folder() / "complete-journey" / "products.parquet")
    levels = ["product_type", "product_category", "department"]
    X = households()
    first, second = X.between(None, "2017-07-01"), X.between("2017-07-01", None)
    both = (first.lengths > 0) & (second.lengths > 0)
    first, second = first[both], second[both]
    hierarchies = {
        "Products alone": None,
        "With product types": Hierarchy.from_table(products, item="product_id", levels=levels[:1]),
        "With all three levels": Hierarchy.from_table(products, item="product_id", levels=levels),
    }
    measures = {
        "Edit by length": Measure(normalize="length"),
        "Partial by length": Measure("partial", normalize="length"),
        "Bag": Measure("bag"),
    }
    rows = []
    for name, hierarchy in hierarchies.items():
        for weighing, weights in ("", None), (", and idf", gpuseq.idf(first, hierarchy)):
            rows.append([name + weighing])
            for plain in measures.values():
                measure = replace(plain, hierarchy=hierarchy, item_weights=weights)
                nearest = gpuseq.kneighbors(second, first, k=1, measure=measure, **ENGINE)[1][:, 0]
                rows[-1].append(f"{np.mean(nearest == np.arange(len(first))):.0%}")
    return markdown((f"Of {len(first)} households", *measures), rows)


def length() -> str:
    columns = {"sequence": "PATIENT", "time": "START", "stop": "STOP", "item": "CODE"}
    read = partial(gpuseq.read, data_folder() / "synthea-conditions.csv", **columns)
    # All their days would make 700 billion cells.
    collections = {
        "A set for each day, of every sixth patient": read(period="day")[::6],
        "A set for each month": read(period="month"),
        "A set for each change": read(),
    }
    measures = {
        '`"edit"`': Measure(),
        '`normalize="metric"`': Measure(normalize="metric"),
        '`normalize="length"`': Measure(normalize="length"),
        'Partial, `normalize="length"`': Measure("partial", normalize="length"),
    }
    rows = []
    for name, X in collections.items():
        apart = pdist(X.lengths[:, None])
        found = (spearmanr(gpuseq.pdist(X, measure=own, **ENGINE), apart)[0] for own in measures.values())
        rows.append([name, f"{X.lengths.min():,} to {X.lengths.max():,}", *(f"{own:.2f}" for own in found)])
    return markdown(("Active conditions", "Lengths", *measures), rows)


PARTS = {part.__name__: part for part in (rates, long, gaps, taxonomy, length)}
NEED_DATA = ("rates", "taxonomy", "length")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all"
    )
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    for name in names:
        lacks_data = name in NEED_DATA and data_folder() is None
        print(f"GPUSEQ_DATA is not set, so {name} is left out." if lacks_data else PARTS[name](), end="\n\n")
    print(hardware())
