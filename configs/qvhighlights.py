"""QVHighlights: trains on train and tests on val. With `data.fold`, cross-validates on val alone.

tlrr train --config=qvhighlights --config.data.features=FEATURES --config.data.fold=0
"""

import ml_collections

from tlrr_jax.configs import base


def get_config() -> ml_collections.ConfigDict:
    config = base.get_config()
    config.data.dataset = "qvhighlights"
    config.model.preset = "charades"
    return config
