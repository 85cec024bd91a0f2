"""What users teach a search with no training: examples, and moments marked right or wrong."""
