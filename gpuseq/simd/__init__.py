"""Vectors for Numba, and its compile cache.

Python functions come in and machine code goes out. Every processor-specific intrinsic is here, so that the
kernels built on this package read as arithmetic.
"""
