"""ActivityNet Captions as published: val_1 validates and val_2 tests. Table 7's original split.

tlrr train --config=anet --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "anet"
    config.model.preset = "activitynet"
    return config
