"""One map convolution layer in its fast form: gathers and matrix products, as a plan says.

The batch keeps an axis of its own throughout, so that it can be sharded.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, Shaped

from tlrr_jax.models.map_plan import LayerPlan, Links
from tlrr_jax.models.tile_transforms import Transform


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def transform_kernel(
    kernel: Float[Array, "k k width width"], plan: LayerPlan, dtype: DTypeLike
) -> Shaped[Array, "groups products width width"]:
    """All of a layer's transformed weights, to be kept for inference."""

    def group(matrix: Array, taps: Array) -> Array:
        return _to_bits(_mix(matrix, taps).astype(dtype))

    return _each(group, plan.kernel.second, _first_step(plan.kernel, kernel))


def convolve(
    cells: Float[Array, "inputs batch width"],
    weights: Shaped[Array, "_ _ width width"],
    plan: LayerPlan,
    dtype: DTypeLike,
    *,
    transformed: bool,
) -> Float[Array, "outputs batch width"]:
    """`weights` is the kernel or, if `transformed`, what `transform_kernel` made of it."""
    # XLA:CPU has bfloat16 for products only; anywhere else it costs a conversion.
    storage = jnp.float32 if on_cpu() else dtype

    def group(read: Array, taps: Array, write: Array, values: Array, weights: Array) -> Array:
        if not transformed:
            weights = _mix(taps, weights)
        return _mix(write.T, _products(_mix(read, values), weights, dtype))

    if not transformed:
        weights = _first_step(plan.kernel, weights.astype(storage))
    if on_cpu() and plan.kernel.first is not None:
        # Transformed weights are large. Making each group's twice is cheaper than keeping all.
        group = jax.checkpoint(group, prevent_cse=False)
    tiles = _link(plan.gather, cells.astype(storage))
    tiles = tiles.reshape(plan.input_side, plan.input_side, plan.tiles, *cells.shape[1:])
    matrices = plan.input.second, plan.kernel.second, plan.output.second
    tiles = _each(group, *matrices, _first_step(plan.input, tiles), weights)
    if plan.output.first is not None:
        tiles = _mix(plan.output.first.T, tiles.reshape(-1, plan.output_side, *tiles.shape[2:]))
    return _link(plan.scatter, tiles.reshape(-1, *cells.shape[1:]))


def _first_step(transform: Transform, tiles: Float[Array, "side side ..."]) -> Array:
    """`(groups, values, ...)`, ready for `transform.second`."""
    if transform.first is not None:
        tiles = _mix(transform.first, tiles)
    return tiles.reshape(len(transform.second), -1, *tiles.shape[2:])


def _mix(matrix: Array | np.ndarray, values: Array) -> Array:
    return jnp.tensordot(matrix.astype(values.dtype), values, axes=1)


def _each(function: Callable[..., Array], *stacks: Any) -> Array:
    """Maps over the first axis. A CPU loops, which keeps each step's operands in its cache."""
    if len(stacks[0]) == 1:
        return function(*(stack[0] for stack in stacks))[None]
    if on_cpu():
        return jax.lax.map(lambda items: function(*items), stacks)
    return jax.vmap(function)(*stacks)


def _to_bits(array: Array) -> Array:
    """XLA:CPU widens a whole bfloat16 array to slice it, but leaves integers alone."""
    return array.view(jnp.uint16) if array.dtype == jnp.bfloat16 and on_cpu() else array


def _products(values: Array, weights: Array, dtype: DTypeLike) -> Array:
    def product(values: Array, weights: Array) -> Array:
        weights = weights.view(jnp.bfloat16) if weights.dtype == jnp.uint16 else weights
        return jnp.dot(
            values.astype(dtype), weights.astype(dtype), preferred_element_type=values.dtype
        )

    return _each(product, values, weights)


def _link(links: Links, rows: Array) -> Array:
    """Multiplies by a sparse 0/1 matrix. Its gradient is a gather too, never a scatter."""
    apply = jax.custom_vjp(functools.partial(_sum_rows, links.forward))
    apply.defvjp(
        lambda rows: (_sum_rows(links.forward, rows), None),
        lambda _, gradient: (_sum_rows(links.backward, gradient),),
    )
    return apply(rows)


def _sum_rows(table: Int[np.ndarray, "outputs terms"], rows: Array) -> Array:
    def term(index: np.ndarray) -> Array:
        picked = rows.at[np.maximum(index, 0)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return picked if index.min() >= 0 else jnp.where(index[:, None, None] >= 0, picked, 0)

    return functools.reduce(jnp.add, map(term, table.T))
