"""A stacked LSTM over padded sentences, one-way or two-way, with PyTorch's gates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tlrr_jax.models.layers import matmul, uniform


class Encoded(NamedTuple):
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
        dropout: float = 0.0,
        dtype: str,
        rngs: nnx.Rngs,
    ) -> None:
        """`units` is per direction. `dropout` acts between layers, when a key is given."""
        directions = (False, True)[: 1 + bidirectional]
        widths = [inputs] + [units * len(directions)] * (layers - 1)
        self.layers = nnx.List(
            nnx.List(_Direction(width, units, reverse, dtype, rngs) for reverse in directions)
            for width in widths
        )
        self.dropout = dropout

    def __call__(
        self,
        vectors: Float[Array, "batch words inputs"],
        counts: Int[Array, " batch"],
        key: PRNGKeyArray | None = None,
    ) -> Encoded:
        states = vectors.swapaxes(0, 1)
        real = (jnp.arange(len(states))[:, None] < counts)[..., None]
        for depth, directions in enumerate(self.layers):
            if depth and self.dropout and key is not None:
                kept = jax.random.bernoulli(
                    jax.random.fold_in(key, depth), 1 - self.dropout, states.shape
                )
                states = states * kept / (1 - self.dropout)
            finals, outputs = zip(*(read(states, real) for read in directions), strict=True)
            states = jnp.concatenate(outputs, axis=-1)
        return Encoded(states.swapaxes(0, 1), jnp.concatenate(finals, axis=-1))


class _Direction(nnx.Module):
    """Gates are four blocks of columns: input, forget, cell, output."""

    def __init__(self, inputs: int, units: int, reverse: bool, dtype: str, rngs: nnx.Rngs) -> None:
        self.input_kernel = uniform((inputs, 4 * units), units, rngs)
        self.state_kernel = uniform((units, 4 * units), units, rngs)
        self.bias = uniform((4 * units,), units, rngs)
        self.reverse, self.dtype = reverse, dtype

    def __call__(
        self, inputs: Float[Array, "words batch inputs"], real: Array
    ) -> tuple[Float[Array, "batch units"], Float[Array, "words batch units"]]:
        state_kernel = self.state_kernel[...].astype(self.dtype)

        def step(carry: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple, Array]:
            (cell, output), (gates, is_real) = carry, word
            gates += matmul(output, state_kernel, self.dtype)
            write, forget, value, show = jnp.split(gates, 4, axis=-1)
            new_cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(write) * jnp.tanh(value)
            new_output = jax.nn.sigmoid(show) * jnp.tanh(new_cell)
            carry = jnp.where(is_real, new_cell, cell), jnp.where(is_real, new_output, output)
            return carry, new_output * is_real

        gates = matmul(inputs, self.input_kernel[...], self.dtype) + self.bias[...]
        zeros = jnp.zeros((inputs.shape[1], len(state_kernel)))
        (_, final), outputs = jax.lax.scan(
            step, (zeros, zeros), (gates, real), reverse=self.reverse
        )
        return final, outputs
