"""The one transformer behind every pretrained tower, built straight from a checkpoint's tensors.

Products run in the weights' dtype and accumulate in 32 bits; all else is float32. A tower calls
one jitted block per layer, so twelve layers compile as one and no weight is stacked or copied.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from tlrr_jax.encoders.int8 import Int8Linear

# Reads a tensor by its name in the checkpoint.
Tensors = Callable[[str], np.ndarray]

ACTIVATIONS: Mapping[str, Callable[[Array], Array]] = {
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_pytorch_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
}
# GELU's gate less a half, in odd powers of x / 4 from the highest: a minimax fit from -4 to 4.
_GELU_GATE = (
    -1.258466,
    6.565417,
    -14.880334,
    19.453884,
    -16.513692,
    9.7558349,
    -4.2166358,
    1.5939915,
)


def polynomial_gelu(x: Array) -> Array:
    """`gelu_pytorch_tanh` to about 1e-4, for products that round more. It needs no division."""
    inside = jnp.clip(x / 4, -1, 1)
    series = jnp.zeros_like(x)
    for coefficient in _GELU_GATE:
        series = series * inside**2 + coefficient
    return jnp.maximum(x, -4) * (0.5 + inside * series)


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a family of checkpoints calls a block's parts, and where it normalises."""

    query: str = "self_attn.q_proj"
    key: str = "self_attn.k_proj"
    value: str = "self_attn.v_proj"
    merge: str = "self_attn.out_proj"
    attention_norm: str = "layer_norm1"
    expand: str = "mlp.fc1"
    contract: str = "mlp.fc2"
    mlp_norm: str = "layer_norm2"
    norm_first: bool = True


BERT = Layout(
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    merge="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    expand="intermediate.dense",
    contract="output.dense",
    mlp_norm="output.LayerNorm",
    norm_first=False,
)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What a tower's tensors do not say about it."""

    layers: int
    heads: int
    activation: str
    epsilon: float
    layout: Layout = Layout()


def product(equation: str, first: Array, second: Array, dtype: DTypeLike) -> Array:
    """An einsum of operands rounded to `dtype`. Float32 is true float32 on every platform."""
    return jnp.einsum(
        equation,
        first.astype(dtype),
        second.astype(dtype),
        precision="highest" if dtype == jnp.float32 else None,
        # XLA's CPU backend is twice as fast from bfloat16 to float32 as to bfloat16.
        preferred_element_type=jnp.float32,
    )


def frozen(array: np.ndarray, dtype: DTypeLike = jnp.float32) -> nnx.Variable[Array]:
    """A weight on the device that is never trained."""
    return nnx.Variable(jax.device_put(array.astype(dtype, copy=False)))


class Linear(nnx.Module):
    """Keeps the checkpoint's (outputs, inputs) layout, so that loading transposes nothing."""

    def __init__(
        self,
        weight: Float[np.ndarray, "outputs inputs"],
        bias: Float[np.ndarray, "... outputs"] | None,
        dtype: DTypeLike,
    ) -> None:
        self.weight = frozen(weight, dtype)
        self.bias = frozen(np.zeros(len(weight)) if bias is None else bias)

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        weight = self.weight[...]
        flat = product("ti,oi->to", x.reshape(-1, x.shape[-1]), weight, weight.dtype)
        return flat.reshape(*x.shape[:-1], -1) + self.bias[...]


def read_linear(tensors: Tensors, name: str, dtype: DTypeLike) -> Linear | Int8Linear:
    weight, bias = tensors(f"{name}.weight"), tensors(f"{name}.bias")
    return Int8Linear(weight, bias) if dtype == jnp.int8 else Linear(weight, bias, dtype)


def float_beside(dtype: DTypeLike) -> DTypeLike:
    """The type of the products that int8 would spoil, or not speed up."""
    return jnp.bfloat16 if dtype == jnp.int8 else dtype


class LayerNorm(nnx.Module):
    def __init__(self, tensors: Tensors, name: str, epsilon: float) -> None:
        self.scale = frozen(tensors(f"{name}.weight"))
        self.bias = frozen(tensors(f"{name}.bias"))
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = jnp.square(centred).mean(axis=-1, keepdims=True)
        return centred * jax.lax.rsqrt(variance + self.epsilon) * self.scale[...] + self.bias[...]


class Mlp(nnx.Module):
    def __init__(
        self, tensors: Tensors, prefix: str, architecture: Architecture, dtype: DTypeLike
    ) -> None:
        self.expand = read_linear(tensors, prefix + architecture.layout.expand, dtype)
        self.contract = read_linear(tensors, prefix + architecture.layout.contract, dtype)
        is_rounded = architecture.activation == "gelu_pytorch_tanh" and dtype != jnp.float32
        self.activation = polynomial_gelu if is_rounded else ACTIVATIONS[architecture.activation]

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        return self.contract(self.activation(self.expand(x)))


class Block(nnx.Module):
    def __init__(
        self, tensors: Tensors, prefix: str, architecture: Architecture, dtype: DTypeLike
    ) -> None:
        layout, epsilon = architecture.layout, architecture.epsilon
        self.query = read_linear(tensors, prefix + layout.query, dtype)
        self.key = read_linear(tensors, prefix + layout.key, dtype)
        self.value = read_linear(tensors, prefix + layout.value, dtype)
        self.merge = read_linear(tensors, prefix + layout.merge, dtype)
        self.attention_norm = LayerNorm(tensors, prefix + layout.attention_norm, epsilon)
        self.mlp = Mlp(tensors, prefix, architecture, dtype)
        self.mlp_norm = LayerNorm(tensors, prefix + layout.mlp_norm, epsilon)
        self.heads = architecture.heads
        self.norm_first = layout.norm_first
        self.attention_dtype = jnp.dtype(float_beside(dtype))

    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        visible: Bool[Array, "batch tokens tokens"] | None = None,
        *,
        keep: int | None = None,
    ) -> Float[Array, "batch kept width"]:
        """With `keep`, only that many leading tokens are computed."""
        if self.norm_first:
            x = x[:, :keep] + self._attend(self.attention_norm(x), visible, keep)
            return x + self.mlp(self.mlp_norm(x))
        x = self.attention_norm(x[:, :keep] + self._attend(x, visible, keep))
        return self.mlp_norm(x + self.mlp(x))

    def _attend(self, x: Array, visible: Array | None, keep: int | None) -> Array:
        def by_head(y: Array) -> Array:
            return y.reshape(*y.shape[:2], self.heads, -1)

        query = by_head(self.query(x[:, :keep]))
        key, value = by_head(self.key(x)), by_head(self.value(x))
        dtype = self.attention_dtype
        logits = product("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key, dtype)
        if visible is not None:
            logits = jnp.where(visible[:, None, :keep], logits, -1e30)
        mixed = product("bhqk,bkhd->bqhd", jax.nn.softmax(logits), value, dtype)
        return self.merge(mixed.reshape(*mixed.shape[:2], -1))


@functools.partial(jax.jit, static_argnames="keep")
def apply(module: Callable[..., Array], *inputs: Array | np.ndarray, **keep: int | None) -> Array:
    """Calls a module under `jit`. Modules of the same shapes share one compilation."""
    return module(*inputs, **keep)


def read_blocks(
    tensors: Tensors, prefix: str, architecture: Architecture, dtype: DTypeLike
) -> nnx.List[Block]:
    return nnx.List(
        Block(tensors, f"{prefix}{layer}.", architecture, dtype)
        for layer in range(architecture.layers)
    )
