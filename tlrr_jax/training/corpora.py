"""The corpus of a config: with its features, or without them if its model needs none."""

from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import datasets, ingest
from tlrr_jax.data_prep.recordings import Expected
from tlrr_jax.errors import MissingFeaturesError
from tlrr_jax.records import Corpus


def load(
    config: Config, expected: Expected | None = None, *, trained: set[str] | None = None
) -> Corpus:
    """Features that are there are used by a blind model too, so that it meets the same queries."""
    is_blank = bool(expected and expected.features.blank) or _goes_without_features(config)
    loader = ingest.load_blank_corpus if is_blank else ingest.load_corpus
    return loader(config.data, config.seed, expected, trained=trained)


def _goes_without_features(config: Config) -> bool:
    try:
        datasets.find_features(config.data)
    except MissingFeaturesError:
        from tlrr_jax.models import building, registry  # Only now, since they import JAX.

        needs_video = registry.model_class(config.model["name"]).needs_video
        if needs_video and building.settings_from(config.model).use_video:
            raise
        return True
    return False
