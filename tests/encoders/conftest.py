import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.fixture(scope="session")
def images():
    """Smooth pictures, wide and tall, with odd sides."""
    random = np.random.default_rng(0)
    blobs = random.integers(0, 256, (5, 6, 8, 3), np.uint8)
    sizes = [(320, 180), (181, 323), (224, 224), (50, 41), (641, 480)]
    return [Image.fromarray(blob).resize(size) for blob, size in zip(blobs, sizes, strict=True)]
