"""Fitted models: prediction and serialization."""
