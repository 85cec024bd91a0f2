"""The folds of `charades_verbs`, with the sentences as their annotators wrote them.

tlrr train --config=charades_verbs_original --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_verbs_original"
    config.model.preset = "charades"
    return config
