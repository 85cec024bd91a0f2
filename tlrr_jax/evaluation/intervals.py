"""95% intervals by bootstrap over source videos, since a video's queries are not independent."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

_RESAMPLES = 2000


def bootstrap(
    values: Mapping[str, Float[np.ndarray, " queries"]],
    sources: Sequence[str],
    weights: Float[np.ndarray, " queries"] | None = None,
) -> dict[str, list[float]]:
    """The interval of each (weighted) mean. Per-query differences give a paired comparison."""
    names, groups = np.unique(sources, return_inverse=True)
    weights = np.ones(len(sources)) if weights is None else weights
    columns = [weights, *(weights * value for value in values.values())]
    totals = np.stack([np.bincount(groups, column) for column in columns])

    rng = np.random.default_rng(0)
    draws = (rng.integers(len(names), size=len(names)) for _ in range(_RESAMPLES))
    sums = np.array([totals @ np.bincount(draw, minlength=len(names)) for draw in draws])
    bounds = np.percentile(sums[:, 1:] / sums[:, :1], [2.5, 97.5], axis=0).round(4)
    return dict(zip(values, bounds.T.tolist(), strict=True))
