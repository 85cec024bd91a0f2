"""Charades-CD: the published test sets with the usual and with shifted moment positions.

tlrr train --config=charades_cd --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_cd"
    config.model.preset = "charades"
    return config
