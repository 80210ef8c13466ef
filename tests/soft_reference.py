"""The soft distance, as plainly as possible."""

import math

import numba
import numpy as np


@numba.njit
def scalar_loop(cost, gamma, insert=1.0, delete=1.0):
    """The textbook recurrence for one pair, in float64: the distance and its gradient."""
    n, m = cost.shape
    R = np.empty((n + 1, m + 1))
    R[:, 0], R[0] = delete * np.arange(n + 1), insert * np.arange(m + 1)
    for i in range(n):
        for j in range(m):
            up, left, match = R[i, j + 1] + delete, R[i + 1, j] + insert, R[i, j] + cost[i, j]
            low = min(up, left, match)
            total = math.exp((low - up) / gamma) + math.exp((low - left) / gamma)
            R[i + 1, j + 1] = low - gamma * math.log(total + math.exp((low - match) / gamma))
    flow, gradient = np.zeros((n + 1, m + 1)), np.empty((n, m))
    flow[n, m] = 1
    for i in range(n - 1, -1, -1):
        for j in range(m - 1, -1, -1):
            here, mass = R[i + 1, j + 1], flow[i + 1, j + 1]
            flow[i, j + 1] += mass * math.exp((here - R[i, j + 1] - delete) / gamma)
            flow[i + 1, j] += mass * math.exp((here - R[i + 1, j] - insert) / gamma)
            gradient[i, j] = mass * math.exp((here - R[i, j] - cost[i, j]) / gamma)
            flow[i, j] += gradient[i, j]
    return R[n, m], gradient
