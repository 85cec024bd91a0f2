"""95% intervals by bootstrap over recordings, since a video's queries are not independent."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

_RESAMPLES = 2000
_FEWEST_RECORDINGS = 5


def bootstrap(
    values: Mapping[str, Float[np.ndarray, " queries"]],
    recordings: Sequence[str],
    weights: Float[np.ndarray, " queries"] | None = None,
    *,
    paired: bool = False,
) -> dict[str, list[float]]:
    """The interval of each (weighted) mean of percentages or, if `paired`, of their differences.

    Two made-up videos, one at each end of the scale, join those resampled, as in Agresti and
    Coull's interval: without them, five videos cover the truth 80 to 86% of the time, not 95%.
    With fewer videos still, the interval is the whole scale.
    """
    names, groups = np.unique(recordings, return_inverse=True)
    scale = [-100.0 if paired else 0.0, 100.0]
    if len(names) < _FEWEST_RECORDINGS:
        return {name: list(scale) for name in values}
    weights = np.ones(len(recordings)) if weights is None else weights
    columns = [weights, *(weights * value for value in values.values())]
    totals = np.stack([np.bincount(groups, column) for column in columns])
    # Two runs that agree on every query differ by nothing.
    ends = [scale if value.any() or not paired else [0, 0] for value in values.values()]
    made_up = totals[0].mean() * (0.5 if paired else 1) * np.array([[1, 1], *ends])
    totals, count = np.concatenate([totals, made_up], axis=1), len(names) + 2

    rng = np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
    sums = np.array([totals @ np.bincount(draw, minlength=count) for draw in draws])
    bounds = np.percentile(sums[:, 1:] / sums[:, :1], [2.5, 97.5], axis=0).round(4)
    return dict(zip(values, bounds.T.tolist(), strict=True))
