"""What each measure costs beside Jaccard edit distance, and plain sets against peers.

    python -m benchmarks.measures

Everything runs on one thread, since the peers have no more.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import pairwise_distances

import gpuseq
from benchmarks.common import best_seconds, cells, hardware, markdown, real
from benchmarks.shapes import look_alike
from gpuseq import Measure, Sequences

ONE_CORE = {"backend": "cpu", "workers": 1}
ROUNDS = 3


def tversky(common, size_a, size_b):
    return 1 - common / (common + 0.8 * (size_a - common) + 0.2 * (size_b - common))


def variants(X: Sequences) -> dict[str, Measure]:
    return {
        "Jaccard": Measure(),
        "Dice": Measure(cost="dice"),
        "overlap": Measure(cost="overlap"),
        "containment": Measure(cost="containment"),
        "partial": Measure("partial"),
        '`normalize="length"`': Measure(normalize="length"),
        '`normalize="metric"`': Measure(normalize="metric"),
        "cosine": Measure(cost="cosine"),
        "lift": Measure(cost="lift", universe=len(X.items)),
        "idf weights": Measure(item_weights=gpuseq.idf(X)),
        "a cost function (Tversky)": Measure(cost=tversky),
        "insert and delete by size": Measure(insert=np.sqrt, delete=np.sqrt),
    }


def fastest(runs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds for each run. They take turns, so that a busy spell of the machine favours none."""
    rounds = [[best_seconds(run, budget=0.05, least=1) for run in runs.values()] for _ in range(ROUNDS)]
    return dict(zip(runs, np.min(rounds, axis=0), strict=True))


def rates(X: Sequences) -> dict[str, str]:
    measures = variants(X)
    seconds = fastest({name: partial(gpuseq.cdist, X, measure=m, **ONE_CORE) for name, m in measures.items()})
    rate = {name: cells(X) * (1 if m.is_symmetric else 2) / seconds[name] for name, m in measures.items()}
    return {name: f"{rate[name] / 1e9:.1f} ({rate[name] / rate['Jaccard']:.2f}x)" for name in measures}


def scipy_jaccard(sets: csr_array) -> np.ndarray:
    common, sizes = (sets @ sets.T).toarray(), sets.sum(axis=1)
    return common / (sizes[:, None] + sizes - common)


def plain_sets(X: Sequences) -> list[str]:
    """Every contender is handed its own form of the input."""
    bags = X.bags()
    arrays = np.ones(len(bags.codes), np.float32), bags.codes, bags.set_offsets.astype(np.int32)
    sets = csr_array(arrays, shape=(len(X), len(X.items)))
    peers = {"SciPy": partial(scipy_jaccard, sets)}
    ours = {
        "bag": partial(gpuseq.cdist, X, measure="bag", **ONE_CORE),
        "set_similarity": partial(gpuseq.set_similarity, sets, **ONE_CORE),
    }
    expected = scipy_jaccard(sets)
    np.testing.assert_allclose(1 - ours["bag"](), expected, atol=2e-6)
    np.testing.assert_allclose(ours["set_similarity"](), expected, rtol=2e-7)
    seconds = fastest(peers | ours)
    # scikit-learn's Jaccard takes only a dense array, and hours over a large universe.
    dense = sets.astype(bool).toarray() if len(X.items) < 10_000 else None
    learn = (
        np.inf if dense is None else best_seconds(lambda: pairwise_distances(dense, metric="jaccard"), 0, 1)
    )
    best = min(seconds["SciPy"], learn)
    return [
        "not run" if dense is None else f"{learn * 1e3:,.0f}",
        f"{seconds['SciPy'] * 1e3:,.0f}",
        *(f"{seconds[name] * 1e3:,.1f} ({best / seconds[name]:.1f}x)" for name in ours),
    ]


def websites(count: int = 1000, people: int = 2_000_000) -> Sequences:
    rng = np.random.default_rng(0)
    sizes = np.minimum(500 * (1 + rng.pareto(1, count)), people // 4).astype(int)
    return Sequences.from_codes(
        np.ones(count, int), sizes, rng.integers(people, size=sizes.sum()), range(people)
    )


def main() -> None:
    data = real("MathOverflow", "retail") or {
        f"like {name}": look_alike(name, 1500) for name in ("MathOverflow", "retail")
    }
    print(f"{hardware()}\n")
    columns = [rates(X) for X in data.values()]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print(markdown(["G cells/s", *data], rows), end="\n\n")

    rows = ([name, *plain_sets(X)] for name, X in (data | {"1,000 sites, 2 M people": websites()}).items())
    print(markdown(["ms", "scikit-learn", "SciPy", "bag", "`set_similarity`"], rows))


if __name__ == "__main__":
    main()
