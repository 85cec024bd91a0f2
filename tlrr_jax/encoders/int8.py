"""A linear layer in 8-bit integers, which some CPUs multiply twice as fast as bfloat16.

A few channels of a transformer are far larger than the rest, and would take up all 256 levels.
So inputs and weights are both rotated first, which spreads those channels over their neighbours
and leaves the product as it was (Ashkboos et al. 2024, "QuaRot"). No calibration is needed.
"""

import math

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int8, Int32

from tlrr_jax import devices

_ROTATED_TOGETHER = 32  # Channels.
_LARGEST, _ZERO = 127, 128  # Levels run from -127 to 127. Inputs are stored with 128 added.


def is_fast_here() -> bool:
    """Whether XLA has AVX-512 VNNI to work with. Without it, XLA has no fast product for this."""
    return devices.is_cpu_with_avx512()


class Int8Linear(nnx.Module):
    """Each output's weights and each token's inputs have a scale of their own."""

    def __init__(
        self, weight: Float[np.ndarray, "outputs inputs"], bias: Float[np.ndarray, " outputs"]
    ) -> None:
        self.levels, self.scale, self.offset = map(nnx.Variable, _quantised(weight))
        self.bias = nnx.Variable(jax.device_put(bias.astype(np.float32)))

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        levels, scale = _scaled(_rotated(x.reshape(-1, x.shape[-1]), jnp.bfloat16))
        unsigned = (levels + (_ZERO + 0.5)).astype(jnp.uint8)
        sums = _unsigned_by_signed.bind(unsigned, self.levels[...]) - self.offset[...]
        return (sums * scale * self.scale[...] + self.bias[...]).reshape(*x.shape[:-1], -1)


@jax.jit
def _quantised(
    weight: Float[np.ndarray, "outputs inputs"],
) -> tuple[Int8[Array, "outputs inputs"], Float[Array, " outputs"], Int32[Array, " outputs"]]:
    """The rotated weights' levels, their scales, and what the inputs' zero adds to each sum."""
    rotated = _rotated(jnp.asarray(weight), jnp.float32) / _group(weight.shape[1])
    levels, scale = _scaled(rotated)
    levels = jnp.round(levels)
    return levels.astype(jnp.int8), scale[:, 0], _ZERO * levels.sum(axis=1).astype(jnp.int32)


def _group(channels: int) -> int:
    return math.gcd(channels, _ROTATED_TOGETHER)


def _rotated(x: Float[Array, "rows channels"], dtype: DTypeLike) -> Float[Array, "rows channels"]:
    """Multiplies each group of channels by a Hadamard matrix, which also scales by its root."""
    places = np.arange(_group(x.shape[1]))
    hadamard = (-1.0) ** np.bitwise_count(places[:, None] & places)
    groups = x.reshape(-1, len(places)).astype(dtype)
    rotated = jnp.dot(groups, hadamard.astype(dtype), preferred_element_type=jnp.float32)
    return rotated.reshape(x.shape)


def _scaled(x: Float[Array, "rows channels"]) -> tuple[Array, Float[Array, "rows 1"]]:
    scale = jnp.maximum(abs(x).max(axis=1, keepdims=True), 1e-20) / _LARGEST
    return x * (1 / scale), scale


def _lower(
    context: mlir.LoweringRuleContext, inputs: ir.Value, weights: ir.Value
) -> list[ir.Value]:
    over_inputs = stablehlo.DotDimensionNumbers.get([], [], [1], [1])
    result = ir.RankedTensorType.get(context.avals_out[0].shape, ir.IntegerType.get_signless(32))
    # By its name, since the arguments of the Python wrapper change between releases of JAX.
    numbers: dict[str, ir.Attribute] = {"dot_dimension_numbers": over_inputs}
    return [
        ir.Operation.create("stablehlo.dot_general", [result], [inputs, weights], numbers).result
    ]


# The CPU's instruction takes one unsigned and one signed byte. `jax.lax.dot_general` widens
# operands of two types to 32 bits before XLA sees them, so this hands them over as they are.
_unsigned_by_signed = jax.extend.core.Primitive("unsigned_by_signed")
_unsigned_by_signed.def_abstract_eval(
    lambda inputs, weights: jax.core.ShapedArray((inputs.shape[0], weights.shape[0]), jnp.int32)
)
mlir.register_lowering(_unsigned_by_signed, _lower)
