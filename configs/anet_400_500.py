"""ActivityNet Captions split by 400 verbs and 500 nouns: Table 6 of the paper's supplement.

tlrr train --config=anet_400_500 --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "anet_400_500"
    config.model.preset = "activitynet"
    return config
