"""ActivityNet Unseen, less the unseen queries that have a listed word under another tag, or none.

tlrr train --config=anet_unseen_strict --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "anet_unseen_strict"
    config.model.preset = "activitynet"
    return config
