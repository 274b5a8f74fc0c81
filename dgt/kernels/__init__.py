"""Kernels, their closed-form gamma, and blocks of their values. This import does not load Numba."""

from dgt.kernels.pairwise import distances

__all__ = ["distances"]
