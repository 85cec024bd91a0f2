"""What SCDM, LGI and CTRL share, above all 1-D convolutions in the form that suits each shape."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tlrr_jax.models.layers import Linear, matmul, uniform
from tlrr_jax.records import Query, VideoRows

_TILE = 32  # Outputs per tile of the spectral form.
_FEWEST_SPECTRAL_TAPS = 5
_MOST_UNFOLDED_STEPS = 16
MOST_TAPS = _TILE + 1  # A tile reads no further than the next one.
_STANDARDIZING_SAMPLE = 256  # Videos.


class Standardizer(nnx.Module):
    """Centres features and scales them, by one factor, to unit variance. Until fitted, nothing.

    SCDM and LGI take rows as they come. Those of CLIP are short and all point much the same way.
    """

    def __init__(self, width: int) -> None:
        self.centre, self.gain = nnx.Variable(jnp.zeros(width)), nnx.Variable(jnp.ones(()))

    def fit(self, train: Sequence[Query], rows: VideoRows) -> None:
        videos = sorted({query.video for query in train})
        moments = [
            (each.mean(axis=0, dtype=float), np.square(each, dtype=float).mean(axis=0))
            for each in map(rows, videos[:: len(videos) // _STANDARDIZING_SAMPLE + 1])
        ]
        centre, power = np.mean(moments, axis=0)
        variance = np.mean(power - centre**2)
        self.centre[...] = jnp.asarray(centre)
        self.gain[...] = jnp.float32(variance**-0.5 if variance > 1e-9 * power.mean() else 1)

    def __call__(self, rows: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return (rows - self.centre[...]) * self.gain[...]


class Projection(nnx.Module):
    """A linear layer without a bias."""

    def __init__(self, inputs: int, outputs: int, *, dtype: str, rngs: nnx.Rngs) -> None:
        self.kernel = uniform((inputs, outputs), inputs, rngs)
        self.dtype = dtype

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return matmul(inputs, self.kernel[...], self.dtype)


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
        self.kernel = uniform((taps, inputs, outputs), taps * inputs, rngs)
        self.bias = uniform((outputs,), taps * inputs, rngs) if bias else None
        self.stride, self.dtype = stride, dtype

    def __call__(self, inputs: Float[Array, "batch time inputs"]) -> Array:
        outputs = convolve(inputs, self.kernel[...], self.stride, self.dtype)
        return outputs if self.bias is None else outputs + self.bias[...]


def convolve(
    inputs: Float[Array, "batch time inputs"],
    kernel: Float[Array, "taps inputs outputs"],
    stride: int,
    dtype: str,
) -> Float[Array, "batch time/stride outputs"]:
    """`SAME` padding, an odd number of taps."""
    if stride == 1 and len(kernel) >= _FEWEST_SPECTRAL_TAPS:
        return _convolve_spectrally(inputs, kernel, dtype)
    if inputs.shape[1] <= _MOST_UNFOLDED_STEPS:
        return _convolve_unfolded(inputs, kernel, stride, dtype)
    layout = ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(
        inputs.astype(dtype), kernel.astype(dtype), [stride], "SAME", dimension_numbers=layout
    ).astype(jnp.float32)


def _convolve_unfolded(inputs: Array, kernel: Array, stride: int, dtype: str) -> Array:
    """One product of shifted copies. On a few steps, XLA's convolution is far slower."""
    taps, time = len(kernel), inputs.shape[1]
    reach = (time - 1) // stride * stride + 1
    padding = reach + taps - 1 - time
    padded = jnp.pad(inputs, ((0, 0), (padding // 2, padding - padding // 2), (0, 0)))
    shifted = [jax.lax.slice_in_dim(padded, tap, tap + reach, stride, 1) for tap in range(taps)]
    return matmul(jnp.concatenate(shifted, axis=-1), kernel.reshape(-1, kernel.shape[-1]), dtype)


def _convolve_spectrally(inputs: Array, kernel: Array, dtype: str) -> Array:
    """About two products per output, whatever the kernel's length."""
    (batch, time, width), taps = inputs.shape, len(kernel)
    tiles, margin = -(-time // _TILE), taps // 2
    padded = jnp.pad(inputs, ((0, 0), (margin, (tiles + 1) * _TILE - time - margin), (0, 0)))
    blocks = padded.reshape(batch, tiles + 1, _TILE, width).transpose(2, 0, 1, 3)
    overlapping = jnp.concatenate([blocks[:, :, :-1], blocks[: taps - 1, :, 1:]])
    read, spread, write = _transforms(taps)
    products = jnp.einsum(
        "fbti,fio->fbto",
        _mix(read, overlapping).astype(dtype),
        _mix(spread, kernel).astype(dtype),
        preferred_element_type=jnp.float32,
    )
    outputs = _mix(write.T, products).transpose(1, 2, 0, 3)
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


@functools.cache
def _transforms(taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The DFT of a tile's inputs, of the kernel and of its outputs, as real matrices.

    A complex product takes three real ones: with p the cube roots of unity,
    Re(abc) = 4/3 sum_p Re(pa) Re(pb) Re(pc). It counts twice, for its conjugate.
    """
    size = _TILE + taps - 1
    terms = [(0, 0, 1.0), (size // 2, 0, 1.0)]
    terms += [(frequency, root, 8 / 3) for frequency in range(1, size // 2) for root in range(3)]
    frequency, root, weight = np.array(terms).T[..., None]

    def waves(times: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * (frequency * times / size + root / 3))

    return waves(-np.arange(size)), waves(np.arange(taps)), waves(np.arange(_TILE)) * weight / size


def redraw(module: nnx.Module, initializer: nnx.Initializer, rngs: nnx.Rngs) -> None:
    """Gives every layer in `module` kernels from `initializer`, and biases of zero."""
    for _, layer in nnx.iter_graph(module):
        if isinstance(layer, Linear | Projection | Conv):
            layer.kernel[...] = initializer(rngs.params(), layer.kernel.shape)
            if (bias := getattr(layer, "bias", None)) is not None:
                bias[...] = jnp.zeros(bias.shape)


def dropout(values: Array, rate: float, key: PRNGKeyArray | None) -> Array:
    """Does nothing without a key."""
    if key is None or not rate:
        return values
    return values * jax.random.bernoulli(key, 1 - rate, values.shape) / (1 - rate)


def is_real(counts: Int[Array, " batch"], size: int) -> Bool[Array, "batch size"]:
    """False at padding."""
    return jnp.arange(size) < counts[:, None]


def masked_softmax(logits: Float[Array, "*batch items"], real: Bool[Array, "... items"]) -> Array:
    return jax.nn.softmax(jnp.where(real, logits, -1e9))
