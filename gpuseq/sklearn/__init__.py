"""scikit-learn estimators: sequences of sets come in, and distances, graphs, features or clusters go out.

Their `X` is `Sequences`, or anything that `pack` takes.
"""

from gpuseq.support.extras import needs_extra

with needs_extra("sklearn", "gpuseq.sklearn"):
    from gpuseq.sklearn.kgroups import KGroups
    from gpuseq.sklearn.kmedoids import KMedoids
    from gpuseq.sklearn.transformers import (
        BagOfItems,
        DistanceTransformer,
        NeighborsTransformer,
        PositionHistogram,
    )

__all__ = [
    "BagOfItems",
    "DistanceTransformer",
    "KGroups",
    "KMedoids",
    "NeighborsTransformer",
    "PositionHistogram",
]
