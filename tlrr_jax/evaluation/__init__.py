"""Metrics, intervals and prediction files. Nothing here imports JAX."""
