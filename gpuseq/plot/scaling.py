"""Multidimensional scaling: distances come in, and points in a plane go out."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

_MOST_ROUNDS, _SETTLED = 40, 1e-3
_POWER_ROUNDS, _SPARE_AXES = 8, 10
_ROWS_AT_ONCE = 64


def scaled_to_plane(matrix: NDArray) -> NDArray[np.float64]:
    """Classical scaling, refined by SMACOF (de Leeuw) to fit the distances themselves.

    Classical scaling alone drops all but two axes, so of four or more well-parted groups it lays some on top
    of each other. The refinement pushes apart any points that are closer than their distance.
    """
    count = len(matrix)
    if count < 2 or not matrix.any():
        return np.zeros((count, 2))
    points, rng = _classical(matrix), np.random.default_rng(0)
    if np.allclose(cdist(points, points), matrix):
        return points
    # Points that coincide have no direction in which to part, so each starts a little aside.
    scale = matrix.mean()
    targets = (matrix / scale).astype(np.float32)
    points = (points / scale + rng.normal(0, 1e-3, points.shape)).astype(np.float32)
    for _ in range(_MOST_ROUNDS):
        move = _guttman_transform(points, targets) - points
        # Going nearly twice as far as the transform says is safe, and halves the rounds.
        points += 1.8 * move
        if np.abs(move).mean() < _SETTLED:
            break
    return _guttman_transform(points, targets) * scale


def _classical(matrix: NDArray) -> NDArray:
    """Torgerson's method: the two leading eigenvectors of the doubly centred squared distances."""
    squares = matrix**2
    means = squares.mean(axis=0)
    products = (means + means[:, None] - means.mean() - squares) / 2
    # A few multiplications turn random axes toward the leading ones, far sooner than a full decomposition.
    axes = np.random.default_rng(0).normal(size=(len(matrix), 2 + _SPARE_AXES))
    for _ in range(_POWER_ROUNDS):
        axes = np.linalg.qr(products @ axes)[0]
    values, vectors = eigh(axes.T @ products @ axes)
    return (axes @ vectors * np.sqrt(values.clip(0)))[:, :-3:-1]


def _guttman_transform(points: NDArray, targets: NDArray) -> NDArray:
    """Each point goes to the mean of the places at which it would be at its distance from each other."""
    x, y = points.T.copy()
    moved = np.empty_like(points)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        dx, dy = x[rows, None] - x, y[rows, None] - y
        ratios = targets[rows] / np.sqrt(dx * dx + dy * dy + 1e-20)
        moved[rows] = np.column_stack([np.einsum("ij,ij->i", ratios, d) for d in (dx, dy)])
    return moved / len(points)
