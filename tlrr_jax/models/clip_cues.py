"""Signs of where events begin and end that need no sentence, at any scale of features."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TINY = 1e-10


def unit(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Vectors of length one; a vector of zeros stays so."""
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True) + _TINY)


def standardize(values: Float[Array, "batch clips"]) -> Float[Array, "batch clips"]:
    """Mean 0 and variance 1 over each video; constant values become 0."""
    return jax.nn.standardize(values, axis=1, epsilon=1e-6, algorithm="stable")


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
