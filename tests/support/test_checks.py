"""Every call refuses the same things as counts."""

import numpy as np
import pytest

import gpuseq
from gpuseq.sklearn import KMedoids, NeighborsTransformer

X = ["ab", "ba", "abc", "c"]
CALLS = {
    "k": lambda count: gpuseq.kneighbors(X, k=count),
    "workers": lambda count: gpuseq.cdist(X, workers=count),
    "clusters": lambda count: gpuseq.cluster(X, clusters=count),
    "resamples": lambda count: gpuseq.bootstrap_lift([{1}], universe=5, resamples=count),
    "n_per_class": gpuseq.datasets.make_sequences,
    "n_clusters": lambda count: KMedoids(count).fit(X),
    "k of a transformer": lambda count: NeighborsTransformer(count).fit_transform(X),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_count_is_an_integer_of_python_or_numpy(name):
    CALLS[name](np.int16(2))
    for count, error in (True, TypeError), (2.0, TypeError), ("2", TypeError), (-2, ValueError):
        with pytest.raises(error, match=f"{name.split()[0]} must be a whole number"):
            CALLS[name](count)
