"""Layers for the published baselines, initialised as PyTorch does it."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float


def uniform(shape: tuple[int, ...], fan_in: int, rngs: nnx.Rngs) -> nnx.Param:
    bound = fan_in**-0.5
    return nnx.Param(jax.random.uniform(rngs.params(), shape, minval=-bound, maxval=bound))


def matmul(
    inputs: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"], dtype: str
) -> Float[Array, "*batch outputs"]:
    """Multiplies in `dtype` and sums in float32."""
    return jnp.dot(inputs.astype(dtype), kernel.astype(dtype), preferred_element_type=jnp.float32)


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, *, dtype: str, rngs: nnx.Rngs) -> None:
        self.kernel = uniform((inputs, outputs), inputs, rngs)
        self.bias = uniform((outputs,), inputs, rngs)
        self.dtype = dtype

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return matmul(inputs, self.kernel[...], self.dtype) + self.bias[...]
