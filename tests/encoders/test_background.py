import numpy as np
import safetensors.numpy

from tlrr_jax.encoders import background, catalog
from tlrr_jax.encoders.text import Embedder


def test_the_shipped_vectors_are_the_default_encoders():
    embed, name = Embedder(), catalog.DEFAULT_FRAME_ENCODER
    assert embed.revision(name) in safetensors.numpy.load_file(background.SHIPPED)
    shipped = background.vectors(name, embed)
    assert len(shipped) == len(background.SENTENCES)
    fresh = embed.encode(name, background.SENTENCES[::85])
    np.testing.assert_allclose((shipped[::85] * fresh).sum(axis=1), 1, atol=1e-3)
