"""A stacked LSTM over padded sentences, one-way or two-way, with PyTorch's gates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tlrr_jax.models.layers import dropout, matmul, uniform_param


class LSTMOutputs(NamedTuple):
    """The top layer's outputs. Two directions lie side by side, forward first."""

    words: Float[Array, "batch words width"]  # Zero at padding.
    sentence: Float[Array, "batch width"]  # Each direction's output at the last word it read.


class LSTM(nnx.Module):
    def __init__(
        self,
        inputs: int,
        units: int,
        layers: int,
        *,
        bidirectional: bool = False,
        dropout_rate: float = 0.0,
        dtype: str,
        rngs: nnx.Rngs,
    ) -> None:
        """`units` is per direction. Dropout acts between layers, when a key is given."""
        directions = (False, True)[: 1 + bidirectional]
        widths = [inputs] + [units * len(directions)] * (layers - 1)
        self.layers = nnx.List(
            nnx.List(_Direction(width, units, reverse, dtype, rngs) for reverse in directions)
            for width in widths
        )
        self.dropout_rate = dropout_rate

    def __call__(
        self,
        vectors: Float[Array, "batch words inputs"],
        counts: Int[Array, " batch"],
        key: PRNGKeyArray | None = None,
    ) -> LSTMOutputs:
        states = vectors.swapaxes(0, 1)
        real = (jnp.arange(len(states))[:, None] < counts)[..., None]
        for depth, directions in enumerate(self.layers):
            if depth and key is not None:
                states = dropout(states, self.dropout_rate, jax.random.fold_in(key, depth))
            finals, outputs = zip(*(read(states, real) for read in directions), strict=True)
            states = jnp.concatenate(outputs, axis=-1)
        return LSTMOutputs(states.swapaxes(0, 1), jnp.concatenate(finals, axis=-1))


class _Direction(nnx.Module):
    """One direction of one layer. Columns hold the input, forget, cell and output gates in turn."""

    def __init__(self, inputs: int, units: int, reverse: bool, dtype: str, rngs: nnx.Rngs) -> None:
        self.input_kernel = uniform_param((inputs, 4 * units), units, rngs)
        self.state_kernel = uniform_param((units, 4 * units), units, rngs)
        self.bias = uniform_param((4 * units,), units, rngs)
        self.reverse, self.dtype = reverse, dtype

    def __call__(
        self, inputs: Float[Array, "words batch inputs"], real: Bool[Array, "words batch 1"]
    ) -> tuple[Float[Array, "batch units"], Float[Array, "words batch units"]]:
        state_kernel = self.state_kernel[...].astype(self.dtype)

        def step(carry: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple, Array]:
            (cell, output), (gates, is_real) = carry, word
            gates += matmul(output, state_kernel, self.dtype)
            i, f, g, o = jnp.split(gates, 4, axis=-1)
            new_cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
            new_output = jax.nn.sigmoid(o) * jnp.tanh(new_cell)
            carry = jnp.where(is_real, new_cell, cell), jnp.where(is_real, new_output, output)
            return carry, new_output * is_real

        gates = matmul(inputs, self.input_kernel[...], self.dtype) + self.bias[...]
        zeros = jnp.zeros((inputs.shape[1], len(state_kernel)))
        (_, final), outputs = jax.lax.scan(
            step, (zeros, zeros), (gates, real), reverse=self.reverse
        )
        return final, outputs
