import h5py
import numpy as np
import pytest

from tlrr_jax.data_prep import feature_statistics
from tlrr_jax.errors import InputError
from tlrr_jax.readers.features import Features

WIDTH = 256
DECAY = np.arange(1, WIDTH + 1) ** -0.5


def footage(backbone, seed, videos=20, rows=20, mark=1.0):
    """Rows of the backbone's own direction, a scene for each video, and noise."""
    random, direction = (
        np.random.default_rng(seed),
        np.random.default_rng(backbone).normal(size=WIDTH),
    )
    scenes = random.normal(size=(videos, 1, WIDTH))
    return mark * direction + scenes + random.normal(size=(videos, rows, WIDTH))


def statistics(path, videos=None):
    if videos is not None:
        with h5py.File(path, "w") as file:
            file.update({f"v{k}": rows for k, rows in enumerate(videos)})
    with Features(path) as features:
        return feature_statistics.measure(features, features.ids)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (footage(1, 10), footage(1, 11)),
        (footage(1, 10), 400 * footage(1, 11)),
        (footage(1, 10), footage(2, 11, videos=1)),
        (footage(1, 10), 0 * footage(1, 11)),
        (footage(1, 10, mark=0), footage(1, 11, mark=0)),
        (footage(1, 10, mark=0, videos=8), footage(2, 11)),
        (footage(1, 10) * DECAY, footage(2, 11) * DECAY),
    ],
    ids=[
        "other scenes",
        "rescaled",
        "one short video",
        "blank",
        "centred",
        "centred, few",
        "PCA, two places",
    ],
)
def test_what_could_be_the_same_backbone_passes(tmp_path, trained, given):
    pair = statistics(tmp_path / "b.h5", given), statistics(tmp_path / "a.h5", trained)
    feature_statistics.check(*pair, "b.h5")


@pytest.mark.parametrize(
    ("trained", "given", "cause"),
    [
        (footage(1, 10), footage(2, 11), "unrelated"),
        (footage(1, 10).clip(0), footage(2, 11).clip(0), "unrelated"),
        (footage(1, 10, mark=3), footage(2, 11, videos=1, rows=99), "unrelated"),
        (footage(1, 10, mark=0), footage(2, 11).clip(0), "negative"),
        (footage(1, 10, mark=0), 50 * footage(2, 11, mark=0), "length"),
    ],
    ids=range(5),
)
def test_another_backbone_stops(tmp_path, trained, given, cause):
    pair = statistics(tmp_path / "b.h5", given), statistics(tmp_path / "a.h5", trained)
    with pytest.raises(InputError, match=f"b.h5 seems to come from another backbone.*{cause}"):
        feature_statistics.check(*pair, "b.h5")


def test_real_captions_of_other_footage_pass_and_shuffled_ones_stop(real_data, tmp_path):
    paths = [
        next((real_data / name).glob("caption_minilm*.h5")) for name in ("qvhighlights", "thumos")
    ]
    first, second = map(statistics, paths)
    feature_statistics.check(first, second, "first")
    feature_statistics.check(second, first, "second")
    with Features(paths[1]) as features:
        mirrored = [features.rows(video)[:, ::-1] for video in features.ids[::10]]
    with pytest.raises(InputError, match="another backbone"):
        feature_statistics.check(statistics(tmp_path / "a.h5", mirrored), first, "a.h5")
