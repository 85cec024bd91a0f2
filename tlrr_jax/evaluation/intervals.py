"""95% intervals by bootstrap over source videos, since a video's queries are not independent."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

_RESAMPLES = 2000
_FEWEST_SOURCES = 5  # Resampling fewer gives an interval that is far too narrow.


def bootstrap(
    values: Mapping[str, Float[np.ndarray, " queries"]],
    sources: Sequence[str],
    weights: Float[np.ndarray, " queries"] | None = None,
    *,
    paired: bool = False,
) -> dict[str, list[float]]:
    """The interval of each (weighted) mean of percentages or, if `paired`, of their differences.

    With too few videos to tell, it is the whole scale.
    """
    names, groups = np.unique(sources, return_inverse=True)
    if len(names) < _FEWEST_SOURCES:
        return {name: [-100.0 if paired else 0.0, 100.0] for name in values}
    weights = np.ones(len(sources)) if weights is None else weights
    columns = [weights, *(weights * value for value in values.values())]
    totals = np.stack([np.bincount(groups, column) for column in columns])

    rng = np.random.default_rng(0)
    draws = (rng.integers(len(names), size=len(names)) for _ in range(_RESAMPLES))
    sums = np.array([totals @ np.bincount(draw, minlength=len(names)) for draw in draws])
    bounds = np.percentile(sums[:, 1:] / sums[:, :1], [2.5, 97.5], axis=0).round(4)
    return dict(zip(values, bounds.T.tolist(), strict=True))
