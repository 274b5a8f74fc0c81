"""Chunked training: the C-SVC dual is solved on subsets of the rows, which pass their support vectors on.

Each chunk is the problem of `dgt.solvers.trainer` on its rows. The method is from the chapter on SVM chunking
that docs/chunking.md cites, and the tree topology resembles the cascade of Graf et al., "Parallel Support
Vector Machines: The Cascade SVM" (2004). `alphas` are the dual variables, 0 <= alpha <= C * weight, and a
row's margin is y * f(x).
"""
