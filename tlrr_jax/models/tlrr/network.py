"""The trained part of `tlrr`: from a few cues per clip to a logit per cell of the proposal map.

It never sees features or words, only how well they match. So it has no event to memorise, and
what it learns holds for events it never saw.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.models.cells import Cells
from tlrr_jax.models.proposal_map import cell_sums, window_sums

_DROPOUT = 0.1
_POOLINGS = 6


class MapNetwork(nnx.Module):
    def __init__(
        self, clip_cues: int, cell_cues: int, clips: int, width: int, *, rngs: nnx.Rngs
    ) -> None:
        # Dilations double until a clip sees about a fifth of the video on either side.
        depth = max(int(np.log2(clips)) - 2, 1)
        self.stem = nnx.Linear(clip_cues, width, rngs=rngs)
        self.convolutions = nnx.List(nnx.Linear(3 * width, width, rngs=rngs) for _ in range(depth))
        self.readout = nnx.Param(jnp.zeros((width, _POOLINGS)))
        self.cell_weights = nnx.Param(jnp.zeros(cell_cues))
        self.length_bias = nnx.Param(jnp.zeros(clips))

    def __call__(
        self,
        clip_cues: Float[Array, "batch clips clip_cues"],
        cell_cues: Float[Array, "batch cells cell_cues"],
        cells: Cells,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "batch cells"]:
        """With a `key`, drops whole cues and channels at random."""
        hidden = self.stem(_drop_channels(clip_cues, key, 0))
        for depth, convolution in enumerate(self.convolutions):
            reach = 2**depth
            padded = jnp.pad(hidden, ((0, 0), (reach, reach), (0, 0)))
            taps = [padded[:, : cells.clips], hidden, padded[:, 2 * reach :]]
            update = nnx.relu(convolution(jnp.concatenate(taps, axis=-1)))
            hidden += _drop_channels(update, key, depth + 1)
        prior = cell_cues @ self.cell_weights[...] + self.length_bias[cells.last - cells.first]
        return _pool(hidden @ self.readout[...], cells) + prior


def _pool(
    scores: Float[Array, "batch clips poolings"], cells: Cells
) -> Float[Array, "batch cells"]:
    """Adds up a cell's first and last clip, its inside in three ways, and its surroundings."""
    start, end, total, mean, between, around = jnp.moveaxis(scores, -1, 0)
    first, stop = cells.first, cells.last + 1
    length = stop - first
    margin = np.maximum(length // 2, 2)
    outside = window_sums(around, first - margin, stop + margin) - cell_sums(around, cells)
    return (
        window_sums(start, first, first + 1)
        + window_sums(end, stop - 1, stop)
        + cell_sums(total, cells) * 8 / cells.clips
        + cell_sums(mean, cells) / length
        + cell_sums(between, cells) / (2 * np.sqrt(length))
        + outside / (2 * margin)
    )


def _drop_channels(
    values: Float[Array, "batch clips channels"], key: PRNGKeyArray | None, layer: int
) -> Float[Array, "batch clips channels"]:
    if key is None:
        return values
    shape = (len(values), 1, values.shape[-1])
    kept = jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - _DROPOUT, shape)
    return values * kept / (1 - _DROPOUT)
