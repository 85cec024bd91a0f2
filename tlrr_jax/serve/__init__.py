"""The local app: search a library, watch the hits, and mark them right or wrong."""
