"""What `fit_encoder` learns, on sequences that it never saw: python -m benchmarks.learning [NAME...]

A name is that of a data set, or "labels". Without names, all are run.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np

import gpuseq
from benchmarks.common import data_folder, hardware, markdown, real
from gpuseq import Measure, Sequences
from gpuseq.torch import SequenceEncoder, fit_encoder
from gpuseq.torch.embedding.baselines import baseline_cosines
from gpuseq.torch.embedding.evaluation import accuracy
from gpuseq.torch.embedding.figures import error_figures, ranking_figures
from tests.samples import few_items_matter

BY_LENGTH = Measure(normalize="length")
FOLDS = 5
JOURNEY = {"sequence": "household_id", "time": "transaction_timestamp", "item": "product_id"}
FILES = {
    "TaFeng": ("TaFeng.json", {}),
    "TMS": ("TMS.json", {}),
    "MathOverflow": ("tags-mathoverflow-seqs.txt", {}),
    "retail": ("retail.data", {}),
    "complete-journey": ("complete-journey/transactions.parquet", JOURNEY),
}
RANKINGS = {
    "model": "",
    "projected": "projected_histogram_",
    "sparse": "position_histogram_",
    "item histogram": "histogram_",
}
HEADER = [
    "data",
    "dimensions",
    *RANKINGS,
    "error: neighbours, all",
    "training",
    "ms a query: exact, shortlist",
]


def cosines(encoder: SequenceEncoder, queries: Sequences, database: Sequences) -> np.ndarray:
    return encoder.encode(queries) @ encoder.encode(database).T


def imitation_rows(name: str, X: Sequences) -> Iterator[list[str]]:
    """A fifth of `X` queries the rest, which is all that training sees. The default size comes first."""
    X, count = X[np.random.default_rng(0).permutation(len(X))], len(X) // 5
    queries, database = X[:count], X[count:]
    exact, sizes = gpuseq.cdist(queries, database, measure=BY_LENGTH), set()
    for dimensions in None, 512, 256:
        if dimensions in sizes:
            continue
        start = time.perf_counter()
        encoder = fit_encoder(database, measure=BY_LENGTH, dimensions=dimensions)
        seconds = time.perf_counter() - start
        sizes.add(encoder.dimensions)
        baselines = baseline_cosines(X, count, BY_LENGTH, encoder.dimensions)
        figures = ranking_figures(exact, cosines(encoder, queries, database), baselines, None)
        errors = error_figures(exact, encoder.cdist(queries, database))
        yield [
            name,
            f"{encoder.dimensions:,}" if dimensions else f"**{encoder.dimensions:,}**",
            *(
                f"{figures[f'{prefix}recall_at_10']:.3f}, {figures[f'{prefix}recall_at_100']:.3f}"
                for prefix in RANKINGS.values()
            ),
            f"{errors['neighbor_distance_error']:.3f}, {errors['distance_error']:.3f}",
            f"{seconds:.0f} s",
            ", ".join(f"{1e3 * each:.2f}" for each in encoder.search_times(queries, database).values()),
        ]


def label_row(name: str, X: Sequences) -> list[str]:
    """3-NN accuracy, over folds that each keep a fifth of `X` from training."""
    scores, seconds = [], 0.0
    folds = np.random.default_rng(0).permutation(len(X)) % FOLDS
    for fold in range(FOLDS):
        test, train = X[folds == fold], X[folds != fold]
        start = time.perf_counter()
        encoder = fit_encoder(train, labels=train.labels, measure=BY_LENGTH, holdout=0)
        seconds += time.perf_counter() - start
        matrices = [gpuseq.cdist(test, train, measure=measure) for measure in (BY_LENGTH, encoder.measure)]
        matrices.append(-cosines(encoder, test, train))
        scores.append([accuracy(matrix, test.labels, train.labels) for matrix in matrices])
    return [name, *(f"{mean:.3f}" for mean in np.mean(scores, 0)), f"{seconds / FOLDS:.0f} s"]


def main(names: list[str]) -> None:
    print(hardware())
    if (folder := data_folder()) and FILES.keys() & names:
        print(f"\n{markdown(HEADER, [])}")
        for name, (file, options) in FILES.items():
            if name in names:
                for row in imitation_rows(name, gpuseq.read(folder / file, **options)):
                    print(f"| {' | '.join(row)} |", flush=True)
    if "labels" in names:
        labelled = {"generated": few_items_matter(600, seed=0)} | real("Rocket League")
        header = ["data", "exact, before", "exact, learned weights", "vectors", "training"]
        print(f"\n{markdown(header, [label_row(name, X) for name, X in labelled.items()])}")


if __name__ == "__main__":
    main(sys.argv[1:] or [*FILES, "labels"])
