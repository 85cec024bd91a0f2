"""Moves training videos in time, so that a moment's place says less than its pictures."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray


def reverse(
    per_clip: Float[Array, "batch clips width"], backwards: Bool[Array, "batch 1 1"] | bool
) -> Float[Array, "batch clips width"]:
    return jnp.where(backwards, per_clip[:, ::-1], per_clip)


def rotate(
    clips: Float[Array, "batch clips width"],
    truth: Float[Array, "batch spans 2"],
    share: float,
    key: PRNGKeyArray,
) -> tuple[Float[Array, "batch clips width"], Float[Array, "batch spans 2"]]:
    """In this `share` of the videos, moves some clips from one end to the other.

    The first true span stays whole. Another that would be torn apart gives way to the first.
    """
    count = clips.shape[1]
    chance, place = jax.random.uniform(key, (2, len(clips)))
    first, stop = jnp.floor(truth[:, 0, 0] * count), jnp.ceil(truth[:, 0, 1] * count)
    shift = (jnp.floor(place * (count - (stop - first) + 1)) - first) * (chance < share)
    order = (jnp.arange(count) - shift[:, None].astype(int)) % count
    moved = truth + shift[:, None, None] / count
    moved -= jnp.floor(moved.mean(axis=-1, keepdims=True)) * (shift != 0)[:, None, None]
    is_whole = ((moved > -1e-6) & (moved < 1 + 1e-6)).all(axis=-1, keepdims=True)
    return jnp.take_along_axis(clips, order[..., None], 1), jnp.where(is_whole, moved, moved[:, :1])
