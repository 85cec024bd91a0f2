"""Which cells of each map convolution layer matter, and the cheapest tiles to cover them.

The mask of valid cells is fixed, so all of this is worked out in NumPy before any data is seen.
A cell of a layer is live if a valid input reaches it and it reaches a valid output.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from tlrr_jax.models.tan2d.tile_transforms import (
    REAL_POINTS,
    Points,
    TileTransforms,
    Transform,
    product_count,
    tile_transforms,
)
from tlrr_jax.spans import valid_cells

Mask = Bool[np.ndarray, "side side"]
_WIDEST_TILE = 32


class Geometry(NamedTuple):
    clips: int
    dense_lengths: int
    kernel: int  # Odd.
    depth: int

    @property
    def padding(self) -> int:
        return self.depth * (self.kernel // 2)


class Costs(NamedTuple):
    """A machine's prices, in multiply-adds of a large matrix product."""

    value: float  # Writing one activation to memory and reading it back.
    weight: float  # The cost of loading one transformed weight and, in training, of computing it.
    real_points: bool  # Whether products are precise enough for Winograd's real points.


class Links(NamedTuple):
    """A sparse 0/1 matrix and its transpose, each as the indices that a row sums. -1 pads a row."""

    forward: Int[np.ndarray, "_outputs _terms"]
    backward: Int[np.ndarray, "_inputs _uses"]


@dataclasses.dataclass(frozen=True, eq=False)
class LayerPlan:
    """One layer's way from live inputs to tiles, products, tiles again and live outputs.

    Tiles are laid out as (side, side, count).
    """

    tiles: int
    gather: Links  # Copies the live inputs into tiles.
    input: Transform
    kernel: Transform
    output: Transform  # Applied transposed.
    scatter: Links  # Adds the tiles up into the live outputs.
    factors: Float[np.ndarray, " outputs"]  # `layer_factors` at the live outputs.


@functools.cache
def layer_factors(geometry: Geometry) -> tuple[Float[np.ndarray, "side side"], ...]:
    """Per layer, on the padded map: 1 / the number of inputs in reach, or 0 if there is none."""
    mask = np.pad(valid_cells(geometry.clips, geometry.dense_lengths).mask, geometry.padding)
    factors = []
    for _ in range(geometry.depth):
        counts = _window_counts(mask, geometry.kernel)
        mask = counts > 0
        factors.append((mask / np.maximum(counts, 1)).astype(np.float32))
    return tuple(factors)


@functools.cache
def plan_layers(geometry: Geometry, batch: int, width: int, costs: Costs) -> tuple[LayerPlan, ...]:
    plans = []
    live = _live_cells(geometry)
    for layer, factors in enumerate(layer_factors(geometry)):
        inputs, outputs = live[layer : layer + 2]
        # The live cells grow in number up to the middle layer, then shrink. Disjoint narrow tiles
        # cover whichever of input and output has fewer, and overlapping wide tiles the other.
        grows = 2 * layer < geometry.depth
        covered = min(layer, geometry.depth - 1 - layer)

        def cost(option: tuple[int, Points], covered: int = covered) -> float:
            tiles = len(_cover(geometry, covered, option[0]))
            return _cost(*option, geometry.kernel, tiles * batch, width, costs)

        narrow, points = min(_options(geometry.kernel, costs), key=cost)
        corners = _cover(geometry, covered, narrow)
        wide = narrow + geometry.kernel - 1
        windows = [(corners, narrow), (corners - geometry.kernel // 2, wide)]
        source, target = windows if grows else windows[::-1]
        read, kernel, write = _oriented(narrow, geometry.kernel, points, grows)
        plans.append(
            LayerPlan(
                tiles=len(corners),
                gather=_tile_links(inputs, *source),
                input=read,
                kernel=kernel,
                output=write,
                scatter=Links(*_tile_links(outputs, *target)[::-1]),
                factors=factors[tuple(outputs.T)],
            )
        )
    return tuple(plans)


def _window_counts(mask: Mask, kernel: int) -> Int[np.ndarray, "side side"]:
    return sliding_window_view(np.pad(mask, kernel // 2), (kernel, kernel)).sum(axis=(2, 3))


@functools.cache
def _live_cells(geometry: Geometry) -> tuple[Int[np.ndarray, "cells 2"], ...]:
    """The row and column of each live cell: of the input, then after each layer."""
    cells = valid_cells(geometry.clips, geometry.dense_lengths)
    reach = [np.stack([cells.first, cells.last], axis=1) + geometry.padding]
    reach += [np.argwhere(factors) for factors in layer_factors(geometry)]
    return tuple(reach[min(layer, geometry.depth - layer)] for layer in range(geometry.depth + 1))


def _options(kernel: int, costs: Costs) -> Iterator[tuple[int, Points]]:
    """The sides of a narrow tile, with the kinds of transform, that the planner may choose."""
    for wide in range(kernel, max(_WIDEST_TILE, 2 * kernel) + 1):
        narrow = wide - kernel + 1
        if costs.real_points and wide <= len(REAL_POINTS):
            yield narrow, "real"
        if wide % 2 == 0:
            yield from ((narrow, "unity"), (narrow, "separable"))


def _cost(narrow: int, points: Points, kernel: int, rows: int, width: int, costs: Costs) -> float:
    """The cost of one layer per channel, in multiply-adds. `rows` is tiles times batch size."""
    wide = narrow + kernel - 1
    products = product_count(wide, points)
    values = 2 * products + narrow**2 + wide**2
    if points == "separable":
        transforms = sum(side * (wide * side + 2 * products) for side in (narrow, wide))
        values += wide * (narrow + wide)
    else:
        transforms = products * (narrow**2 + wide**2)
    per_row = products * width + transforms + values * costs.value
    return rows * per_row + products * width * costs.weight


@functools.cache
def _cover(geometry: Geometry, layer: int, side: int) -> Int[np.ndarray, "tiles 2"]:
    """Corners of few disjoint tiles that cover a layer's live cells, laid like rows of bricks."""
    rows, columns = _live_cells(geometry)[layer].T
    coverings = []
    for offset in range(side):
        tops = (rows + offset) // side * side - offset
        corners = []
        for top in np.unique(tops):
            left = columns[tops == top]
            while left.size:
                corners.append((top, left.min()))
                left = left[left >= left.min() + side]
        coverings.append(corners)
    return np.array(min(coverings, key=len))


def _oriented(narrow: int, kernel: int, points: Points, grows: bool) -> TileTransforms:
    """The transforms of a layer's input, kernel and output.

    A growing layer goes from narrow tiles to wide ones. That is a full convolution, so its kernel
    is flipped to give the correlation that the dense form computes.
    """
    small, taps, large = tile_transforms(narrow, kernel, points)
    if not grows:
        return TileTransforms(large, taps, small)
    if taps.first is None:
        return TileTransforms(small, Transform(None, taps.second[..., ::-1]), large)
    pairs = taps.second.reshape(*taps.second.shape[:2], 2, kernel)
    flipped = Transform(taps.first[:, ::-1], pairs[..., ::-1].reshape(taps.second.shape))
    return TileTransforms(small, flipped, large)


def _tile_links(
    cells: Int[np.ndarray, "cells 2"], corners: Int[np.ndarray, "tiles 2"], side: int
) -> Links:
    """Copies listed cells into tiles. Its transpose adds tiles up into cells."""
    origin = min(cells.min(), corners.min())
    index = np.full((max(cells.max(), corners.max()) + side - origin,) * 2, -1, np.int32)
    index[tuple((cells - origin).T)] = np.arange(len(cells))
    windows = sliding_window_view(index, (side, side))[tuple((corners - origin).T)]
    forward = windows.transpose(1, 2, 0).ravel()

    places = np.flatnonzero(forward >= 0)
    places = places[np.argsort(forward[places], kind="stable")]
    owners = forward[places]
    ranks = np.arange(len(places)) - np.searchsorted(owners, owners)
    backward = np.full((len(cells), ranks.max() + 1), -1, np.int32)
    backward[owners, ranks] = places
    return Links(forward[:, None], backward)
