"""Recommend each customer's next basket from what their neighbours bought, beside personal frequency.

    python examples/next_basket.py [FILE]

FILE is anything that `gpuseq.read` takes without options. Without one, customers are made up.
"""

import sys

import numpy as np
from scipy.sparse import csr_matrix

import gpuseq
from gpuseq.sklearn import BagOfItems

RECOMMENDED, NEIGHBORS, RECENT = 10, 50, 5


def made_up_customers(count: int = 800) -> gpuseq.Sequences:
    """Each has some favourites, and moves along one of four ranges, as from small nappies to large."""
    rng = np.random.default_rng(0)
    customers = []
    for _ in range(count):
        favourites, line, start = rng.choice(200, 6), rng.integers(4), rng.integers(10)
        customers.append(
            [
                {f"staple {item}" for item in rng.choice(favourites, 2)}
                | {f"range {line}, size {size}" for size in start + step + rng.integers(2, size=2)}
                for step in range(rng.integers(4, 10))
            ]
        )
    return gpuseq.pack(customers)


def recall(scores: np.ndarray, bought: np.ndarray) -> float:
    """The mean share of a basket that is among the items recommended for it."""
    best = np.argpartition(-scores, RECOMMENDED - 1, axis=1)[:, :RECOMMENDED]
    return float(np.mean(np.take_along_axis(bought, best, 1).sum(1) / bought.sum(1).clip(1)))


def main(X: gpuseq.Sequences) -> None:
    X = X[X.lengths >= 2]
    history, basket = X.sliced(0, -1), X.sliced(-1)
    bags = BagOfItems(binary=False).fit(X)

    def frequencies(part: gpuseq.Sequences) -> csr_matrix:
        """The share of each customer's baskets that hold each item."""
        return csr_matrix(bags.transform(part).multiply(1 / part.lengths[:, None]))

    # Some customers' last baskets are hidden. Those of the others are what the neighbours bought next.
    test, known = np.split(np.random.default_rng(0).permutation(len(X)), [min(len(X) // 5, 2000)])
    recent = history.sliced(-RECENT)
    measure = gpuseq.Measure(normalize="length")
    _, nearest = gpuseq.kneighbors(recent[test], recent[known], min(NEIGHBORS, len(known)), measure=measure)

    next_baskets = frequencies(basket[known])
    of_neighbors = sum(next_baskets[column] for column in nearest.T).toarray() / nearest.shape[1]
    # Popularity only breaks ties, which would otherwise go by the items' names.
    popular = 1e-3 * np.asarray(next_baskets.mean(0))
    personal = frequencies(history[test]).toarray() + popular
    bought = bags.transform(basket[test]).toarray()
    print(f"Recall of the last basket in {RECOMMENDED} items, for {len(test):,} customers:")
    for name, scores in {
        "popular items": np.broadcast_to(popular, bought.shape),
        "personal frequency": personal,
        "what neighbours bought next": of_neighbors + popular,
        "personal frequency and neighbours": personal + of_neighbors,
    }.items():
        print(f"{recall(scores, bought):7.3f}  {name}")


if __name__ == "__main__":
    main(gpuseq.read(sys.argv[1]) if len(sys.argv) > 1 else made_up_customers())
