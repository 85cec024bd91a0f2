"""Charades-STA with a quarter of its action classes held out. `data.fold` says which quarter.

tlrr train --config=charades_activity --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_activity"
    config.model.preset = "charades"
    return config
