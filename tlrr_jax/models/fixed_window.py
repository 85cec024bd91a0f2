"""The `prior` control: the spans where training moments usually lie, whatever the query.

It needs no JAX, so that any table can show it. `prior.py` offers it as a model.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax import spans
from tlrr_jax.records import Query

_CLIPS = 64
WINDOWS = spans.cell_spans(*np.triu_indices(_CLIPS), _CLIPS)
_CHUNK = 512  # This many moments are compared with the windows at once, to bound memory.


def fit(train: Sequence[Query]) -> Float[np.ndarray, " windows"]:
    """Each window's hit rate on the training moments, averaged over IoU 0.5 and 0.7."""
    moments = np.array([np.divide(query.spans[0], query.seconds) for query in train])
    hits = np.zeros(len(WINDOWS))
    for chunk in np.split(moments, range(_CHUNK, len(moments), _CHUNK)):
        ious = spans.iou(chunk[:, None], WINDOWS)
        hits += spans.is_hit(ious, 0.5).sum(axis=0) + spans.is_hit(ious, 0.7).sum(axis=0)
    return (hits / (2 * len(moments))).astype(np.float32)


def predict(
    scores: Float[np.ndarray, " windows"], queries: Sequence[Query], top: int
) -> Float[np.ndarray, "queries top 2"]:
    """The `top` best windows after NMS, in each query's seconds."""
    best = WINDOWS[spans.nms(WINDOWS[None], scores[None], 0.5, top)]
    return spans.to_seconds(best, np.array([query.seconds for query in queries]))
