"""Matrices that turn the convolution of one square tile into a few independent products.

A convolution multiplies polynomials, and a product of polynomials is fixed by its values at
enough points. So with `wide = narrow + kernel - 1` there are real matrices N, K and W for which

    sum_ik x[i] w[k] y[i + k]  =  sum_f (N x)[f] (K w)[f] (W y)[f]

holds for every narrow tile x, kernel w and wide tile y. Read one way, `N.T (K w * W y)` is the
"valid" correlation of y; read the other, `W.T (K w * N x)` is the "full" convolution of x.
"""

import functools
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Complex, Float

# "real" points (Toom-Cook, Winograd) need the fewest products but magnify rounding errors.
# Roots of unity (the DFT) do not, and "separable" applies them one axis at a time.
Points = Literal["real", "unity", "separable"]

REAL_POINTS = (0.0, np.inf, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)
# Re(abc) = 4/3 sum_t Re(p_t a) Re(p_t b) Re(p_t c): a complex product in three real ones.
_PHASES = np.exp(2j * np.pi * np.arange(3) / 3)


class Transform(NamedTuple):
    """Takes a tile to groups of values: `first` mixes its rows, then `second` acts on a group."""

    first: Float[np.ndarray, "groups*2 side"] | None  # None: one group, the whole tile.
    second: Float[np.ndarray, "groups products values"]


class TileTransforms(NamedTuple):
    narrow: Transform
    kernel: Transform
    wide: Transform


def product_count(wide: int, points: Points) -> int:
    """Products per tile, for an even `wide` unless the points are real."""
    return {"real": wide**2, "unity": 3 * wide**2 // 2 - 2, "separable": 3 * wide**2 // 2}[points]


@functools.cache
def tile_transforms(narrow: int, kernel: int, points: Points) -> TileTransforms:
    wide = narrow + kernel - 1
    values = [_powers(wide, side, points) for side in (narrow, kernel, wide)]
    values[2] = np.linalg.inv(values[2]).T
    if points == "real":
        return TileTransforms(*(Transform(None, np.kron(v, v).real[None]) for v in values))
    transforms = [_separable(v) for v in values]
    return TileTransforms(*(transforms if points == "separable" else map(_merged, transforms)))


def _powers(wide: int, side: int, points: Points) -> Complex[np.ndarray, "wide side"]:
    """Evaluates a polynomial of `side` coefficients at each point."""
    if points != "real":
        return np.exp(2j * np.pi * np.outer(np.arange(wide), np.arange(side)) / wide)
    leading = np.eye(side)[-1]
    return np.array([leading if z == np.inf else z ** np.arange(side) for z in REAL_POINTS[:wide]])


def _separable(values: Complex[np.ndarray, "wide side"]) -> Transform:
    """A group per pair of conjugate row frequencies, and one for the two real frequencies."""
    wide, side = values.shape
    half = wide // 2
    # Each of the three factors takes its share of 4/3, doubled for the conjugate left out.
    phased = (values[:, None] * _PHASES[:, None] * np.cbrt(8 / 3)).reshape(3 * wide, side)
    complex_group = np.concatenate([phased.real, -phased.imag], axis=1)
    real_row = np.concatenate([values[[0, half]], phased[3 : 3 * half], np.zeros((1, side))]).real
    real_group = np.kron(np.eye(2), real_row)
    pairs = [values[[0, half]].real, *(np.stack([row.real, row.imag]) for row in values[1:half])]
    return Transform(np.concatenate(pairs), np.stack([real_group, *[complex_group] * (half - 1)]))


def _merged(transform: Transform) -> Transform:
    """Both steps as one matrix, without the two products that only pad the first group."""
    assert transform.first is not None
    groups, products, _ = transform.second.shape
    side = transform.first.shape[1]
    second = transform.second.reshape(groups, products, 2, side)
    matrix = np.einsum("gfpj,gpi->gfij", second, transform.first.reshape(groups, 2, side))
    padding = [products // 2 - 1, products - 1]
    return Transform(None, np.delete(matrix.reshape(-1, side * side), padding, axis=0)[None])
