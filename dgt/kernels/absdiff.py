"""The `absdiff` kernel: d(x, y) = sqrt(sum abs(x - y))."""

from dgt.kernels.base import ROOT_MANHATTAN, Distance


class RootManhattanDistance(Distance):
    measure = ROOT_MANHATTAN
    requires_float64 = True  # the square root amplifies the rounding error of a small distance
