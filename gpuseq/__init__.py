"""Edit distance between sequences of sets, on the GPU or the CPU.

>>> import gpuseq
>>> gpuseq.distance([{1, 2}, {1}, {3, 4}], [{5, 1, 6, 2}, {5, 6, 3, 7}])
2.3
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `gpuseq --help` waits for no numerical library.
_HOMES = {
    "Alignment": "alignment",
    "Hierarchy": "measure.hierarchy",
    "Index": "search.index",
    "Measure": "measure",
    "Sequences": "sequences",
    "align": "alignment",
    "bootstrap_lift": "sets.bootstrap",
    "cdist": "pairwise",
    "cluster": "clustering.fitting",
    "compare_groups": "clustering.comparison",
    "concat": "sequences.joining",
    "consensus": "clustering.consensus",
    "distance": "pairwise",
    "evaluate": "evaluation",
    "find": "search.find",
    "from_events": "io.frames",
    "from_multihot": "io.multihot",
    "idf": "weights",
    "kneighbors": "search.neighbors",
    "load_clusters": "clustering.segments",
    "mean_distances": "pairwise",
    "radius_neighbors": "search.neighbors",
    "pack": "sequences.packing",
    "paired": "pairwise",
    "pdist": "pairwise",
    "read": "io.reading",
    "set_similarity": "sets.similarity",
    "to_events": "io.frames",
    "write": "io.writing",
}
_SUBMODULES = ("datasets", "plot", "sklearn", "torch")
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from gpuseq.alignment import Alignment as Alignment
    from gpuseq.alignment import align as align
    from gpuseq.clustering.comparison import compare_groups as compare_groups
    from gpuseq.clustering.consensus import consensus as consensus
    from gpuseq.clustering.fitting import cluster as cluster
    from gpuseq.clustering.segments import load_clusters as load_clusters
    from gpuseq.evaluation import evaluate as evaluate
    from gpuseq.io.frames import from_events as from_events
    from gpuseq.io.frames import to_events as to_events
    from gpuseq.io.multihot import from_multihot as from_multihot
    from gpuseq.io.reading import read as read
    from gpuseq.io.writing import write as write
    from gpuseq.measure import Measure as Measure
    from gpuseq.measure.hierarchy import Hierarchy as Hierarchy
    from gpuseq.pairwise import cdist as cdist
    from gpuseq.pairwise import distance as distance
    from gpuseq.pairwise import mean_distances as mean_distances
    from gpuseq.pairwise import paired as paired
    from gpuseq.pairwise import pdist as pdist
    from gpuseq.search.find import find as find
    from gpuseq.search.index import Index as Index
    from gpuseq.search.neighbors import kneighbors as kneighbors
    from gpuseq.search.neighbors import radius_neighbors as radius_neighbors
    from gpuseq.sequences import Sequences as Sequences
    from gpuseq.sequences.joining import concat as concat
    from gpuseq.sequences.packing import pack as pack
    from gpuseq.sets.bootstrap import bootstrap_lift as bootstrap_lift
    from gpuseq.sets.similarity import set_similarity as set_similarity
    from gpuseq.weights import idf as idf


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"gpuseq.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuseq' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gpuseq.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
