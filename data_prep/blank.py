"""All-zero rows, which stand in for the features of a model that needs no video."""

from collections.abc import Sequence

import numpy as np

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.records import NO_SPACE, TEXT_SPACES, FeatureDescription, Query, Rows, VideoRows

_WIDTH = 8


def description(data: DataConfig) -> FeatureDescription:
    """A feature space with a text side keeps its width, so that its encoder reads the sentences."""
    space = data.feature_space or NO_SPACE
    width = Embedder().width(space) if space in TEXT_SPACES else _WIDTH
    return FeatureDescription(width, space, data.rows_per_second or 1.0, blank=True)


def rows(queries: Sequence[Query], features: FeatureDescription) -> VideoRows:
    if not features.rows_per_second > 0:
        raise InputError(f"`data.rows_per_second` must be above 0, not {features.rows_per_second}.")
    for query in queries:
        if query.duration is None:
            raise InputError(
                f"{query.where}: without features, the duration of {query.video!r} must be in the "
                "annotations. Add a `duration` column, or set `data.features`."
            )
    seconds = {query.video: query.seconds for query in queries}

    def zeros(video: str) -> Rows:
        count = max(round(seconds[video] * features.rows_per_second), 1)
        return np.zeros((count, features.width), np.float32)

    return zeros
