"""THUMOS14's validation half, with a quarter of its 20 classes held out. `data.fold` picks which.

tlrr train --config=thumos --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "thumos"
    config.model.preset = "tacos"
    config.eval.every_occurrence = True
    return config
