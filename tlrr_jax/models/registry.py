"""Finds a model by name: `NAME.py`, ending in `MODEL = ...`, here or in the `TLRR_MODELS` folder.

A run folder only ever names a model, so opening someone else's runs no code of theirs.
"""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.errors import unknown

if TYPE_CHECKING:
    from tlrr_jax.models.contract import Model

_BUILT_IN = Path(__file__).parent


def model_files() -> dict[str, Path]:
    """Lists models without importing them, so that a mistyped name is answered at once."""
    folders = [Path(folder) for folder in (os.environ.get("TLRR_MODELS"), _BUILT_IN) if folder]
    files = (file for folder in folders for file in sorted(folder.glob("*.py")))
    return {file.stem: file for file in files if b"\nMODEL = " in file.read_bytes()}


def find(name: str) -> Path:
    files = model_files()
    if name not in files:
        raise unknown("model", name, files)
    return files[name]


def is_built_in(name: str) -> bool:
    return find(name).parent == _BUILT_IN


def model_class(name: str) -> "type[Model]":
    file = find(name)
    module_name = f"{__package__}.{name}"
    if file.parent != _BUILT_IN and module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module_name])
    return importlib.import_module(module_name).MODEL
