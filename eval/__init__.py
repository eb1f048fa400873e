"""Benchmarks, their files, metrics and the report."""
