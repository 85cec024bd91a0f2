"""The training state, and the pure step that advances it on a mesh."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from tlrr_jax import devices
from tlrr_jax.models.contract import Bank, Batch, Model
from tlrr_jax.models.weights import Weights, weights_of, with_weights
from tlrr_jax.training.batches import Selection, Tables, gather


class State(NamedTuple):
    """The arrays that a checkpoint holds. It stores them under these fields' names."""

    step: Int[Array, ""]
    # The random key's data. As state, not a constant, it lets all seeds share one compiled step.
    key: UInt32[Array, " 2"]
    params: Weights
    variables: Weights  # What gradients do not train: fitted values and batch statistics.
    optimizer: optax.OptState
    average: Weights | None  # A moving average of `params`, if the model's recipe asks for one.

    def weights(self) -> Weights:
        """The weights to predict with: the moving average, where there is one."""
        return self.variables | (self.average or self.params)


class Report(NamedTuple):
    """What a step sends back to every host."""

    loss: Float[Array, ""]  # NaN if the gradient is not finite.
    signal: Int[Array, ""]  # The highest `loop.Signal` that any host sent with this step.


Step = Callable[[State, Tables, Selection, Int[Array, " devices"]], tuple[State, Report]]


def initial_state(
    model: Model, optimizer: optax.GradientTransformation, averaging: float, seed: int, mesh: Mesh
) -> State:
    """The state before the first step, sharded over the mesh."""

    def build(params: Weights, variables: Weights, key: Array) -> State:
        average = params if averaging else None
        return State(jnp.zeros((), int), key, params, variables, optimizer.init(params), average)

    key = jax.random.key_data(jax.random.key(seed))
    arguments = jax.device_get((*_params_and_variables(model), key))
    shardings = _shardings(jax.eval_shape(build, *arguments), mesh)
    return jax.jit(build, out_shardings=shardings)(*arguments)


def make_step(
    model: Model,
    optimizer: optax.GradientTransformation,
    averaging: float,
    micro_batches: int,
    mesh: Mesh,
) -> Step:
    """The jitted training step. It donates the state, whose arrays are invalid after the call.

    Args:
        averaging: the share of the steps so far that the weights' moving average remembers, or 0.
        micro_batches: the number of parts that a batch is split into, to accumulate gradients.
    """

    def loss_of(
        params: Weights, variables: Weights, batch: Batch, bank: Bank | None, key: PRNGKeyArray
    ) -> tuple[Array, Weights]:
        weighted_model = with_weights(model, params | variables)
        batch = jax.lax.with_sharding_constraint(batch, devices.by_example(mesh))
        return weighted_model.loss(batch, bank, key), _params_and_variables(weighted_model)[1]

    def gradients(state: State, batch: Batch, bank: Bank | None) -> tuple[Array, Weights, Weights]:
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
        differentiate = jax.value_and_grad(loss_of, has_aux=True)
        if micro_batches == 1:
            (loss, variables), grads = differentiate(
                state.params, state.variables, batch, bank, key
            )
            return loss, variables, grads

        def accumulate(carry: tuple, part: tuple[Batch, PRNGKeyArray]) -> tuple[tuple, Array]:
            variables, total = carry
            (loss, variables), grads = differentiate(
                state.params, variables, part[0], bank, part[1]
            )
            return (variables, optax.tree.add_scale(total, 1 / micro_batches, grads)), loss

        parts = jax.tree.map(
            lambda array: array.reshape(micro_batches, -1, *array.shape[1:]), batch
        )
        carry = (state.variables, optax.tree.zeros_like(state.params))
        keys = jax.random.split(key, micro_batches)
        (variables, grads), losses = jax.lax.scan(accumulate, carry, (parts, keys))
        return losses.mean(), variables, grads

    def step(
        state: State, tables: Tables, selection: Selection, signals: Array
    ) -> tuple[State, Report]:
        loss, variables, grads = gradients(state, gather(tables, selection), tables.bank)
        updates, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        average = None
        if averaging:
            rate = 1 / (1 + averaging * state.step)
            average = optax.incremental_update(params, state.average, rate)
        state = State(state.step + 1, state.key, params, variables, optimizer_state, average)
        loss = jnp.where(jnp.isfinite(optax.tree.sum(grads)), loss, jnp.nan)
        return (
            jax.lax.with_sharding_constraint(state, _shardings(state, mesh)),
            jax.lax.with_sharding_constraint(Report(loss, signals.max()), devices.replicated(mesh)),
        )

    return jax.jit(step, donate_argnums=0)


def _params_and_variables(model: Model) -> tuple[Weights, Weights]:
    return weights_of(model, nnx.Param), weights_of(model, nnx.Not(nnx.Param))


def _shardings(state: State, mesh: Mesh) -> State:
    return jax.tree.map(lambda array: devices.by_parameter(mesh, array.shape), state)
