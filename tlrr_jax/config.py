"""From a config file and `--config.KEY=VALUE` flags to a checked, frozen `Config`."""

import dataclasses
import os
import pkgutil
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tlrr_jax import configs
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.fields import build


def presets() -> list[str]:
    return [
        module.name for module in pkgutil.iter_modules(configs.__path__) if module.name != "base"
    ]


def load(
    source: str | os.PathLike[str] | Config, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Runs a config file, or the preset of that name, and applies overrides by dotted key."""
    if isinstance(source, Config):
        return override(source, overrides or {})
    path = Path(source)
    if not path.is_file():
        # `configs/NAME.py` also names a preset, outside a checkout.
        if path.parent not in (Path(), Path("configs")):
            raise InputError(f"{source}: no such config file.")
        if path.stem not in presets():
            raise unknown("preset", path.stem, presets())
        path = Path(configs.__path__[0], f"{path.stem}.py")
    get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
    if get_config is None:
        raise InputError(f"{path}: a config is a Python file that defines get_config().")
    return override(build(Config, get_config().to_dict()), overrides or {})


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    values = dataclasses.asdict(config)
    keys = flatten(config)
    for key, value in overrides.items():
        section, _, name = key.rpartition(".")
        if key not in keys and section != "model":
            raise unknown("config key", key, keys)
        (values[section] if section else values)[name] = value
    # A run records where its data is, for commands given from any folder.
    for name in ("annotations", "features", "cache"):
        place = str(values["data"][name] or "")
        parts = [Path(part) for part in ([place] if Path(place).exists() else place.split(","))]
        if place and all(part.exists() for part in parts):
            values["data"][name] = ",".join(str(part.absolute()) for part in parts)
    config = build(Config, values)
    if config.train.validation_share >= 1:
        raise InputError("train.validation_share must be below 1.")
    return config


def flatten(config: Config) -> dict[str, Any]:
    """The config's values by dotted key."""
    flat: dict[str, Any] = {}
    for section, value in dataclasses.asdict(config).items():
        if isinstance(value, dict):
            flat |= {f"{section}.{name}": inner for name, inner in value.items()}
        else:
            flat[section] = value
    return flat
