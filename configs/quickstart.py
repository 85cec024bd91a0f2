"""A small generated world of verb-noun events, some with held-out words. Needs no download.

    tlrr train --config=quickstart

It goes through the same builders, model and loop as real data, but reproduces nothing: its scores
only show that the code works.
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "generated"
    config.model.sentence_encoder = "generated"
    config.train.steps = 300
    config.train.refit = False
    return config
