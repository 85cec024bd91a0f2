"""Many videos at once: their sketches, the index on disk, and what a command searches."""
