"""Batches, mesh, step, loop and checkpoints."""
