"""Users' files to checked records: text, tables, annotations, predictions, features. No JAX."""
