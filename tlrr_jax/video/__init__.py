"""Video files: finding them, decoding frames, cutting clips, and extracting feature rows."""
