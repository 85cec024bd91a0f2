"""A run made from a checkpoint of 2D-TAN's official code, in place of training one."""

import dataclasses
import logging
import statistics
from pathlib import Path

from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import ingest
from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.models import building
from tlrr_jax.models.tan2d.official import import_model
from tlrr_jax.readers import torch_files
from tlrr_jax.records import NO_SPACE, FeatureDescription
from tlrr_jax.run.storage import TrainingData
from tlrr_jax.run.trained import Run

_log = logging.getLogger(__name__)
_CONV_NMS = 0.5  # The official threshold for the conv variant, on every dataset.


def import_2dtan(checkpoint: Path, config: Config) -> Run:
    """If the config names features, they are checked against the weights and give their rate."""
    state = torch_files.read_state_dict(checkpoint)
    keys, data = config.model | {"name": "tan2d"}, config.data
    settings = building.settings_from(keys)
    features = FeatureDescription(0, data.feature_space or NO_SPACE, data.rows_per_second or 1.0)
    try:
        model = import_model(state, settings, features)
    except InputError as error:
        raise InputError(f"{checkpoint}: {error}") from None
    if model.settings.proposals == "conv" and "nms" not in keys:
        model.settings = dataclasses.replace(model.settings, nms=_CONV_NMS)

    seen = TrainingData()
    if data.features:
        with ingest.open_labels(data) as labels:
            model.features = dataclasses.replace(labels.description, width=model.features.width)
            catalog.check_features(labels.description, model.features, data.features)
            seconds = statistics.median(query.seconds for query in labels.queries)
            seen = TrainingData(video_seconds=seconds, statistics=labels.statistics)
    elif not data.rows_per_second:
        _log.info("No data.features or data.rows_per_second: assuming one feature row a second.")
    config = dataclasses.replace(config, model=keys)
    return Run(config, model, Embedder(), data=seen)
