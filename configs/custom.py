"""Your own videos and annotations. See docs/inputs.md for the files it accepts.

tlrr train --config=custom --config.data.annotations=moments.csv --config.data.features=videos/
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "custom"
    config.model.preset = "charades"
    return config
