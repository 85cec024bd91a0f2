import json
import os

import h5py
import numpy as np
import pytest

from tlrr_jax.configs.base import DataConfig


@pytest.fixture
def own_data(tmp_path):
    """Writes own rows and an HDF5 file of features, and returns their config."""

    def write(rows, videos=None, **settings):
        defaults = {"start": 1, "end": 2, "query": "a door opens", "duration": 30, "split": "train"}
        rows = [defaults | row for row in rows]
        if videos is None:
            videos = {row["video"]: np.ones((15, 4)) for row in rows}
        annotations, features = tmp_path / "rows.jsonl", tmp_path / "features.h5"
        annotations.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with h5py.File(features, "w") as file:
            file.update(videos)
        places = {"annotations": annotations, "features": features, "cache": tmp_path / "tfds"}
        return DataConfig(**{name: str(path) for name, path in places.items()} | settings)

    return write


@pytest.fixture(scope="session")
def tagger():
    place = os.environ.get("TLRR_TEST_TAGGER")
    if not place:
        pytest.skip("needs spaCy's en_core_web_sm: set TLRR_TEST_TAGGER to its name or folder")
    return place
