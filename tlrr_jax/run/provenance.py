"""What a run was made with: libraries, devices, and the model's own code."""

import importlib.metadata
import platform
from typing import Any

import jax

import tlrr_jax
from tlrr_jax import digests
from tlrr_jax.models import registry

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version(), "tlrr-jax": tlrr_jax.__version__}
    return {
        "devices": {"kind": jax.devices()[0].device_kind, "count": jax.device_count()},
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    }


def model_source(name: str) -> str:
    """A digest of the model's file, which changes with any edit."""
    return digests.of_file(registry.find(name))[:16]
