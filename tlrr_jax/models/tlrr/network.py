"""The trained part of `tlrr`: from a few cues per clip to a logit per cell of the proposal map.

It never sees features or words, only how well they match. So it has no event to memorise, and
what it learns holds for events it never saw.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.models.layers import dropout
from tlrr_jax.models.proposal_map import cell_sums, window_sums
from tlrr_jax.spans import Cells

_DROPOUT = 0.1
_POOLINGS = 6  # The scores that each clip gets. `_pool` names them.
_SUM_GAIN = 8  # A plain sum is scaled as if the video had this many clips, whatever its grid.


class MapNetwork(nnx.Module):
    def __init__(
        self, clip_cues: int, cell_cues: int, clips: int, width: int, *, rngs: nnx.Rngs
    ) -> None:
        # Dilations double until a clip sees about a fifth of the video on either side.
        depth = max(int(np.log2(clips)) - 2, 1)
        self.stem = nnx.Linear(clip_cues, width, rngs=rngs)
        # A convolution of three taps is a linear layer on three shifted copies, side by side.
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
    """Turns six scores per clip into one logit per cell, by adding up:

    - `start` at the cell's first clip, and `end` at its last;
    - three sums over its clips: `total` as it is, `mean` divided by the length, and `root`
      divided by twice the length's square root;
    - the mean of `around` over a margin of half the length, but two clips or more, on each side.
    """
    start, end, total, mean, root, around = jnp.moveaxis(scores, -1, 0)
    first, stop = cells.first, cells.last + 1
    length = stop - first
    margin = np.maximum(length // 2, 2)
    outside = window_sums(around, first - margin, stop + margin) - cell_sums(around, cells)
    return (
        window_sums(start, first, first + 1)
        + window_sums(end, stop - 1, stop)
        + cell_sums(total, cells) * _SUM_GAIN / cells.clips
        + cell_sums(mean, cells) / length
        + cell_sums(root, cells) / (2 * np.sqrt(length))
        + outside / (2 * margin)
    )


def _drop_channels(
    values: Float[Array, "batch clips channels"], key: PRNGKeyArray | None, layer: int
) -> Float[Array, "batch clips channels"]:
    if key is None:
        return values
    shape = (len(values), 1, values.shape[-1])
    return dropout(values, _DROPOUT, jax.random.fold_in(key, layer), shape)
