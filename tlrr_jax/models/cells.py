"""Which cells of a start/end map are candidates: 2D-TAN's sparse rule, for any map size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tlrr_jax.spans import cell_spans


class Cells(NamedTuple):
    """Candidates ordered by length, then by start. Cell `(first, last)` includes both ends."""

    clips: int
    first: Int[np.ndarray, " cells"]
    last: Int[np.ndarray, " cells"]

    @property
    def spans(self) -> Float[np.ndarray, "cells 2"]:
        """As fractions of the video."""
        return cell_spans(self.first, self.last, self.clips)

    @property
    def mask(self) -> Bool[np.ndarray, "clips clips"]:
        mask = np.zeros((self.clips, self.clips), bool)
        mask[self.first, self.last] = True
        return mask


def length_strides(clips: int, dense_lengths: int = 16) -> dict[int, int]:
    """Each candidate length, in clips, with the stride of its starts.

    Lengths up to `dense_lengths` have stride 1, and the stride doubles whenever the length does.
    A length must be a multiple of its stride.
    """
    strides = {
        length: 1 << ((length - 1) // dense_lengths).bit_length() for length in range(1, clips + 1)
    }
    return {length: stride for length, stride in strides.items() if length % stride == 0}


def valid_cells(clips: int, dense_lengths: int = 16) -> Cells:
    """136 cells for 16 clips, 1,104 for 64 and 2,548 for 128."""
    first, last = np.array(
        [
            (start, start + length - 1)
            for length, stride in length_strides(clips, dense_lengths).items()
            for start in range(0, clips - length + 1, stride)
        ]
    ).T
    return Cells(clips, first, last)
