"""Cues for each clip of a video: how it differs from its neighbours, and how it matches a look."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

VIDEO_CUES, MATCH_CUES = 17, 4
_TINY = 1e-10


def unit(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Vectors of length one; a vector of zeros stays so."""
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True) + _TINY)


def standardize(values: Float[Array, "batch clips"]) -> Float[Array, "batch clips"]:
    """Mean 0 and variance 1 over each video; constant values become 0."""
    centred = values - values.mean(axis=1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(axis=1, keepdims=True) + 1e-6)


def likeness(clips: Float[Array, "batch clips width"]) -> Float[Array, "batch clips clips"]:
    """The cosine between every two clips of a video."""
    directions = unit(clips)
    return directions @ directions.mT


def over_look_alikes(
    values: Float[Array, "batch clips"], alike: Float[Array, "batch clips clips"]
) -> Float[Array, "batch clips"]:
    """Each clip's value averaged with those of the clips that look like it, to cancel noise."""
    return jnp.einsum("bcd,bd->bc", jax.nn.softmax(alike / 0.35), values)


def boundary_strength(
    alike: Float[Array, "batch clips clips"], reach: float
) -> Float[Array, "batch clips-1"]:
    """The squared distance between the `reach` or so clips before and after each inner edge."""
    clips = alike.shape[1]
    offsets = np.arange(clips) - np.arange(0.5, clips - 1)[:, None]
    nearness = np.exp(-np.abs(offsets) / reach)
    before, after = nearness * (offsets < 0), nearness * (offsets > 0)
    step = after / after.sum(axis=1, keepdims=True) - before / before.sum(axis=1, keepdims=True)
    return ((step @ alike) * step).sum(axis=-1)


def smoothed_peak(values: Float[Array, "batch clips"], share: float) -> Float[Array, " batch"]:
    """The highest value after a Gaussian blur as wide as this share of the video."""
    times = np.linspace(0, 1, values.shape[1])
    blur = np.exp(-0.5 * ((times[:, None] - times) / share) ** 2)
    return (values @ (blur / blur.sum(axis=0))).max(axis=1)


def video_cues(
    clips: Float[Array, "batch clips width"], alike: Float[Array, "batch clips clips"]
) -> Float[Array, "batch clips cues"]:
    """How unusual a clip is, what changes at its two edges, and whether the video ends there.

    `clips` are centred on their video's mean, and of about unit length.
    """

    def both_ways(pairs: Float[Array, "batch pairs"]) -> list[Array]:
        """From a value per pair of clips to one for each of the two."""
        gap = clips.shape[1] - pairs.shape[1]
        return [jnp.pad(pairs, ((0, 0), side)) for side in ((gap, 0), (0, gap))]

    pairs = [
        *(jnp.diagonal(alike, gap, axis1=1, axis2=2) for gap in (1, 2, 4)),
        *(boundary_strength(alike, reach) for reach in (1, 2, 5)),
        jnp.log(jnp.linalg.norm(jnp.diff(clips, axis=1), axis=-1) + 0.1),
        jnp.ones_like(clips[:, 1:, 0]),
    ]
    unusual = 2 * jnp.log(jnp.linalg.norm(clips, axis=-1) + 0.1)
    return jnp.stack([unusual, *(cue for pair in pairs for cue in both_ways(pair))], axis=-1)


def match_cues(
    clips: Float[Array, "batch clips width"],
    scene: Float[Array, "batch width"],
    alike: Float[Array, "batch clips clips"],
    look: Float[Array, "batch width"],
) -> Float[Array, "batch clips cues"]:
    """How well each clip matches `look`: as it is, standardised, and with its look-alikes.

    The last cue is the match of the `scene`, the mean that `clips` are centred on. Where it is
    high, the event may fill the video.
    """
    look = 6 * unit(look)
    match = jnp.einsum("bcd,bd->bc", clips, look)
    standard = standardize(match)
    level = jnp.broadcast_to((scene * look).sum(axis=1, keepdims=True), match.shape)
    return jnp.stack([match, standard, 2 * over_look_alikes(standard, alike), level], axis=-1)
