"""Layers that several models share. Weights start as in PyTorch, which the baselines came from."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray


def uniform(fan_in: int) -> nnx.Initializer:
    """PyTorch's default for kernels and biases alike: uniform within 1 / sqrt(fan_in) of zero."""
    bound = fan_in**-0.5
    return lambda key, shape, *_, **__: jax.random.uniform(key, shape, minval=-bound, maxval=bound)


def uniform_param(shape: tuple[int, ...], fan_in: int, rngs: nnx.Rngs) -> nnx.Param:
    return nnx.Param(uniform(fan_in)(rngs.params(), shape))


def linear(
    inputs: int, outputs: int, *, bias: bool = True, dtype: str, rngs: nnx.Rngs
) -> nnx.Linear:
    """A linear layer that multiplies in `dtype` and sums in float32."""
    return nnx.Linear(
        inputs,
        outputs,
        use_bias=bias,
        kernel_init=uniform(inputs),
        bias_init=uniform(inputs),
        dtype=dtype,
        promote_dtype=_cast_factors,
        preferred_element_type=jnp.float32,
        rngs=rngs,
    )


def _cast_factors(arrays: Any, /, *, dtype: Any = None, inexact: bool = True) -> Any:
    """Flax's default would round the bias to `dtype` too."""
    inputs, kernel, bias = arrays
    return inputs.astype(dtype), kernel.astype(dtype), bias


def matmul(
    inputs: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"], dtype: str
) -> Float[Array, "*batch outputs"]:
    """Multiplies in `dtype` and sums in float32."""
    return jnp.dot(inputs.astype(dtype), kernel.astype(dtype), preferred_element_type=jnp.float32)


def l2_normalize(
    vectors: Float[Array, "*batch width"], epsilon: float = 1e-10
) -> Float[Array, "*batch width"]:
    """`v / sqrt(max(|v|^2, epsilon))`, whose gradient is finite even at a zero vector."""
    return vectors * jax.lax.rsqrt(jnp.maximum(jnp.square(vectors).sum(-1, keepdims=True), epsilon))


def standardize_over_time(
    values: Float[Array, "batch time *channels"], epsilon: float = 1e-6
) -> Float[Array, "batch time *channels"]:
    """Gives each video's values mean 0 and variance 1. Constant values become 0."""
    centred = values - values.mean(axis=1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(axis=1, keepdims=True) + epsilon)


def dropout(
    values: Array, rate: float, key: PRNGKeyArray | None, shape: tuple[int, ...] | None = None
) -> Array:
    """Does nothing without a key. A mask of `shape` is broadcast, to drop whole channels."""
    if key is None or not rate:
        return values
    return values * jax.random.bernoulli(key, 1 - rate, shape or values.shape) / (1 - rate)
