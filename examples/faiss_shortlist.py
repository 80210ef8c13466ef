"""Keep an encoder's vectors in FAISS, and rank its shortlists exactly: pip install faiss-cpu

A shortlist pays where a pair of sequences costs much more than a pair of vectors, so these are long.
"""

import time
from collections.abc import Callable

import faiss
import numpy as np

import gpuseq
from gpuseq.torch import SequenceEncoder, fit_encoder

NEIGHBORS, SHORTLIST = 10, 50

# Each sequence drifts from one item to another, with some noise in each of its sets.
rng = np.random.default_rng(0)
paths = [np.linspace(*rng.uniform(0, 60, 2), rng.integers(50, 150)) for _ in range(2100)]
X = gpuseq.pack([rng.normal(path[:, None], 2, (len(path), 2)).astype(int).tolist() for path in paths])
queries, corpus = X[:100], X[100:]

# A sample is enough to train on.
trained = fit_encoder(corpus[:400], measure=gpuseq.Measure(normalize="length"), dimensions=64, steps=30)
trained.save("model.safetensors")
encoder = SequenceEncoder.load("model.safetensors")

# The vectors have unit length, so the inner product is their cosine.
index = faiss.IndexFlatIP(encoder.dimensions)
index.add(encoder.encode(corpus))


def exact() -> np.ndarray:
    return gpuseq.kneighbors(queries, corpus, NEIGHBORS, measure=encoder.measure)[1]


def shortlisted() -> np.ndarray:
    """All queries go in one call, and name their candidates by position, so nothing is packed again."""
    _, candidates = index.search(encoder.encode(queries), SHORTLIST)
    return gpuseq.kneighbors(queries, corpus, NEIGHBORS, candidates=candidates, measure=encoder.measure)[1]


def timed(search: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    search()  # The first call prepares the corpus.
    start = time.perf_counter()
    return search(), time.perf_counter() - start


(true, exact_seconds), (found, seconds) = timed(exact), timed(shortlisted)
share = (found[:, :, None] == true[:, None, :]).sum() / true.size
print(f"Exact search:        {1e3 * exact_seconds:5.0f} ms")
print(f"Through a shortlist: {1e3 * seconds:5.0f} ms, with {share:.0%} of the true neighbours")
