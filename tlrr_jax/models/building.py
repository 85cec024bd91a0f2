"""From the `model.*` keys to a model's settings, and from those to the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from flax import nnx

from tlrr_jax import fields
from tlrr_jax.errors import unknown
from tlrr_jax.models import registry
from tlrr_jax.models.contract import Model, Settings, TextWidth
from tlrr_jax.records import FeatureDescription

_PRESETS = ("charades", "activitynet", "tacos")


def settings_from(keys: Mapping[str, Any]) -> Settings:
    """The keys given override the model's preset, which overrides its defaults."""
    keys = dict(keys)
    model_class = registry.model_class(str(keys.pop("name")))
    preset = str(keys.pop("preset", _PRESETS[0]))
    if preset not in (presets := {*_PRESETS, *model_class.presets}):
        raise unknown("model.preset", preset, presets)
    values = {**model_class.presets.get(preset, {}), **keys}
    return fields.build(model_class.settings_type, values, "model.")


def new_model(
    name: str,
    settings: Settings,
    features: FeatureDescription,
    vocabulary: Sequence[str],
    text_width: TextWidth,
    seed: int | None,
) -> Model:
    """A model with random weights. Without a seed it has only their shapes, to restore into."""

    def build(key: jax.Array) -> Model:
        model_class, rngs = registry.model_class(name), nnx.Rngs(key)
        return model_class(settings, features, vocabulary, text_width=text_width, rngs=rngs)

    if seed is None:
        return nnx.eval_shape(lambda: build(jax.random.key(0)))
    # Under `jit` this compiles one program. Run eagerly, each initialiser would compile its own.
    return nnx.jit(build)(jax.random.key(seed))
