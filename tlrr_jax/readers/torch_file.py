"""Reads what `torch.save` wrote, in the zip or the older format, without running its code."""

import pickle
import warnings
from pathlib import Path

import numpy as np

from tlrr_jax.errors import InputError


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The file's tensors by name, in float32. A file of one bare tensor names it ""."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        import torch
    except ImportError:
        raise InputError(f"Reading {path} needs PyTorch: pip install torch") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a PyTorch file of tensors alone. Anything else could run code, so it "
            "is not loaded. Save `model.state_dict()` rather than the model."
        ) from None
    except Exception as error:  # PyTorch raises many types for a damaged file.
        raise InputError(f"{path} is not a readable PyTorch file: {error!r}") from None

    named = stored if isinstance(stored, dict) else {"": stored}
    for name, value in named.items():
        if not isinstance(value, torch.Tensor):
            raise InputError(f"{path}: {name!r} is a {type(value).__name__}, not a tensor.")
    return {str(name): value.detach().float().numpy() for name, value in named.items()}
