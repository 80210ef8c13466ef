"""Exact search beside an encoder's vectors in FAISS, on the same queries, for `peers` to print."""

from collections.abc import Iterator
from functools import partial

import faiss
import numpy as np
import torch

import gpuseq
from benchmarks.common import best_seconds, markdown, real
from benchmarks.search import MEASURE, mixtures, search
from gpuseq.torch import SequenceEncoder, fit_encoder

# With fewer than 128,000 numbers in the queries, FAISS's flat index would leave BLAS for a much slower loop.
QUERIES, NEIGHBORS, SHORTLIST, DIMENSIONS = 300, 10, 100, 512
MIXTURES = {"TMS": 100_000, "retail": 20_000}
INDEXES = ("Flat", "HNSW32")


def _use_threads(count: int) -> None:
    faiss.omp_set_num_threads(count)
    torch.set_num_threads(count)


def race(queries: gpuseq.Sequences, corpus: gpuseq.Sequences, encoder: SequenceEncoder) -> Iterator[str]:
    """Milliseconds for each query, and recall: by exact search, then by each index alone and re-ranked."""
    vectors, threads = encoder.encode(corpus), torch.get_num_threads()
    indexes = [faiss.index_factory(DIMENSIONS, name, faiss.METRIC_INNER_PRODUCT) for name in INDEXES]
    for index in indexes:
        index.add(vectors)
    indexes[-1].hnsw.efSearch = SHORTLIST

    def exact(candidates: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return search(queries, corpus, k=NEIGHBORS, candidates=candidates)

    def nearest(index: faiss.Index, count: int = NEIGHBORS) -> tuple[np.ndarray, np.ndarray]:
        return index.search(encoder.encode(queries), count)

    def reranked(index: faiss.Index) -> tuple[np.ndarray, np.ndarray]:
        return exact(nearest(index, SHORTLIST)[1])

    _use_threads(1)
    farthest = exact()[0][:, -1:]
    for call in exact, *(partial(way, index) for index in indexes for way in (nearest, reranked)):
        # A sequence that ties with the last true neighbour is as good as that one.
        recall = (exact(call()[1])[0] <= farthest).mean()
        yield f"{1000 * best_seconds(call, 0.2, 1) / len(queries):.2g} ({recall:.2f})"
    _use_threads(threads)


def vector_search(names: list[str]) -> str:
    rows = []
    for name, X in real(*names).items():
        X = X[np.random.default_rng(0).permutation(len(X))]
        queries, corpus = X[:QUERIES], X[QUERIES:]
        encoder = fit_encoder(corpus, measure=MEASURE, dimensions=DIMENSIONS, holdout=0)
        for title, held in (name, corpus), (f"Mixtures of {name}", mixtures(corpus, MIXTURES[name])):
            rows.append([title, f"{len(held):,}", *race(queries, held, encoder)])
    ways = [f"{name}{then}" for name in INDEXES for then in ("", ", re-ranked")]
    return markdown([f"ms a query (recall), FAISS {faiss.__version__}", "Sequences", "Exact", *ways], rows)
