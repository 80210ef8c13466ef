"""Pictures of sequences and their distances. Each draws on `ax`, or on a new figure, and returns the axes."""

from gpuseq.support.extras import needs_extra

with needs_extra("plot", "gpuseq.plot"):
    from gpuseq.plot.groups import consensus, pathways
    from gpuseq.plot.matrices import distances, heatmap, projection
    from gpuseq.plot.profiles import lengths, recency
    from gpuseq.plot.steps import alignment
    from gpuseq.plot.timelines import sequences, shares

__all__ = [
    "alignment",
    "consensus",
    "distances",
    "heatmap",
    "lengths",
    "pathways",
    "projection",
    "recency",
    "sequences",
    "shares",
]
