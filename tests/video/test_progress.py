import time

import pytest

from tlrr_jax.video.progress import Progress


def test_the_time_left_goes_by_what_was_encoded_and_not_by_what_was_cached(tmp_path, monkeypatch):
    cached, first, second = paths = [tmp_path / name for name in "abc"]
    for path, size in zip(paths, (5000, 100, 300), strict=True):
        path.write_bytes(bytes(size))
    now = [50.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    progress = Progress(paths, ready=4)
    progress.finished(cached)
    progress.encoded(first, 0.1)
    assert progress.seconds_left is None
    now[0] += 10
    progress.encoded(first, 0.5)
    assert progress.seconds_left == pytest.approx(10 * 340 / 50)
    progress.finished(first)
    assert (progress.done, progress.total, progress.seconds_left) == (6, 7, pytest.approx(60))
    progress.finished(second)
    assert progress.seconds_left == pytest.approx(0)
