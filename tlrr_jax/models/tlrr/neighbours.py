"""Finds the rows of a large table that lie near each query, without comparing every pair."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

SEARCHED = 4096  # The rows that a query is compared with. A smaller table is searched whole.
_GROUP = 256  # Up to this many similar queries share those rows,
_GROUPS_TOGETHER = 16  # and this many groups one pass over the table.
_SPLIT_SAMPLE, _SPLIT_ROUNDS = 1024, 4

Indices = Int[np.ndarray, " indices"]


def neighbourhoods(
    queries: Float[np.ndarray, "queries width"], table: Float[np.ndarray, "rows width"]
) -> Iterator[tuple[Indices, Indices]]:
    """Groups of similar queries, each with the rows that have the highest product with its mean."""
    groups = list(_similar_groups(queries, np.arange(len(queries))))
    for first in range(0, len(groups), _GROUPS_TOGETHER):
        together = groups[first : first + _GROUPS_TOGETHER]
        means = np.stack([queries[group].mean(axis=0) for group in together])
        for group, products in zip(together, means @ table.T, strict=True):
            count = min(SEARCHED, len(table))
            yield group, np.sort(np.argpartition(-products, count - 1)[:count])


def _similar_groups(
    vectors: Float[np.ndarray, "vectors width"], members: Indices
) -> Iterator[Indices]:
    """Halves the members again and again, across the direction in which they differ most."""
    if len(members) <= _GROUP:
        yield members
        return
    sample = vectors[members[:: len(members) // _SPLIT_SAMPLE + 1]]
    sample = sample - sample.mean(axis=0)
    direction = sample[0]
    for _ in range(_SPLIT_ROUNDS):  # Power iteration.
        direction = (sample @ direction) @ sample
        direction /= np.linalg.norm(direction) + 1e-12
    for half in np.array_split(members[np.argsort(vectors[members] @ direction, stable=True)], 2):
        yield from _similar_groups(vectors, half)
