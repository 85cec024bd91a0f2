"""One map convolution layer in its spectral form: gathers and matrix products, as a plan says.

Activations are (cells, batch, width) or (values of a tile, tiles, batch, width). The batch keeps
an axis of its own throughout, so that it can be sharded.

Much of the code's shape is for XLA:CPU. It page-faults its whole scratch buffer afresh in each
call, so less scratch memory means less time. Products therefore overwrite their inputs, and large
transforms run one group of frequencies at a time.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tlrr_jax.models.tan2d.map_plan import LayerPlan
from tlrr_jax.models.tan2d.tile_transforms import Transform

Activations = Float[Array, "_cells batch width"]
Kernel = Float[Array, "side side width width"]
# On a CPU with many rows, an array (products, width, width) for each group of frequencies.
# Otherwise one array (groups, products, width, width).
TransformedKernel = list[Array]

# XLA:CPU reads a batched product's rows several times, so with more rows than this it is faster
# to loop over chunks that fit the cache.
_LOOP_ROWS = 48
_TRAINING_CHUNK_BYTES, _INFERENCE_CHUNK_BYTES = 12 * 2**20, 2 * 2**20
# Transformed kernels in bfloat16 are kept as bits. XLA:CPU would otherwise widen a whole array
# before a loop reads a slice of it.
_BFLOAT16_BITS = np.dtype("uint16")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@dataclasses.dataclass(frozen=True)
class TiledConv:
    plan: LayerPlan
    batch: int
    dtype: str

    def __call__(self, cells: Activations, kernel: Kernel) -> Activations:
        """The layer for training: it transforms the kernel in each call."""
        convolve = jax.custom_vjp(self._forward)
        convolve.defvjp(lambda *inputs: (self._forward(*inputs), inputs), self._backward)
        return convolve(cells.astype(self.storage), kernel.astype(self.storage))

    def transform(self, kernel: Kernel) -> TransformedKernel:
        """Transforms the kernel once, for any number of calls of `with_transformed`."""
        matrices, taps = self.plan.kernel.second, _first_step(self.plan.kernel, kernel)

        def group(matrix: Array | np.ndarray, taps: Array) -> Array:
            weights = _mix(matrix, taps).astype(self.dtype)
            return weights.view(_BFLOAT16_BITS) if self.dtype == "bfloat16" else weights

        if self._loops:  # Separate arrays are read in place, whereas a loop would copy each group.
            return list(map(group, matrices, taps))
        return [jax.vmap(group)(matrices, taps)]

    def with_transformed(self, cells: Activations, weights: TransformedKernel) -> Activations:
        """The layer for inference."""
        plan = self.plan

        def group(read: Array, write: Array, values: Array, weights: Array) -> Array:
            values = _mix(read, values)
            return _mix(write, self._products("tbi,io->tbo", values, weights, training=False))

        tiles = self._tiles(cells.astype(self.storage), plan.gather.forward, plan.input)
        stacks = plan.input.second, plan.output.second.mT, tiles
        tiles = (
            jnp.stack(list(map(group, *stacks, weights)))
            if self._loops
            else self._map_groups(group, *stacks, *weights)
        )
        return _cells(tiles, plan.output, plan.scatter.forward)

    @property
    def storage(self) -> str:
        """The activations' dtype. XLA:CPU converts bfloat16 to float32 for all but products."""
        return "float32" if on_cpu() else self.dtype

    @property
    def _loops(self) -> bool:
        return on_cpu() and self.plan.tiles * self.batch > _LOOP_ROWS

    def _forward(self, cells: Activations, kernel: Kernel) -> Activations:
        plan = self.plan

        def group(read: Array, mix: Array, write: Array, values: Array, taps: Array) -> Array:
            return _mix(write, self._products("tbi,io->tbo", _mix(read, values), _mix(mix, taps)))

        tiles = self._map_groups(
            group,
            *(plan.input.second, plan.kernel.second, plan.output.second.mT),
            self._tiles(cells, plan.gather.forward, plan.input),
            _first_step(plan.kernel, kernel),
        )
        return _cells(tiles, plan.output, plan.scatter.forward)

    def _backward(
        self, inputs: tuple[Activations, Kernel], cotangent: Activations
    ) -> tuple[Activations, Kernel]:
        """The cotangents of the input and the kernel, from the same three transforms.

        Automatic differentiation would keep the transformed arrays, scatter, and transpose.
        """
        plan, (cells, kernel) = self.plan, inputs

        def group(transforms: list[Array], transposes: list[Array], arrays: list[Array]) -> list:
            cotangents, weights, values = map(_mix, transforms, arrays)
            for_weights = self._outer_products(values, cotangents)
            for_values = self._products("tbo,io->tbi", cotangents, weights)
            return list(map(_mix, transposes, [for_values, for_weights]))

        tiles, taps = self._map_groups(
            group,
            [plan.output.second, plan.kernel.second, plan.input.second],
            [plan.input.second.mT, plan.kernel.second.mT],
            [
                self._tiles(cotangent, plan.scatter.backward, plan.output),
                _first_step(plan.kernel, kernel),
                self._tiles(cells, plan.gather.forward, plan.input),
            ],
        )
        return (
            _cells(tiles, plan.input, plan.gather.backward),
            _last_step(plan.kernel, taps).reshape(kernel.shape),
        )

    def _tiles(
        self, cells: Activations, table: Int[np.ndarray, "values 1"], transform: Transform
    ) -> Array:
        """Gathers cells into tiles as `table` says, and takes the transform's first step."""
        side = round((len(table) / self.plan.tiles) ** 0.5)
        tiles = _rows(_materialized(cells) if on_cpu() else cells, table[:, 0])
        return _first_step(transform, tiles.reshape(side, side, -1, *cells.shape[1:]))

    def _dot(self, axes: str, left: Array, right: Array) -> Array:
        right = right.view(self.dtype) if right.dtype == _BFLOAT16_BITS else right
        left, right = left.astype(self.dtype), right.astype(self.dtype)
        return jnp.einsum(axes, left, right, preferred_element_type=self.storage)

    def _map_groups(self, function: Callable[..., Any], *stacks: Any) -> Any:
        """Maps over groups of frequencies. A loop keeps only one group's products in memory."""
        if len(self.plan.input.second) == 1:
            only = jax.tree.map(lambda stack: stack[0], stacks)
            return jax.tree.map(lambda result: result[None], function(*only))
        if self._loops:
            return _loop(function, *stacks)
        return jax.vmap(function)(*stacks)

    def _products(
        self, axes: str, values: Array, weights: Array, *, training: bool = True
    ) -> Array:
        """`values[f] @ weights[f]` for each product f. The loop overwrites `values` by chunks."""
        multiply = jax.vmap(functools.partial(self._dot, axes))
        if not self._loops:
            return multiply(values, weights)
        product_bytes = 4 * (2 * values[0].size + weights[0].size)
        most = (_TRAINING_CHUNK_BYTES if training else _INFERENCE_CHUNK_BYTES) // product_bytes
        size = max(n for n in range(1, max(most, 1) + 1) if len(values) % n == 0)
        chunks, weights = (array.reshape(-1, size, *array.shape[1:]) for array in (values, weights))

        def step(index: Array, chunks: Array) -> Array:
            return _put(index, chunks, multiply(chunks[index], weights[index]))

        return jax.lax.fori_loop(0, len(chunks), step, chunks).reshape(values.shape)

    def _outer_products(self, values: Array, cotangents: Array) -> Array:
        """`values[f].T @ cotangents[f]` for each product f: the transformed kernel's gradient."""
        if not self._loops:
            return self._dot("ftbi,ftbo->fio", values, cotangents)
        # XLA:CPU can multiply by a matrix's transpose in place, but copies an array of more axes.
        matrices = [x.reshape(len(x), -1, x.shape[-1]) for x in (values, cotangents)]
        return _loop(functools.partial(self._dot, "ri,ro->io"), *matrices)


def _loop(function: Callable[..., Any], *stacks: Any) -> Any:
    """`jax.lax.map`, but with results that start from a value of the inputs, not from zeros.

    XLA:CPU allocates every loop's zeros when the program starts, and so holds them all at once.
    """
    stacks = jax.tree.map(jnp.asarray, stacks)
    leaves = jax.tree.leaves(stacks)
    count, filler = len(leaves[0]), sum(leaf[(0,) * leaf.ndim] for leaf in leaves)

    def item(index: Array | int) -> Any:
        return function(*jax.tree.map(lambda stack: stack[index], stacks))

    def step(index: Array, results: Any) -> Any:
        return jax.tree.map(functools.partial(_put, index), results, item(index))

    shapes = jax.eval_shape(item, 0)
    results = jax.tree.map(lambda one: jnp.full((count, *one.shape), filler, one.dtype), shapes)
    return jax.lax.fori_loop(0, count, step, results)


def _put(index: Array, stack: Array, item: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(stack, item, index, axis=0)


def _materialized(cells: Activations) -> Activations:
    """Forces `cells` into memory, by a loop that never runs.

    Otherwise XLA:CPU fuses one layer's last gathers into the next one's first, as scalar code that
    is five times slower. An optimisation barrier would not do: XLA:CPU drops them.
    """
    return jax.lax.while_loop(lambda cells: cells[0, 0, 0] < -jnp.inf, jnp.negative, cells)


def _mix(matrix: Array | np.ndarray, values: Array) -> Array:
    """Applies `matrix` along the first axis of `values`."""
    return jnp.tensordot(matrix.astype(values.dtype), values, axes=1)


def _first_step(transform: Transform, tiles: Float[Array, "side side ..."]) -> Array:
    """Applies `transform.first`, giving `(groups, values, ...)` for `transform.second`."""
    if transform.first is not None:
        tiles = _mix(transform.first, tiles)
    return tiles.reshape(len(transform.second), -1, *tiles.shape[2:])


def _last_step(transform: Transform, groups: Float[Array, "groups values ..."]) -> Array:
    """The transpose of `_first_step`, up to the shape of its first two axes."""
    if transform.first is None:
        return groups
    return _mix(transform.first.T, groups.reshape(len(transform.first), -1, *groups.shape[2:]))


def _cells(
    groups: Array, transform: Transform, table: Int[np.ndarray, "cells terms"]
) -> Activations:
    """Each cell is the sum of the tiles' values that its line of the table names."""
    values = _last_step(transform, groups).reshape(-1, *groups.shape[-2:])
    return functools.reduce(jnp.add, (_rows(values, index) for index in table.T))


def _rows(cells: Activations, index: Array | np.ndarray) -> Activations:
    """`cells[index]`, with zeros where the index is -1."""
    picked = cells.at[index.clip(0)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where((index >= 0)[:, None, None], picked, 0)
