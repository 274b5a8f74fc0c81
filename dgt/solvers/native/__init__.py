"""The native engine: decomposition with SMO and Newton steps, compiled with Numba and warm-started along C.

It solves `dgt.solvers.problem.DualProblem` in the variables u = s * alpha / C:

    minimise    C / 2 * u'Ku - linear_term'u
    subject to  each u_i between 0 and bounds_i,  and  sum(u) = equality_constant

Here `linear_term` is s * p and `bounds` is s * w, so the constraints do not depend on C. `sums` is Ku, up to
a constant, and `gradient` is the negative gradient, linear_term - C * sums. A variable is free if it lies
strictly between its bounds. The KKT gap is the largest `gradient` among the variables that can increase,
minus the smallest among those that can decrease.
"""
