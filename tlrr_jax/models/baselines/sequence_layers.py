"""What SCDM, LGI and CTRL share, above all 1-D convolutions in the form that suits each shape."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from tlrr_jax.models.layers import matmul, uniform_param
from tlrr_jax.models.tan2d.tile_transforms import line_transforms
from tlrr_jax.records import Query, VideoRows

_TILE = 32  # Outputs per tile of the spectral form.
_FEWEST_SPECTRAL_TAPS = 5
_MOST_UNFOLDED_STEPS = 16
MOST_TAPS = _TILE + 1  # With more, a tile would need inputs from beyond the next tile.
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


def convolve(
    inputs: Float[Array, "batch time inputs"],
    kernel: Float[Array, "taps inputs outputs"],
    stride: int,
    dtype: str,
) -> Float[Array, "batch strided_time outputs"]:
    """A 1-D convolution with `SAME` padding and an odd number of taps, in its fastest form."""
    if stride == 1 and len(kernel) >= _FEWEST_SPECTRAL_TAPS:
        return _convolve_spectrally(inputs, kernel, dtype)
    if inputs.shape[1] <= _MOST_UNFOLDED_STEPS:
        return _convolve_unfolded(inputs, kernel, stride, dtype)
    layout = ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(
        inputs.astype(dtype), kernel.astype(dtype), [stride], "SAME", dimension_numbers=layout
    ).astype(jnp.float32)


def _convolve_unfolded(inputs: Array, kernel: Array, stride: int, dtype: str) -> Array:
    """Convolves by one product with shifted copies. On a few steps, XLA's way is far slower."""
    taps, time = len(kernel), inputs.shape[1]
    reach = (time - 1) // stride * stride + 1
    padding = reach + taps - 1 - time
    padded = jnp.pad(inputs, ((0, 0), (padding // 2, padding - padding // 2), (0, 0)))
    shifted = [jax.lax.slice_in_dim(padded, tap, tap + reach, stride, 1) for tap in range(taps)]
    return matmul(jnp.concatenate(shifted, axis=-1), kernel.reshape(-1, kernel.shape[-1]), dtype)


def _convolve_spectrally(inputs: Array, kernel: Array, dtype: str) -> Array:
    """Convolves tiles through a DFT: about two products per output, for a kernel of any length."""
    (batch, time, width), taps = inputs.shape, len(kernel)
    tiles, margin = -(-time // _TILE), taps // 2
    padded = jnp.pad(inputs, ((0, 0), (margin, (tiles + 1) * _TILE - time - margin), (0, 0)))
    blocks = padded.reshape(batch, tiles + 1, _TILE, width).transpose(2, 0, 1, 3)
    overlapping = jnp.concatenate([blocks[:, :, :-1], blocks[: taps - 1, :, 1:]])
    of_outputs, of_kernel, of_inputs = line_transforms(_TILE, taps)
    products = jnp.einsum(
        "fbti,fio->fbto",
        _mix(of_inputs, overlapping).astype(dtype),
        _mix(of_kernel, kernel).astype(dtype),
        preferred_element_type=jnp.float32,
    )
    outputs = _mix(of_outputs.T, products).transpose(1, 2, 0, 3)
    return outputs.reshape(batch, tiles * _TILE, -1)[:, :time]


def _mix(matrix: np.ndarray, values: Array) -> Array:
    """A product over the first axis. JAX's own gradient of it would transpose both arrays."""
    product = functools.partial(jnp.tensordot, axes=1)
    apply = jax.custom_vjp(lambda values: product(matrix, values))
    apply.defvjp(
        lambda values: (product(matrix, values), None),
        lambda _, gradient: (product(matrix.T, gradient),),
    )
    return apply(values)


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
