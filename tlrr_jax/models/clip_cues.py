"""Cues for each clip of a video: how it differs from its neighbours, and how it matches an event.

A cue is one number per clip. `tlrr`'s network reads only cues, and `zero_shot` shares some of them.
An event is given as a prototype: a vector whose product with a clip is high where the event shows.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tlrr_jax.models.layers import l2_normalize, standardize_over_time
from tlrr_jax.spans import Cells

_GAPS = (1, 2, 4)  # A clip is compared with the clips this far before and after it.
_REACHES = (1, 2, 5)  # Boundaries are measured at these scales, in clips.
_TEMPERATURE = 0.35  # The lower it is, the more alike two clips must be to be averaged.
_LENGTH_FLOOR = 0.1  # Added to a vector's length, so that its logarithm is bounded.
# These factors bring each cue to a spread of about one.
_DISTINCTNESS_GAIN, _MATCH_GAIN, _SMOOTHED_GAIN = 2, 6, 2


class MatchCues(NamedTuple):
    """How well each clip matches a prototype."""

    raw: Float[Array, "batch clips"]
    standardized: Float[Array, "batch clips"]  # Within the video.
    smoothed: Float[Array, "batch clips"]  # Standardised, then averaged over similar clips.
    scene: Float[Array, "batch clips"]  # The mean clip's match. If high, the event fills the video.


def self_similarity(clips: Float[Array, "batch clips width"]) -> Float[Array, "batch clips clips"]:
    """The cosine between every two clips of a video."""
    directions = l2_normalize(clips)
    return directions @ directions.mT


def average_over_similar(
    values: Float[Array, "batch clips"],
    similarity: Float[Array, "batch clips clips"],
    temperature: float = _TEMPERATURE,
) -> Float[Array, "batch clips"]:
    """Averages each clip's value with those of the clips that resemble it, to cancel noise."""
    return jnp.einsum("bcd,bd->bc", jax.nn.softmax(similarity / temperature), values)


def boundary_strength(
    similarity: Float[Array, "batch clips clips"], reach: float
) -> Float[Array, "batch clips-1"]:
    """How much the picture changes at each edge between two clips.

    It is the squared distance between the mean clip before the edge and the mean clip after it,
    where a clip's weight falls by a factor of e for every `reach` clips from the edge.
    """
    clips = similarity.shape[1]
    offsets = np.arange(clips) - np.arange(0.5, clips - 1)[:, None]
    nearness = np.exp(-np.abs(offsets) / reach)
    before, after = nearness * (offsets < 0), nearness * (offsets > 0)
    step = after / after.sum(axis=1, keepdims=True) - before / before.sum(axis=1, keepdims=True)
    return ((step @ similarity) * step).sum(axis=-1)


def one_look(
    similarity: Float[Array, "batch clips clips"], cells: Cells
) -> Float[Array, "batch cells"]:
    """How far each cell's clips resemble each other: their mean similarity, times the cell's share.

    Clips are centred on their video, so resembling each other is also differing from the rest.
    """
    sums = jnp.pad(similarity.cumsum(axis=1).cumsum(axis=2), ((0, 0), (1, 0), (1, 0)))
    first, stop = cells.first, cells.last + 1
    inside = sums[:, stop, stop] + sums[:, first, first] - 2 * sums[:, first, stop]
    return inside / (cells.clips * (stop - first))


def smoothed_peak(values: Float[Array, "batch clips"], blur: float) -> Float[Array, " batch"]:
    """The highest value after a Gaussian blur, whose deviation is `blur` times the duration."""
    times = np.linspace(0, 1, values.shape[1])
    kernel = np.exp(-0.5 * ((times[:, None] - times) / blur) ** 2)
    return (values @ (kernel / kernel.sum(axis=0))).max(axis=1)


def video_cues(
    clips: Float[Array, "batch clips width"], similarity: Float[Array, "batch clips clips"]
) -> Float[Array, "batch clips cues"]:
    """The cues that need no sentence: how far a clip is from the mean, and what changes around it.

    `clips` are centred on their video's mean, and of about unit length. A cue of a pair of clips
    appears twice: for the pair that ends at a clip, then for the pair that starts there. It is 0
    where the pair would leave the video.
    """
    cues = [_DISTINCTNESS_GAIN * _log_length(clips)]
    for pair_cue in _PAIR_CUES:
        values = pair_cue(clips, similarity)
        gap = clips.shape[1] - values.shape[1]
        cues += [jnp.pad(values, ((0, 0), side)) for side in ((gap, 0), (0, gap))]
    return jnp.stack(cues, axis=-1)


def match_cues(
    clips: Float[Array, "batch clips width"],
    scene: Float[Array, "batch width"],
    similarity: Float[Array, "batch clips clips"],
    prototype: Float[Array, "batch width"],
) -> MatchCues:
    """`scene` is the video's mean clip, which `clips` are centred on."""
    prototype = _MATCH_GAIN * l2_normalize(prototype)
    raw = jnp.einsum("bcd,bd->bc", clips, prototype)
    standardized = standardize_over_time(raw)
    smoothed = _SMOOTHED_GAIN * average_over_similar(standardized, similarity)
    scene_match = jnp.broadcast_to((scene * prototype).sum(axis=1, keepdims=True), raw.shape)
    return MatchCues(raw, standardized, smoothed, scene_match)


def _log_length(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch"]:
    return jnp.log(jnp.linalg.norm(vectors, axis=-1) + _LENGTH_FLOOR)


# Each takes the clips and their similarity, and gives a value per pair of clips. The last is
# constant, so its zeros mark the two ends of the video.
_PAIR_CUES: list[Callable[[Array, Array], Array]] = [
    *(lambda _, similarity, gap=gap: jnp.diagonal(similarity, gap, 1, 2) for gap in _GAPS),
    *(
        lambda _, similarity, reach=reach: boundary_strength(similarity, reach)
        for reach in _REACHES
    ),
    lambda clips, _: _log_length(jnp.diff(clips, axis=1)),
    lambda clips, _: jnp.ones_like(clips[:, 1:, 0]),
]
VIDEO_CUES = 1 + 2 * len(_PAIR_CUES)
