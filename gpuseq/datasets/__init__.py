"""Sequences to try things on: generated, or downloaded."""

from gpuseq.datasets.distributions import LogNormal, Normal, Uniform, Zipf
from gpuseq.datasets.download import fetch
from gpuseq.datasets.generator import make_sequences

__all__ = ["LogNormal", "Normal", "Uniform", "Zipf", "fetch", "make_sequences"]
