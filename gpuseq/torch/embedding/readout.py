"""Predict the distance between two sequences from the cosine of their vectors and from their lengths."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gpuseq.measure import Measure

KNOTS, TERMS = 12, 4


class Readout(nn.Module):
    """A sum of terms in the two lengths, each times a piecewise linear function of the cosine."""

    def __init__(self, measure: Measure) -> None:
        super().__init__()
        self.follow(measure)
        self.knots = nn.Buffer(torch.linspace(0, 1, KNOTS))
        self.heights = nn.Buffer(torch.zeros(TERMS, KNOTS))
        self.heights[0] = 1 - self.knots

    def follow(self, measure: Measure) -> None:
        self.grows_with_length = measure.kind != "bag" and measure.normalize is None

    def fit(self, cosines: NDArray, n: NDArray, m: NDArray, distances: NDArray) -> None:
        """Least squares on flat arrays of pairs."""
        # Most knots lie among the few high cosines. Equal sequences, whose cosine is 1, get their own knot.
        unequal = cosines[cosines < 0.9999]
        levels = [*(1 - np.geomspace(1, 0.003, KNOTS - 2)), 1]
        knots = np.append(np.quantile(unequal if len(unequal) else [0], levels), 1)
        hats = [np.interp(cosines, knots, corner) for corner in np.eye(KNOTS)]
        design = np.array([term * hat for term in _terms(n, m) for hat in hats]).T
        # With the mean taken out, the fit predicts the mean where it has no data, as on lengths never seen.
        targets = distances / self._unit(n, m)
        heights = np.linalg.lstsq(design, targets - targets.mean(), rcond=1e-3)[0].reshape(TERMS, KNOTS)
        heights[0] += targets.mean()
        self.knots.copy_(torch.from_numpy(knots))
        self.heights.copy_(torch.from_numpy(heights))

    def forward(self, cosines: NDArray, n: NDArray, m: NDArray) -> NDArray:
        knots, heights = self.knots.tolist(), self.heights.tolist()
        parts = (t * np.interp(cosines, knots, h) for t, h in zip(_terms(n, m), heights, strict=True))
        return np.maximum(sum(parts), 0) * self._unit(n, m)

    def _unit(self, n: NDArray, m: NDArray) -> NDArray | int:
        return _longer(n, m) if self.grows_with_length else 1


def _longer(n: NDArray, m: NDArray) -> NDArray:
    return np.maximum(np.maximum(n, 1), m)


def _terms(n: NDArray, m: NDArray) -> list:
    longer = _longer(n, m)
    return [1, np.maximum(n - m, 0) / longer, np.maximum(m - n, 0) / longer, longer**-0.5]
