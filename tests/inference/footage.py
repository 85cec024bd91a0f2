import numpy as np

from tlrr_jax import spans
from tlrr_jax.data_prep import generated

SENTENCE = "a person opens the door"
OTHERS = ["lifts a box", "cleans a jar", "pushes a bag", "paints a cupboard"]


def footage(seconds, *events, seed=0):
    """Noise over one scene, with `SENTENCE` shown during `events`."""
    random = np.random.default_rng(seed)
    rows = (random.standard_normal((seconds, 64)) + random.standard_normal(64)) / 8
    for start, end in events:
        rows[start:end] += generated.embed([SENTENCE])
    return rows


def overlap(moment, span):
    return spans.iou(np.array([moment.start, moment.end]), np.array(span, float))
