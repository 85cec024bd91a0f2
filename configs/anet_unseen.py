"""ActivityNet Captions Unseen: the paper's split by 70 verbs and 250 nouns.

tlrr train --config=anet_unseen --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "anet_unseen"
    config.model.preset = "activitynet"
    return config
