"""Find the moment in a video that a sentence describes."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer

__all__ = ["Localizer"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """Imports JAX only once `Localizer` is asked for."""
    if name != "Localizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tlrr_jax.inference.localizer import Localizer

    return Localizer
