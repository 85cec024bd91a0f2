"""Charades-STA's test videos with a quarter of the verbs held out. `data.fold` picks which.

Every opening "person", "a person" or the like reads "someone", so that it hints at no position.

tlrr train --config=charades_verbs --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "charades_verbs"
    config.model.preset = "charades"
    return config
