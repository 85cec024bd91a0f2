"""The cues that need no features: how long a query's event lasts, and where it lies."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from tlrr_jax.models.contract import Arrays, Bank
from tlrr_jax.spans import Cells, coverage

PER_CELL = 3
SHORTEST_CLIPS = 0.5  # A shorter moment counts as this long, so that its log length is finite.
_PLACES = ("inside", "starts", "ends")
_END_SHARPNESS = 50  # A support's start and end are blurred over a tenth of the video.
# These factors and offsets bring each cue to a mean of about zero and a spread of about one.
_PLACE_GAIN, _LENGTH_GAIN, _DURATION_GAIN, _CELL_GAIN = 8, 5, 2, 3
_FAMILIARITY_GAIN, _FAMILIARITY_OFFSET = 4, 2.5


def profiles(bank: Bank, clips: int, *, position: bool) -> Arrays:
    """What each support says of its event: how it looks, and its length in log seconds.

    With `position`, also which clips it covers, and which it starts and ends near.
    """
    shares = jnp.maximum(bank.spans[:, 1] - bank.spans[:, 0], SHORTEST_CLIPS / clips)
    log_length = jnp.log(shares * bank.duration)[:, None]
    said = {"prototype": bank.moment["contrast"], "log_length": log_length}
    if position:
        starts, ends = jnp.exp(-_END_SHARPNESS * (_times(clips) - bank.spans.T[..., None]) ** 2)
        said |= {"inside": coverage(bank.spans, clips), "starts": starts, "ends": ends}
    return said


def count_per_clip(*, position: bool) -> int:
    return 4 + (len(_PLACES) + 1) * position


def per_clip(
    retrieved: Arrays, log_duration: Float[Array, "batch 1"], clips: int
) -> Float[Array, "batch clips cues"]:
    """`log_duration` is the video's, less the training videos' mean.

    Unless places were retrieved, the cues are the same when read backwards.
    """
    time, directed = 2 * _times(clips) - 1, list[ArrayLike]()
    if "inside" in retrieved:
        directed = [*(_PLACE_GAIN * retrieved[name] for name in _PLACES), time]
    undirected: tuple[ArrayLike, ...] = (
        time**2,  # Nearness to either edge, where what is read may cut an event off.
        _LENGTH_GAIN * retrieved["log_length"],
        _FAMILIARITY_GAIN * retrieved["familiarity"] - _FAMILIARITY_OFFSET,
        _DURATION_GAIN * log_duration,
    )
    return jnp.stack(jnp.broadcast_arrays(*directed, *undirected), axis=-1)


def per_cell(
    retrieved: Arrays, log_duration: Float[Array, "batch 1"], cells: Cells
) -> Float[Array, "batch cells cues"]:
    """The terms of a log-normal prior on a cell's length, whose mean the supports can shift.

    `log_duration` is the video's, less the training moments' mean log length.
    """
    log_length = np.log(np.diff(cells.spans)[:, 0]) + log_duration
    terms = log_length, log_length**2, log_length * _LENGTH_GAIN * retrieved["log_length"]
    return _CELL_GAIN * jnp.stack(terms, axis=-1)


def _times(clips: int) -> Float[np.ndarray, " clips"]:
    """The middle of each clip, as a fraction of the video."""
    return (np.arange(clips) + 0.5) / clips
