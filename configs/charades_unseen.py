"""Charades-STA Unseen: the paper's split by 20 verbs and 40 nouns.

tlrr train --config=charades_unseen --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_unseen"
    config.model.preset = "charades"
    return config
