"""Solvers of the SVM dual problem: native, LibSVM, Liblinear and chunked."""
