"""The LibSVM engine (Chang and Lin, "LIBSVM: A Library for Support Vector Machines", 2011).

It solves the C-SVC case of `dgt.solvers.problem.DualProblem`, in which the groups are classes:

    minimise    1/2 sum_ij s_i s_j alpha_i alpha_j K(x_i, x_j) - sum_i alpha_i
    subject to  0 <= alpha_i <= C * w_i  and  sum_i s_i alpha_i = 0

w is constant within a class. `signs` is s, `coef` is s * alpha, and `upper_bounds` is C * w.
"""
