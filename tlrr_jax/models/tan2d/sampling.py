"""How 2D-TAN brings a video of any length to a fixed number of rows."""

import numpy as np
from jaxtyping import Float

from tlrr_jax.records import Rows


def sample_rows(rows: Rows, samples: int) -> Float[np.ndarray, "samples width"]:
    """Normalises each row, then averages equal stretches; an empty stretch repeats a row.

    As in the official code, the video's last row never enters a mean.
    """
    rows = rows.astype(np.float32)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    edges = np.minimum(np.round(np.arange(samples + 1) * len(rows) / samples), len(rows) - 1)
    edges = edges.astype(int)
    # Where two edges are equal, `reduceat` gives the row at that edge.
    sums = np.add.reduceat(rows, edges, axis=0)[:-1]
    return sums / np.maximum(np.diff(edges), 1)[:, None].astype(np.float32)
