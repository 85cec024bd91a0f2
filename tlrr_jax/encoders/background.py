"""Model-written sentences about all kinds of footage: what any sentence scores on a video.

The constants of `inference.presence` were fitted with exactly these, so they must not change.
"""

from pathlib import Path

import numpy as np
import safetensors
from jaxtyping import Float

from tlrr_jax.encoders.text import Embedder
from tlrr_jax.encoders.vectors import unit_length

SENTENCES = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
# By encoder revision. The default encoder would take 20 s over them at a user's first search.
SHIPPED = Path(__file__).with_suffix(".safetensors")


def vectors(space: str, embed: Embedder) -> Float[np.ndarray, "sentences width"]:
    with safetensors.safe_open(SHIPPED, "numpy") as shipped:
        if (revision := embed.revision(space)) in shipped.keys():  # noqa: SIM118
            return unit_length(shipped.get_tensor(revision).astype(np.float32))
    return embed(space, SENTENCES)
