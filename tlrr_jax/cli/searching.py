"""What the commands that search videos share."""

from typing import TYPE_CHECKING

from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer


def localizer(
    run: str | None, space: str | None, fps: float | None, window: float | None = None
) -> "Localizer":
    """The run's, or else a zero-shot one. `space` is that of the videos' features, if known."""
    from tlrr_jax.inference.localizer import Localizer

    if not run:
        return Localizer.zero_shot(space or catalog.DEFAULT_FRAME_ENCODER, fps=fps, window=window)
    loaded = Localizer.load(run, fps=fps, window=window)
    if space not in (None, trained := loaded.run.model.features.space):
        raise InputError(
            f"The video's features are in space {space!r}, but {run} was trained on {trained!r}."
        )
    return loaded
