"""Find the moment in a video that a sentence describes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer

__all__ = ["Localizer"]
__version__ = "0.2.0"

# In the source tree, `configs/` and `data_prep/` lie beside this package, and links lead to them.
# A zip download loses the links, so the folder above is searched too.
if not Path(__file__).with_name("configs").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    """Imports JAX only once `Localizer` is asked for."""
    if name != "Localizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tlrr_jax.inference.localizer import Localizer

    return Localizer
