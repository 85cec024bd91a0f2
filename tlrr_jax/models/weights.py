"""A model's variables as a flat dictionary, the form in which they are trained and stored."""

from collections.abc import Mapping
from typing import Any

import jax
from flax import nnx

from tlrr_jax.models.contract import Model

Weights = dict[str, Any]  # Runs store these names, so renaming an attribute breaks old runs.


def weights_of(model: Model, kind: nnx.filterlib.Filter = ...) -> Weights:
    """Arrays by attribute path, such as `head/kernel`. `nnx.Param` picks the trained ones."""
    leaves = jax.tree.leaves_with_path(nnx.state(model, kind))
    return {_name(path): leaf for path, leaf in leaves}


def with_weights(model: Model, weights: Mapping[str, Any]) -> Model:
    """A copy of the model with these weights."""
    graph, state = nnx.split(model)
    return nnx.merge(graph, jax.tree.map_with_path(lambda path, _: weights[_name(path)], state))


def _name(path: jax.tree_util.KeyPath) -> str:
    return "/".join(str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey))
