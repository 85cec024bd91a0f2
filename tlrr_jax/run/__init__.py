"""The run folder: a trained model with its supports, calibration and results, and their files."""
