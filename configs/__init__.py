"""One short file per experiment, over the typed base in `base.py`."""
