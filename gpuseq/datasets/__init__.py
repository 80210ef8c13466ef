"""Data to try things on: distributions or a data set's name come in, and `Sequences` go out."""

from gpuseq.datasets.distributions import LogNormal, Normal, Uniform, Zipf
from gpuseq.datasets.download import fetch
from gpuseq.datasets.generator import make_sequences

__all__ = ["LogNormal", "Normal", "Uniform", "Zipf", "fetch", "make_sequences"]
