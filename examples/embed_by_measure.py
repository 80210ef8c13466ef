"""Train vectors that imitate the edit distance, and use them to shortlist neighbours for an exact check."""

import gpuseq
from gpuseq.datasets import Uniform, Zipf, make_sequences
from gpuseq.torch import SequenceEncoder, fit_encoder

X = make_sequences(1001, length=Uniform(5, 20), set_size=Uniform(1, 4), item=Zipf(), n_items=200, seed=0)
query, database = X[:1], X[1:]

encoder = fit_encoder(database, measure=gpuseq.Measure(normalize="length"), dimensions=128, steps=50)
print(f"Held out: {encoder.figures['recall_at_100']:.0%} of the 10 true neighbours are among 100 vectors")
encoder.save("model.safetensors")

encoder = SequenceEncoder.load("model.safetensors")
cosines = encoder.encode(database) @ encoder.encode(query)[0]
for name, candidates in {
    "100 candidates": database[cosines.argsort()[-100:]],
    "everything": database,
}.items():
    _, indices = gpuseq.kneighbors(query, candidates, k=5, measure=encoder.measure)
    print(f"Nearest among {name}: {candidates.ids[indices[0]]}")
