"""However a video is damaged, it gives rows and clips or our own error."""

import contextlib
import faulthandler

import numpy as np
import pytest

from tests.video.recordings import record
from tlrr_jax.errors import InputError
from tlrr_jax.video import cutting
from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.extraction import Extractor

EXAMPLES = 12
KINDS = {
    "mp4": {},
    "mkv": {},
    "ts": {},
    "flv": {},
    "avi": {"codec": "mpeg4", "sound": "mp2"},
    "mpg": {"codec": "mpeg2video", "sound": "mp2"},
    "webm": {"codec": "libvpx-vp9", "sound": "libopus"},
}


def damaged(whole, random):
    content = bytearray(whole)
    start, length = random.integers(len(whole)), random.integers(1, len(whole) // 4)
    match random.integers(5):
        case 0:
            del content[start:]
        case 1:
            del content[start : start + length]
        case 2:
            content[start : start + length] = random.bytes(length)
        case 3:
            content[start : start + length] = bytes(length)
        case 4:
            for place in random.integers(len(whole), size=20):
                content[place] = random.integers(256)
    return content


@pytest.fixture(scope="module")
def extractor(tiny_encoders):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLRR_ENCODERS", str(tiny_encoders))
        yield Extractor("clip-b32")


@pytest.fixture
def _no_hang():
    """A loop inside FFmpeg takes no signal, so only ending the process stops it."""
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.usefixtures("_no_hang")
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_rows_or_our_error(extractor, tmp_path, kind):
    path = record(tmp_path / f"a.{kind}", (5, 8), **KINDS[kind])
    whole, read = path.read_bytes(), 0
    for seed in range(EXAMPLES):
        path.write_bytes(damaged(whole, np.random.default_rng(seed)))
        (video,) = extractor.each([path])
        if isinstance(video, InputError):
            assert path.name in str(video)
            continue
        read += 1
        assert len(video.rows) and np.isfinite(video.rows).all() and video.duration > 0
        with contextlib.suppress(InputError):
            end = min(video.duration, 2)
            cutting.cut(path, read_timeline(path), end / 2, end, tmp_path / "clip.mp4")
    assert read >= EXAMPLES // 3
