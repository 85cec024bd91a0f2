"""Charades-CG: the published test sets of novel compositions and novel words.

tlrr train --config=charades_cg --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_cg"
    config.model.preset = "charades"
    return config
