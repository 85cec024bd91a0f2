"""Charades-STA as published: Table 5 of the paper's supplement, with VGG features.

tlrr train --config=charades --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades"
    config.model.preset = "charades"
    return config
