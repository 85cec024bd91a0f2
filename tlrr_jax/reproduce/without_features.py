"""What the paper's two splits give without any features: their sizes, and two controls."""

import dataclasses
from collections.abc import Iterator

from tlrr_jax.configs.base import Config, TrainConfig
from tlrr_jax.evaluation import table
from tlrr_jax.reproduce import tables
from tlrr_jax.training import api

_CONTROL = "tlrr"


def sizes_and_controls(config: Config) -> Iterator[str]:
    """Paragraphs to print, each as soon as it is known."""
    yield tables.describe_counts(tables.count({config.data.dataset: config}))
    yield (
        "There are no video features, so only two controls are run. Neither sees any video: "
        f"{_CONTROL} with use_video=False knows the sentence and the video's length, and prior "
        "not even the sentence. Their scores are floors, not results of the model."
    )
    if config.model["name"] != _CONTROL:  # Another model's settings would not fit it.
        config = dataclasses.replace(config, model=Config().model, train=TrainConfig())
    run = api.train(config, overrides={"model.use_video": False})
    yield f"{table.describe(run.results)}\nResults and predictions of the controls: {run.folder}"
