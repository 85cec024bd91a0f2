"""1-D convolutions, each in the form that suits its shape. All forms give the same function."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tlrr_jax.models.layers import matmul
from tlrr_jax.models.tan2d.tile_transforms import line_transforms

_TILE = 32  # Outputs per tile of the spectral form.
_FEWEST_SPECTRAL_TAPS = 5
_MOST_UNFOLDED_STEPS = 16
MOST_TAPS = _TILE + 1  # With more, a tile would need inputs from beyond the next tile.
_TOOM_TILE = 4  # Inputs per tile of the Toom-Cook form.
# With fewer channels or steps, its sums would cost more than the products that they save.
_FEWEST_TOOM_CHANNELS, _FEWEST_TOOM_STEPS = 256, 16


def convolve(
    inputs: Float[Array, "batch time inputs"],
    kernel: Float[Array, "taps inputs outputs"],
    stride: int,
    dtype: str,
) -> Float[Array, "batch strided_time outputs"]:
    """A 1-D convolution with `SAME` padding and an odd number of taps, in its fastest form."""
    time, (taps, width, outputs) = inputs.shape[1], kernel.shape
    if stride == 1 and taps >= _FEWEST_SPECTRAL_TAPS:
        return _convolve_spectrally(inputs, kernel, dtype)
    # Toom-Cook's real points magnify rounding, so they need the true float32 of a CPU.
    is_precise = dtype == "float32" and jax.default_backend() == "cpu"
    is_large = width >= _FEWEST_TOOM_CHANNELS and time >= _FEWEST_TOOM_STEPS
    is_tiled = taps == 3 and stride <= 2 and time % (stride * _TOOM_TILE) == 0
    if is_precise and is_large and is_tiled:
        return (_convolve_by_toom_cook if stride == 1 else _convolve_by_phases)(inputs, kernel)
    if stride == 1 and outputs < width:
        return _convolve_narrowing(inputs, kernel, dtype)
    if time <= _MOST_UNFOLDED_STEPS:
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
    return _project(jnp.concatenate(shifted, axis=-1), kernel.reshape(-1, kernel.shape[-1]), dtype)


def _convolve_narrowing(inputs: Array, kernel: Array, dtype: str) -> Array:
    """Multiplies by all taps at once, then shifts the results, which are smaller than inputs."""
    products = _project(inputs, jnp.concatenate(list(kernel), axis=1), dtype)
    shifts = [len(kernel) // 2 - tap for tap in range(len(kernel))]
    parts = jnp.split(products, len(kernel), axis=-1)
    return functools.reduce(jnp.add, map(_shifted, parts, shifts))


def _convolve_by_phases(inputs: Array, kernel: Array) -> Array:
    """For three taps at stride 2: the outer ones meet the even steps, the middle one the odd."""
    steps = _steps_of_tiles(inputs, 2 * _TOOM_TILE)
    outer = _toom_cook(steps[::2], kernel[::2], len(inputs))
    outputs = [part + odd @ kernel[1] for part, odd in zip(outer, steps[1::2], strict=True)]
    return jnp.concatenate(outputs, axis=1).reshape(len(inputs), -1, kernel.shape[-1])


def _convolve_by_toom_cook(inputs: Array, kernel: Array) -> Array:
    outputs = _toom_cook(_steps_of_tiles(inputs, _TOOM_TILE), kernel, len(inputs))
    return jnp.concatenate(outputs, axis=1).reshape(len(inputs), -1, kernel.shape[-1])


def _steps_of_tiles(inputs: Array, tile: int) -> list[Float[Array, "tiles width"]]:
    """A matrix for each step of a tile. XLA:CPU multiplies these faster than a stack of them."""
    return jnp.split(inputs.reshape(-1, tile * inputs.shape[-1]), tile, axis=1)


def _toom_cook(steps: Sequence[Array], kernel: Array, batch: int) -> list[Array]:
    """For two or three taps: five or six products for every four steps, in place of 8 or 12.

    Each tile is convolved in full, and what sticks out is added to its neighbours. So only the
    outputs overlap, and SCDM's heads have far fewer of those than inputs.
    """
    of_inputs, of_kernel, of_outputs = line_transforms(_TOOM_TILE, len(kernel), "real")
    products = [
        _weighted_sum(for_steps, steps) @ _weighted_sum(for_taps, list(kernel[::-1]))
        for for_steps, for_taps in zip(of_inputs, of_kernel, strict=True)
    ]
    before, *outputs = (_weighted_sum(for_products, products) for for_products in of_outputs.T)

    def moved(step: Array, tiles: int) -> Array:
        return _shifted(step.reshape(batch, -1, step.shape[-1]), tiles).reshape(step.shape)

    if len(outputs) > _TOOM_TILE:
        outputs[0] += moved(outputs.pop(), 1)
    outputs[-1] += moved(before, -1)
    return outputs


def _shifted(values: Float[Array, "batch time width"], later: int) -> Array:
    """Zeros take the place of what leaves at one end."""
    return jax.lax.pad(values, np.float32(0), ((0, 0, 0), (later, -later, 0), (0, 0, 0)))


def _weighted_sum(weights: np.ndarray, arrays: Sequence[Array]) -> Array:
    pairs = zip(weights.tolist(), arrays, strict=True)
    return functools.reduce(jnp.add, (weight * array for weight, array in pairs if weight))


def _convolve_spectrally(inputs: Array, kernel: Array, dtype: str) -> Array:
    """Convolves tiles through a DFT: about two products per output, for a kernel of any length."""
    (batch, time, width), taps = inputs.shape, len(kernel)
    tiles, margin = -(-time // _TILE), taps // 2
    padded = jnp.pad(inputs, ((0, 0), (margin, (tiles + 1) * _TILE - time - margin), (0, 0)))
    blocks = padded.reshape(batch, tiles + 1, _TILE, width).transpose(2, 0, 1, 3)
    overlapping = jnp.concatenate([blocks[:, :, :-1], blocks[: taps - 1, :, 1:]])
    of_outputs, of_kernel, of_inputs = line_transforms(_TILE, taps, "unity")
    products = jnp.einsum(
        "fbti,fio->fbto",
        _mix(of_inputs, overlapping).astype(dtype),
        _mix(of_kernel, kernel).astype(dtype),
        preferred_element_type=jnp.float32,
    )
    outputs = _mix(of_outputs.T, products).transpose(1, 2, 0, 3)
    return outputs.reshape(batch, tiles * _TILE, -1)[:, :time]


def _project(inputs: Array, matrix: Array, dtype: str) -> Array:
    """A product over the last axis. XLA:CPU is faster if the other axes are merged."""
    return matmul(inputs.reshape(-1, len(matrix)), matrix, dtype).reshape(*inputs.shape[:-1], -1)


def _mix(matrix: np.ndarray, values: Array) -> Array:
    """A product over the first axis. JAX's own gradient of it would transpose both arrays."""
    product = functools.partial(jnp.tensordot, axes=1)
    apply = jax.custom_vjp(lambda values: product(matrix, values))
    apply.defvjp(
        lambda values: (product(matrix, values), None),
        lambda _, gradient: (product(matrix.T, gradient),),
    )
    return apply(values)
