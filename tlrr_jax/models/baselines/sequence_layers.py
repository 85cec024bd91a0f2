"""The layers that SCDM, LGI and CTRL share."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from tlrr_jax.models.baselines.convolution import convolve
from tlrr_jax.models.layers import uniform_param
from tlrr_jax.records import Query, VideoRows

_STANDARDIZING_SAMPLE = 256  # At most this many videos are read to fit a `Standardizer`.


class Standardizer(nnx.Module):
    """Centres features and scales them by one factor to unit variance. Unfitted, it does nothing.

    The official SCDM and LGI have no such step, but CLIP's rows are short and nearly parallel.
    """

    def __init__(self, width: int) -> None:
        self.centre, self.gain = nnx.Variable(jnp.zeros(width)), nnx.Variable(jnp.ones(()))

    def fit(self, train: Sequence[Query], rows: VideoRows) -> None:
        videos = sorted({query.video for query in train})
        moments = [
            (video.mean(axis=0, dtype=float), np.square(video, dtype=float).mean(axis=0))
            for video in map(rows, videos[:: len(videos) // _STANDARDIZING_SAMPLE + 1])
        ]
        centre, power = np.mean(moments, axis=0)
        variance = np.mean(power - centre**2)
        self.centre[...] = jnp.asarray(centre)
        self.gain[...] = jnp.float32(variance**-0.5 if variance > 1e-9 * power.mean() else 1)

    def __call__(self, rows: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return (rows - self.centre[...]) * self.gain[...]


class Conv(nnx.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        taps: int,
        *,
        stride: int = 1,
        bias: bool = True,
        dtype: str,
        rngs: nnx.Rngs,
    ) -> None:
        self.kernel = uniform_param((taps, inputs, outputs), taps * inputs, rngs)
        self.bias = uniform_param((outputs,), taps * inputs, rngs) if bias else None
        self.stride, self.dtype = stride, dtype

    def __call__(self, inputs: Float[Array, "batch time inputs"]) -> Array:
        outputs = convolve(inputs, self.kernel[...], self.stride, self.dtype)
        return outputs if self.bias is None else outputs + self.bias[...]


def redraw(module: nnx.Module, initializer: nnx.Initializer, rngs: nnx.Rngs) -> None:
    """Gives every layer in `module` kernels from `initializer`, and biases of zero."""
    for _, layer in nnx.iter_graph(module):
        if isinstance(layer, nnx.Linear | Conv):
            layer.kernel[...] = initializer(rngs.params(), layer.kernel.shape)
            if layer.bias is not None:
                layer.bias[...] = jnp.zeros(layer.bias.shape)


def is_real(counts: Int[Array, " batch"], size: int) -> Bool[Array, "batch size"]:
    """True for each row's first `counts` places, and False at its padding."""
    return jnp.arange(size) < counts[:, None]


def masked_softmax(logits: Float[Array, "*batch items"], real: Bool[Array, "... items"]) -> Array:
    return jax.nn.softmax(jnp.where(real, logits, -1e9))
