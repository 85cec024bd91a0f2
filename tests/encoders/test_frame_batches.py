import jax
import numpy as np
import pytest

from tlrr_jax.encoders.frame_tower import FrameTower


def test_a_short_video_is_not_padded_to_an_accelerators_whole_batch(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from benchmarks import extraction

    source = extraction.random_model(str(tmp_path), layers=1, side=32)
    frames = extraction.random_frames(70, side=32)
    expected = np.concatenate(list(FrameTower(source, np.float32)(frames())))
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        tower = FrameTower(source, np.float32)
    sizes, dispatch = [], tower._dispatch
    tower._dispatch = lambda pixels: sizes.append(len(pixels)) or dispatch(pixels)
    np.testing.assert_allclose(np.concatenate(list(tower(frames()))), expected, atol=1e-5)
    assert sorted(sizes) == [8, 64]
