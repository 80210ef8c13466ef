"""What `fit_encoder` learns, on sequences that it never saw: python -m benchmarks.learning"""

import time

import numpy as np
from scipy.sparse import csr_array

import gpuseq
from benchmarks.common import hardware, markdown, real
from gpuseq import Measure, Sequences
from gpuseq.sequences import ragged
from gpuseq.torch import SequenceEncoder, fit_encoder
from gpuseq.torch.embedding.evaluation import accuracy, nearest, recall, rms_error
from tests.samples import few_items_matter

BY_LENGTH = Measure(normalize="length")
FOLDS = 5


def histogram_cosines(queries: Sequences, database: Sequences) -> np.ndarray:
    """Each set counts once in a histogram, shared equally among its items."""

    def histograms(X: Sequences) -> csr_array:
        owners = ragged.owners(X.set_offsets[X.sequence_offsets])
        shares = 1 / X.set_sizes[ragged.owners(X.set_offsets)]
        counts = csr_array((shares, (owners, X.codes)), (len(X), len(X.items)))
        return counts / np.sqrt((counts**2).sum(1))[:, None]

    return (histograms(queries) @ histograms(database).T).toarray()


def cosines(encoder: SequenceEncoder, queries: Sequences, database: Sequences) -> np.ndarray:
    return encoder.encode(queries) @ encoder.encode(database).T


def imitation_rows(name: str, X: Sequences) -> list[list[str]]:
    """A fifth of `X` queries the rest, which is all that training sees."""
    queries, database = (X[r] for r in np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 5]))
    exact = gpuseq.cdist(queries, database, measure=BY_LENGTH)
    start = time.perf_counter()
    encoder = fit_encoder(database, measure=BY_LENGTH, holdout=0)
    seconds = time.perf_counter() - start

    def row(method: str, distances: np.ndarray, error: str = "", training: str = "") -> list[str]:
        found = nearest(distances, 100)
        return [
            name,
            method,
            f"{recall(exact, found):.3f}",
            f"{recall(exact, found[:, :10]):.3f}",
            error,
            training,
        ]

    error = f"{rms_error(exact, encoder.cdist(queries, database)):.4f} ({exact.std():.4f})"
    return [
        row("length alone", abs(queries.lengths[:, None] - database.lengths)),
        row("bag Jaccard", gpuseq.cdist(queries, database, measure="bag")),
        row("histogram cosine", -histogram_cosines(queries, database)),
        row("untrained encoder", -cosines(SequenceEncoder(encoder.items), queries, database)),
        row("**trained encoder**", -cosines(encoder, queries, database), error, f"{seconds:.0f} s"),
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


def main() -> None:
    print(hardware())
    data = real("MathOverflow", "TMS", "Rocket League")
    labelled = {"generated": few_items_matter(600, seed=0)}
    if data:
        labelled["Rocket League"] = data.pop("Rocket League")
        header = ["data", "method", "in 100", "in 10", "error (spread)", "training"]
        print(f"\n{markdown(header, [row for name, X in data.items() for row in imitation_rows(name, X)])}")
    header = ["data", "exact, before", "exact, learned weights", "vectors", "training"]
    print(f"\n{markdown(header, [label_row(name, X) for name, X in labelled.items()])}")


if __name__ == "__main__":
    main()
