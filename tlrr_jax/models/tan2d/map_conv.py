"""2D-TAN's stack of masked convolutions over the start/end map. See docs/speed.md.

It has two forms with the same weights and results. "dense" convolves the whole padded map.
"spectral" covers only the cells that matter with tiles: `map_plan` chooses them, `tile_transforms`
has the algebra, and `tiled_conv` runs a layer.
"""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.models.layers import uniform_param
from tlrr_jax.models.tan2d.map_plan import Costs, Geometry, layer_factors, plan_layers
from tlrr_jax.models.tan2d.tiled_conv import TiledConv, TransformedKernel, on_cpu
from tlrr_jax.spans import valid_cells

Form = Literal["auto", "dense", "spectral"]

# Larger batches would gain a little from larger tiles, whose weights take many more gigabytes.
_LARGEST_PLANNED_BATCH = 32
_TRUE_FLOAT32 = ("highest", "float32")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TransformedKernels:
    """Kernels transformed once for inference. Their tiles suit one batch size, but serve any."""

    kernels: list[TransformedKernel]
    layers: tuple[TiledConv, ...] = dataclasses.field(metadata={"static": True})


class MapConv(nnx.Module):
    """Each layer is `ReLU(conv(x) + bias) / n`, where n counts the valid inputs under the kernel.

    Only the first layer pads, by as much as all the layers together shrink the map.
    """

    def __init__(
        self, geometry: Geometry, width: int, *, form: Form, dtype: str, rngs: nnx.Rngs
    ) -> None:
        self.geometry, self.width, self.form, self.dtype = geometry, width, form, dtype
        shape = (geometry.kernel, geometry.kernel, width, width)
        fan_in = geometry.kernel**2 * width
        layers = range(geometry.depth)
        self.kernels = nnx.List([uniform_param(shape, fan_in, rngs) for _ in layers])
        self.biases = nnx.List([uniform_param((width,), fan_in, rngs) for _ in layers])

    def add_identity(self) -> None:
        """Makes each layer pass its input on. PyTorch's initialisation shrinks it 50-fold."""
        centre, taps = self.geometry.kernel // 2, self.geometry.kernel**2
        for kernel in self.kernels:
            kernel[...] = kernel[...].at[centre, centre].add(taps * jnp.eye(self.width))

    @property
    def is_spectral(self) -> bool:
        if self.form == "auto":
            return self.geometry.kernel > 1 and jax.default_backend() == "cpu"
        return self.form == "spectral"

    def layers(self, batch: int, *, training: bool) -> tuple[TiledConv, ...]:
        """The spectral form's layers, with the tiles that suit this machine and batch size."""
        costs = _costs(self.dtype, training=training)
        plans = plan_layers(self.geometry, min(batch, _LARGEST_PLANNED_BATCH), self.width, costs)
        return tuple(TiledConv(plan, batch, self.dtype) for plan in plans)

    def precompute(self, batch: int) -> TransformedKernels | None:
        if not self.is_spectral:
            return None
        layers = self.layers(batch, training=False)
        pairs = zip(layers, self.kernels, strict=True)
        return TransformedKernels([layer.transform(kernel[...]) for layer, kernel in pairs], layers)

    def __call__(
        self,
        cells: Float[Array, "cells batch width"],
        transformed: TransformedKernels | None = None,
    ) -> Float[Array, "cells batch width"]:
        """Both input and output hold only the valid cells, in the order of `valid_cells`."""
        if not self.is_spectral:
            return self._dense(cells)
        layers = transformed.layers if transformed else self.layers(cells.shape[1], training=True)
        for index, layer in enumerate(layers):
            if transformed is None:
                cells = layer(cells, self.kernels[index][...])
            else:
                cells = layer.with_transformed(cells, transformed.kernels[index])
            cells = jax.nn.relu(cells + self.biases[index][...]) * layer.plan.factors[:, None, None]
        return cells

    def _dense(self, cells: Float[Array, "cells batch width"]) -> Float[Array, "cells batch width"]:
        clips, first, last = valid_cells(self.geometry.clips, self.geometry.dense_lengths)
        image = jnp.zeros((cells.shape[1], clips, clips, self.width), cells.dtype)
        image = image.at[:, first, last].set(cells.swapaxes(0, 1), unique_indices=True)
        layers = zip(self.kernels, self.biases, layer_factors(self.geometry), strict=True)
        for layer, (kernel, bias, factors) in enumerate(layers):
            padding = 0 if layer else self.geometry.padding
            image = jax.lax.conv_general_dilated(
                image.astype(self.dtype),
                kernel[...].astype(self.dtype),
                window_strides=(1, 1),
                padding=[(padding, padding)] * 2,
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )
            margin = (len(factors) - image.shape[1]) // 2
            inside = slice(margin, len(factors) - margin)
            image = jax.nn.relu(image + bias[...]) * factors[inside, inside, None]
        return image[:, first, last].swapaxes(0, 1)


def _costs(dtype: str, *, training: bool) -> Costs:
    """The planner's prices: measured on a Zen 5 CPU, estimated for a GPU. Only speed changes."""
    passes = 2 if training else 1
    if on_cpu():
        return Costs(value=60, weight=100 * passes, real_points=dtype == "float32")
    if dtype == "float32" and jax.config.values["jax_default_matmul_precision"] in _TRUE_FLOAT32:
        return Costs(value=60, weight=30 * passes, real_points=True)
    # Matrix units multiply so fast, at low precision, that memory costs more by comparison.
    return Costs(value=400, weight=200 * passes, real_points=False)
