"""A sketch is a video in a thirtieth of the space: a pooled row for each few seconds, in bytes.

It depends on its video alone, so a library's sketches are simply laid end to end.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int8

from tlrr_jax import threads
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.records import Rows
from tlrr_jax.run.stretches import CUT_JUMP

POOL_SECONDS = 8.0
_SECONDS_A_CUT = 12.0  # At most, so that restless footage does not swell its sketch.
_BLOCK_VALUES = 2**18  # A block stays in the processor's cache while it is widened and multiplied.
_BLOCKS_A_THREAD = 64


class Quantized(NamedTuple):
    """Vectors as whole numbers, each with the factor that restores it."""

    codes: Int8[np.ndarray, "vectors width"]
    scales: Float[np.ndarray, " vectors"]

    def part(self, rows: slice | Int[np.ndarray, " some"]) -> "Quantized":
        return Quantized(self.codes[rows], self.scales[rows])

    def restored(self) -> Float[np.ndarray, "vectors width"]:
        return self.codes * self.scales[:, None]


def quantize(vectors: Float[np.ndarray, "vectors width"]) -> Quantized:
    scales = np.maximum(abs(vectors).max(axis=1), 1e-12).astype(np.float32) / 127
    return Quantized(np.rint(vectors / scales[:, None]).astype(np.int8), scales)


def concatenate(parts: Sequence[Quantized]) -> Quantized:
    return Quantized._make(map(np.concatenate, zip(*parts, strict=True)))


def sketch(rows: Rows, duration: float) -> Quantized:
    """No pool reaches across a clear cut, so that a brief shot is not lost in its neighbours."""
    rows = unit_length(np.asarray(rows, np.float32))
    steps = 1 - np.einsum("ij,ij->i", rows[:-1], rows[1:])
    largest = np.argsort(-steps, kind="stable")[: round(duration / _SECONDS_A_CUT) + 1]
    least = max(CUT_JUMP * np.median(steps), 1e-3) if len(steps) else 0
    edges = np.unique(np.r_[0, 1 + largest[steps[largest] > least], len(rows)])
    lengths = np.diff(edges)
    pools = np.rint(lengths / len(rows) * duration / POOL_SECONDS).clip(1, lengths).astype(int)
    shots = np.repeat(np.arange(len(pools)), pools)
    starts = edges[shots] + places_in_groups(pools) * lengths[shots] // pools[shots]
    return quantize(unit_length(np.add.reduceat(rows, starts)))


def places_in_groups(sizes: Int[np.ndarray, " groups"]) -> Int[np.ndarray, " members"]:
    """Counts from 0 within each group: sizes 2 and 3 give 0, 1, 0, 1, 2."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def products(
    stored: Quantized, directions: Float[np.ndarray, "directions width"]
) -> Float[np.ndarray, "vectors directions"]:
    """Sums of whole numbers are exact, so these do not depend on what else is multiplied."""
    asked, codes = quantize(directions), stored.codes
    columns = asked.codes.T.astype(np.float32)
    result = np.empty((len(codes), len(directions)), np.float32)
    size = max(_BLOCK_VALUES // codes.shape[1], 1)

    def multiply(starts: np.ndarray) -> None:
        block = np.empty((size, codes.shape[1]), np.float32)
        for start in starts.tolist():
            rows = codes[start : start + size]
            block[: len(rows)] = rows
            np.matmul(block[: len(rows)], columns, out=result[start : start + size])

    blocks = np.arange(0, len(codes), size)
    shares = min(len(blocks) // _BLOCKS_A_THREAD + 1, os.cpu_count() or 1)
    list(threads.map_in_order(multiply, np.array_split(blocks, shares)))
    return result * stored.scales[:, None] * asked.scales
