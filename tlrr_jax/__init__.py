"""Find the moment in a video that a sentence describes. docs/api.md is the reference."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tlrr_jax.errors import InputError
    from tlrr_jax.inference.answers import Example, Mark
    from tlrr_jax.inference.localizer import Localizer
    from tlrr_jax.training.api import evaluate, train

__all__ = ["Example", "InputError", "Localizer", "Mark", "evaluate", "train"]
__version__ = "0.3.0"
_MODULES = {
    "Example": "inference.answers",
    "InputError": "errors",
    "Mark": "inference.answers",
    "Localizer": "inference.localizer",
    "evaluate": "training.api",
    "train": "training.api",
}

# In the source tree, `configs/` and `data_prep/` lie beside this package, and links lead to them.
# A zip download loses the links, so the folder above is searched too.
if not Path(__file__).with_name("configs").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    """Imports a public name only once it is asked for, so that commands start quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
