"""ActivityNet Captions with a quarter of its activities held out. `data.fold` says which quarter.

tlrr train --config=anet_activity --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "anet_activity"
    config.model.preset = "activitynet"
    return config
