"""Finds a model by name: a built-in one, or `NAME.py` in the folder that `TLRR_MODELS` names.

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

# The module of each model, below this package. Each ends in `MODEL = ...`.
BUILT_IN = {
    "tlrr": "tlrr.model",
    "zero_shot": "zero_shot",
    "prior": "prior",
    "tan2d": "tan2d.model",
    "tlrr_nearest": "tan2d.tlrr_nearest",
    "scdm": "baselines.scdm",
    "lgi": "baselines.lgi",
    "ctrl": "baselines.ctrl",
    "similarity": "baselines.similarity",
}


def model_files() -> dict[str, Path]:
    """Lists models without importing them, so that a mistyped name is answered at once."""
    folder = os.environ.get("TLRR_MODELS")
    users_files = sorted(Path(folder).glob("*.py")) if folder else []
    return {file.stem: file for file in users_files if b"\nMODEL = " in file.read_bytes()} | {
        name: Path(__file__).parent / f"{module.replace('.', '/')}.py"
        for name, module in BUILT_IN.items()
    }


def find(name: str) -> Path:
    files = model_files()
    if name not in files:
        raise unknown("model", name, files)
    return files[name]


def model_class(name: str) -> "type[Model]":
    if name in BUILT_IN:
        return importlib.import_module(f"{__package__}.{BUILT_IN[name]}").MODEL
    # The prefix keeps a user's file from replacing an imported module of the same name.
    file, module_name = find(name), f"tlrr_user_model_{name}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module_name])
    return sys.modules[module_name].MODEL
