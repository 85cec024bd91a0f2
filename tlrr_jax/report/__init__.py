"""Self-contained pages, figures and tables. Nothing here imports JAX."""
