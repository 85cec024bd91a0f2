"""The run folder's layout, and reading its JSON. Imports no JAX, so reports start quickly."""

import json
import os
import urllib.parse
from typing import Any

from etils import epath

from tlrr_jax import config
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError

FORMAT_VERSION = 1

CONFIG = "config.json"
INPUTS = "inputs.json"
VOCABULARY = "vocabulary.json"
SUPPORTS = "supports.safetensors"
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"
RESULTS = "results.json"
PREDICTIONS = "predictions"
DETAILS = "details"
CHECKPOINTS = "checkpoints"
CURVES = "curves"


def folder_at(path: str | os.PathLike[str]) -> epath.Path:
    """A local folder, made absolute, or a `gs://` address."""
    return epath.Path(path).expanduser().resolve()


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path.parent} has no {path.name}: it is not a whole run.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_config(folder: epath.Path) -> Config:
    """The config that the run was trained with, every default filled in."""
    stored = read_json(folder / CONFIG)
    version = stored.pop("format_version", None) if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{folder / CONFIG} was not written by tlrr: {folder} is not a run.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has run format {version}; this tlrr reads up to {FORMAT_VERSION}. Upgrade."
        )
    return config.build(Config, stored)


def split_file(folder: epath.Path, kind: str, split: str) -> epath.Path:
    """`KIND/SPLIT.jsonl`. Users name splits, so `/` and the like are percent-encoded."""
    return folder / kind / f"{urllib.parse.quote(split, safe=' ')}.jsonl"
