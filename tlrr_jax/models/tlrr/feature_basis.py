"""The directions along which clips vary within a video, fitted once on training videos."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models.sampling import sample_clips
from tlrr_jax.records import Rows, VideoRows

_MOST_DIRECTIONS = 256
_VIDEOS_FITTED, _CLIPS_FITTED = 400, 24
# Whitening adds this many mean variances to each direction's own. Less would amplify noise.
_SHRINKAGE = 10.0


class FeatureBasis(nnx.Module):
    """PCA that brings any features to at most 256 dimensions, with a total variance of one."""

    def __init__(self, width: int) -> None:
        self.rank = min(width, _MOST_DIRECTIONS)
        self.mean = nnx.Variable(jnp.zeros(width))
        self.directions = nnx.Variable(jnp.eye(width, self.rank))
        # Partial whitening. It turns down what varies in every video, such as camera motion.
        self.damping = nnx.Variable(jnp.ones(self.rank))

    def fit(self, videos: Sequence[str], rows: VideoRows) -> None:
        sample = videos[:: len(videos) // _VIDEOS_FITTED + 1]
        clips = np.stack([sample_clips(rows(video), _CLIPS_FITTED) for video in sample])
        width = clips.shape[-1]
        within = (clips - clips.mean(axis=1, keepdims=True)).reshape(-1, width)
        total = max(float((within**2).sum(axis=1).mean()), 1e-6)
        variances, directions = _principal_directions(within, self.rank)
        self.mean[...] = jnp.asarray(clips.mean(axis=(0, 1)))
        self.directions[...] = jnp.asarray(directions / total**0.5)
        self.damping[...] = jnp.asarray((variances * width / total + _SHRINKAGE) ** -0.5)

    def project(
        self, vectors: Float[np.ndarray, "*batch width"]
    ) -> Float[np.ndarray, "*batch rank"]:
        return vectors @ np.asarray(self.directions.get_value())

    @property
    def origin(self) -> Float[np.ndarray, " width"]:
        return np.asarray(self.mean.get_value())

    def clips(self, rows: Rows, count: int) -> Float[np.ndarray, "count rank"]:
        """The video as `count` equal clips, centred on the training mean and projected."""
        return self.project(sample_clips(rows, count) - self.origin)

    def prototypes(
        self, moments: Float[np.ndarray, "*moments width"]
    ) -> Float[np.ndarray, "*moments rank"]:
        """The matched filter of each centred moment: its product with a clip detects the moment.

        It has unit length in the whitened space, so that no support outweighs the others.
        """
        damping = np.asarray(self.damping.get_value())
        return unit_length(self.project(moments) * damping, floor=1e-6) * damping

    def damped(self, directions: Float[Array, "batch rank"]) -> Float[Array, "batch rank"]:
        """As `prototypes` damps a moment, but at any length."""
        return directions * self.damping[...] ** 2

    def evened(self, directions: Float[Array, "batch rank"]) -> Float[Array, "batch rank"]:
        """Scales directions so that a video's clips vary about as much along each."""
        variances = jnp.maximum(self.damping[...] ** -2 - _SHRINKAGE, 1e-3)
        return directions / jnp.sqrt(directions**2 @ variances + 1e-12)[:, None]


def _principal_directions(
    centred: Rows, count: int
) -> tuple[Float[np.ndarray, " count"], Float[np.ndarray, "width count"]]:
    """The largest variances and their directions, by subspace iteration.

    A full eigendecomposition would be slow at width 4,096.
    """
    width = centred.shape[1]
    space = np.random.default_rng(0).standard_normal((width, min(width, 2 * count)), np.float32)
    for _ in range(2):
        space = np.linalg.qr(centred.T @ (centred @ space)).Q
    reduced = centred @ space
    variances, directions = np.linalg.eigh(reduced.T @ reduced / len(centred))
    return variances[-count:], space @ directions[:, -count:]
