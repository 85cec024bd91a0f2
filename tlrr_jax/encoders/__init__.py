"""Frozen pretrained encoders of sentences and frames."""
