"""Learn from labels which items matter.

Every visit lists six common drugs at random. What tells the two groups of patients apart is whether
a scan comes before surgery or after it.
"""

import numpy as np

import gpuseq
from gpuseq.torch import fit_encoder

rng = np.random.default_rng(0)
labels = ["planned", "emergency"] * 100
patients = []
for label in labels:
    visits = [{f"drug {n}" for n in rng.choice(30, 6, replace=False)} for _ in range(rng.integers(8, 13))]
    scan, surgery = (1, -2) if label == "planned" else (-2, 1)
    visits[scan].add("scan")
    visits[surgery].add("surgery")
    patients.append(visits)

measure = gpuseq.Measure(normalize="length")
encoder = fit_encoder(patients, labels=labels, measure=measure, dimensions=64, steps=40, holdout=0.3)

for stage in ("before", "after", "of_vectors"):
    print(f"3-NN accuracy {stage.replace('_', ' ')}: {encoder.figures[f'accuracy_{stage}']:.2f}")
weights = encoder.measure.item_weights
print("Heaviest:", {item: round(weights[item], 1) for item in sorted(weights, key=weights.get)[::-1][:4]})
