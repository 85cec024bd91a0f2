"""A config for each dataset and model in one of the paper's tables, with the user's overrides."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tlrr_jax import config
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import datasets
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.models import registry
from tlrr_jax.reproduce.paper import Target

PLACES = ("annotations", "features")


def by_preset(
    target: Target, places: Mapping[str, str | None], overrides: Mapping[str, str]
) -> dict[str, Config]:
    """`places` has keys such as `charades_features`. `model.*` keys are left to `by_model`."""
    collections = {preset: datasets.DATASETS[preset].folder for preset in target.models}
    for key, remedy in {"model.name": "use --models", "data.dataset": "use tlrr sweep"}.items():
        if key in overrides:
            raise InputError(f"The table sets {key} itself: {remedy}.")
    for place in PLACES:
        if f"data.{place}" in overrides and len(set(collections.values())) > 1:
            flags = " and ".join(f"--{name}-{place}" for name in collections.values())
            raise InputError(f"This table has two datasets: give {flags}, not data.{place}.")
    shared = {key: value for key, value in overrides.items() if not key.startswith("model.")}
    return {
        preset: config.load(
            preset,
            {**target.keys, **{f"data.{at}": places[f"{name}_{at}"] for at in PLACES}, **shared},
        )
        for preset, name in collections.items()
    }


def by_model(
    bases: Mapping[str, Config],
    models: Mapping[str, Sequence[str]],
    overrides: Mapping[str, str],
    *,
    usual_features: bool,
) -> dict[str, dict[str, Config]]:
    """Configs by preset and model. A `model.*` key goes to every model that has it."""
    from tlrr_jax.models import building

    known = {name: _keys_of(name) for names in models.values() for name in names}
    given = {key: value for key, value in overrides.items() if key.startswith("model.")}
    for key in given.keys() - (every := set().union(*known.values())):
        raise unknown("config key", key, every)
    # The official code takes these features as they are.
    keys: dict[str, Any] = {"model.standardize": False} if usual_features else {}

    def configured(base: Config, name: str) -> Config:
        applicable = {key: value for key, value in (keys | given).items() if key in known[name]}
        chosen = config.override(base, applicable | {"model.name": name})
        building.settings_from(chosen.model)  # Refuses a bad value now, not hours in.
        return chosen

    return {
        preset: {name: configured(base, name) for name in models[preset]}
        for preset, base in bases.items()
    }


def _keys_of(name: str) -> set[str]:
    fields = dataclasses.fields(registry.model_class(name).settings_type)
    return {"model.preset", *(f"model.{field.name}" for field in fields)}
