"""Errors, atomic files, compilation, timing, threads, memory and executors."""
