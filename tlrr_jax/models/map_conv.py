"""2D-TAN's stack of masked convolutions over the start/end map. See docs/speed.md."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.models import tiled_conv
from tlrr_jax.models.cells import valid_cells
from tlrr_jax.models.layers import uniform
from tlrr_jax.models.map_plan import Costs, Geometry, LayerPlan, layer_factors, plan_layers

Form = Literal["auto", "dense", "spectral"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Transformed:
    """Kernels ready for inference. They serve any batch size, and `batch` best."""

    kernels: list[Array]
    batch: int = dataclasses.field(metadata={"static": True})


class MapConv(nnx.Module):
    """Each layer is `ReLU(conv(x) + bias) / (inputs in reach)`; only the first one pads."""

    def __init__(
        self, geometry: Geometry, width: int, *, form: Form, dtype: str, rngs: nnx.Rngs
    ) -> None:
        self.geometry, self.width, self.form, self.dtype = geometry, width, form, dtype
        shape = (geometry.kernel, geometry.kernel, width, width)
        fan_in = geometry.kernel**2 * width
        layers = range(geometry.depth)
        self.kernels = nnx.List([uniform(shape, fan_in, rngs) for _ in layers])
        self.biases = nnx.List([uniform((width,), fan_in, rngs) for _ in layers])

    @property
    def is_spectral(self) -> bool:
        if self.form == "auto":
            return self.geometry.kernel > 1 and jax.default_backend() == "cpu"
        return self.form == "spectral"

    def plans(self, batch: int, *, training: bool) -> tuple[LayerPlan, ...]:
        precise = self.dtype == "float32"
        if tiled_conv.on_cpu():
            costs = Costs(40 if precise else 80, 80 if training else 40, real_points=precise)
        else:
            costs = Costs(value=400, weight=400 if training else 200, real_points=False)
        return plan_layers(self.geometry, batch, self.width, costs)

    def precompute(self, batch: int) -> Transformed | None:
        """The kernels, transformed for the tiles that suit this batch size."""
        if not self.is_spectral:
            return None
        plans = self.plans(batch, training=False)
        kernels = [
            tiled_conv.transform_kernel(kernel[...], plan, self.dtype)
            for kernel, plan in zip(self.kernels, plans, strict=True)
        ]
        return Transformed(kernels, batch)

    def __call__(
        self, cells: Float[Array, "cells batch width"], transformed: Transformed | None = None
    ) -> Float[Array, "cells batch width"]:
        """Valid cells in, valid cells out, in the order of `valid_cells`."""
        if not self.is_spectral:
            return self._dense(cells)
        if transformed is None:
            plans = self.plans(cells.shape[1], training=True)
            weights = [kernel[...] for kernel in self.kernels]
        else:
            plans, weights = self.plans(transformed.batch, training=False), transformed.kernels
        for plan, kernel, bias in zip(plans, weights, self.biases, strict=True):
            cells = tiled_conv.convolve(
                cells, kernel, plan, self.dtype, transformed=transformed is not None
            )
            cells = jax.nn.relu(cells + bias[...]) * plan.factors[:, None, None]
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
