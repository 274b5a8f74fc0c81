"""Learners: functions from a `Task` to a model, shared by `run`, `fit` and the estimator."""
