"""From the `model.*` keys to a model's settings, and from those to the model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from flax import nnx

from tlrr_jax import fields
from tlrr_jax.errors import unknown
from tlrr_jax.models import registry
from tlrr_jax.models.contract import Model, Settings
from tlrr_jax.records import FeatureDescription

_PRESETS = ("charades", "activitynet", "tacos")


def settings_from(keys: Mapping[str, Any]) -> Settings:
    """The model's defaults, under its preset, under the keys given."""
    keys = dict(keys)
    model_class = registry.model_class(keys.pop("name"))
    preset = keys.pop("preset", _PRESETS[0])
    if preset not in (known := {*_PRESETS, *model_class.presets}):
        raise unknown("model.preset", preset, known)
    values = {**model_class.presets.get(preset, {}), **keys}
    return fields.build(model_class.settings_type, values, "model.")


def new_model(
    name: str,
    settings: Settings,
    features: FeatureDescription,
    vocabulary: Sequence[str],
    text_width: Callable[[str], int],
    seed: int | None,
) -> Model:
    """A model with random weights, or without a seed, with only their shapes."""

    def build(key: jax.Array) -> Model:
        model_class = registry.model_class(name)
        return model_class(
            settings, features, vocabulary, text_width=text_width, rngs=nnx.Rngs(key)
        )

    if seed is None:
        return nnx.eval_shape(lambda: build(jax.random.key(0)))
    # One program, where eager initialisers would compile one each.
    return nnx.jit(build)(jax.random.key(seed))
