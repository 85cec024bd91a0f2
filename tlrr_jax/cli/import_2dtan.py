"""Turn a checkpoint of 2D-TAN's official code into a run folder.

    tlrr import-2dtan CHECKPOINT --config=charades --workdir=RUN \\
        --config.model.glove=glove.6B.300d.txt --config.data.features=FEATURES

A checkpoint holds no word vectors, so name the GloVe file that it was trained with.
"""

import argparse
import dataclasses
import logging
import statistics
from pathlib import Path

from tlrr_jax import config
from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError

_log = logging.getLogger(__name__)
_CONV_NMS = 0.5  # The official threshold for the conv variant, on every dataset.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a state dict, as `torch.save` writes it")
    flags.add_config(parser)
    parser.add_argument("--workdir", required=True, help="the new run folder")


def run(args: argparse.Namespace) -> None:
    chosen = config.load(args.config, args.overrides)
    if not chosen.model.get("glove"):
        raise InputError(
            "A 2D-TAN checkpoint holds no word vectors. Add --config.model.glove=FILE; the "
            "published ones were trained with glove.6B.300d.txt."
        )

    from tlrr_jax.data_prep.corpus import load_corpus
    from tlrr_jax.encoders.text import Embedder
    from tlrr_jax.models import building
    from tlrr_jax.models.tan2d.official import import_model
    from tlrr_jax.readers import torch_file
    from tlrr_jax.records import NO_SPACE, FeatureDescription
    from tlrr_jax.run.storage import TrainingData
    from tlrr_jax.run.trained import Run

    state = torch_file.read_state_dict(args.checkpoint)
    keys = chosen.model | {"name": "tan2d"}
    settings = building.settings_from(keys)
    data = chosen.data
    features = FeatureDescription(0, data.feature_space or NO_SPACE, data.rows_per_second or 1.0)
    try:
        model = import_model(state, settings, features)
    except InputError as error:
        raise InputError(f"{args.checkpoint}: {error}") from None
    if model.settings.proposals == "conv" and "nms" not in keys:
        model.settings = dataclasses.replace(model.settings, nms=_CONV_NMS)

    imported = Run(dataclasses.replace(chosen, model=keys), model, Embedder())
    if data.features:
        corpus = load_corpus(chosen)
        model.features = dataclasses.replace(corpus.features, width=model.features.width)
        imported.check_features(corpus.features, data.features)
        seconds = [query.seconds for split in corpus.splits.values() for query in split]
        known = TrainingData(video_seconds=statistics.median(seconds))
        imported = dataclasses.replace(imported, data=known)
    elif not data.rows_per_second:
        _log.info("No data.features or data.rows_per_second: assuming one feature row a second.")
    imported.save(args.workdir)
    print(f"Imported {args.checkpoint}. Score it: tlrr train --mode=eval --workdir={args.workdir}")
