"""Files to checked records to TFDS. Nothing here imports JAX."""
