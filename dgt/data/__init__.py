"""Schemas, tables, data sets, encoding, splits and metrics."""
