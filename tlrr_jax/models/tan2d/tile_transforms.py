"""Matrices that turn the convolution of one tile into a few independent products.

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

    first: Float[np.ndarray, "_twice_groups _side"] | None  # None: one group, the whole tile.
    second: Float[np.ndarray, "_groups _products _values"]


class TileTransforms(NamedTuple):
    narrow: Transform
    kernel: Transform
    wide: Transform


def product_count(wide: int, points: Points) -> int:
    """How many products a square tile takes. `wide` is even unless the points are real."""
    return {"real": wide**2, "unity": 3 * wide**2 // 2 - 2, "separable": 3 * wide**2 // 2}[points]


@functools.cache
def tile_transforms(narrow: int, kernel: int, points: Points) -> TileTransforms:
    """N, K and W for a square tile."""
    values = _evaluations(narrow, kernel, points)
    if points == "real":
        return TileTransforms(*(Transform(None, np.kron(v, v).real[None]) for v in values))
    transforms = [_separable(v) for v in values]
    return TileTransforms(*(transforms if points == "separable" else map(_merged, transforms)))


@functools.cache
def line_transforms(
    narrow: int, kernel: int, points: Literal["real", "unity"]
) -> list[Float[np.ndarray, "products _"]]:
    """N, K and W for a 1-D tile. Unless the points are real, `narrow + kernel - 1` is even."""
    matrices = _evaluations(narrow, kernel, points)
    return [values.real if points == "real" else _real_dft(values) for values in matrices]


def _evaluations(narrow: int, kernel: int, points: Points) -> list[Complex[np.ndarray, "wide _"]]:
    """N, K and W for a 1-D tile, still complex unless the points are real."""
    wide = narrow + kernel - 1
    small, taps, large = (_powers(wide, side, points) for side in (narrow, kernel, wide))
    return [small, taps, np.linalg.inv(large).T]


def _phased(values: Complex[np.ndarray, "wide side"]) -> Complex[np.ndarray, "3*wide side"]:
    """Each row at the three `_PHASES`, for frequencies whose conjugates are left out."""
    # Each of the three factors takes its share of 4/3, doubled for the conjugate.
    return (values[:, None] * _PHASES[:, None] * np.cbrt(8 / 3)).reshape(-1, values.shape[1])


def _real_dft(values: Complex[np.ndarray, "wide side"]) -> Float[np.ndarray, "products side"]:
    """One row for each of the two real frequencies, and three for each conjugate pair."""
    half = len(values) // 2
    return np.concatenate([values[[0, half]], _phased(values[1:half])]).real


def _powers(wide: int, side: int, points: Points) -> Complex[np.ndarray, "wide side"]:
    """Evaluates a polynomial of `side` coefficients at each point."""
    if points != "real":
        return np.exp(2j * np.pi * np.outer(np.arange(wide), np.arange(side)) / wide)
    leading = np.eye(side)[-1]
    return np.array([leading if z == np.inf else z ** np.arange(side) for z in REAL_POINTS[:wide]])


def _separable(values: Complex[np.ndarray, "wide side"]) -> Transform:
    """A 2-D DFT in two steps: a group per conjugate pair of row frequencies, one for the real."""
    half, phased = len(values) // 2, _phased(values)
    complex_group = np.concatenate([phased.real, -phased.imag], axis=1)
    # A row of zeros pads this group to the size of the others.
    real_group = np.kron(np.eye(2), np.pad(_real_dft(values), ((0, 1), (0, 0))))
    pairs = [values[[0, half]].real, *(np.stack([row.real, row.imag]) for row in values[1:half])]
    return Transform(np.concatenate(pairs), np.stack([real_group, *[complex_group] * (half - 1)]))


def _merged(transform: Transform) -> Transform:
    """Both steps of a separable transform as one matrix, without the two products of padding."""
    assert transform.first is not None
    groups, products, _ = transform.second.shape
    side = transform.first.shape[1]
    second = transform.second.reshape(groups, products, 2, side)
    matrix = np.einsum("gfpj,gpi->gfij", second, transform.first.reshape(groups, 2, side))
    padding = [products // 2 - 1, products - 1]
    return Transform(None, np.delete(matrix.reshape(-1, side * side), padding, axis=0)[None])
