"""TACoS in 2D-TAN's split, with C3D features.

tlrr train --config=tacos --config.data.features=FEATURES
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "tacos"
    config.model.preset = "tacos"
    return config
