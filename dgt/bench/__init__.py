"""Benchmark runs: their configuration, identity, execution, storage and verification."""
