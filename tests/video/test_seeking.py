import io

import av
import numpy as np
import pytest

from tests.video.recordings import beeps, join, record
from tlrr_jax.video import cutting, decoding
from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.seeking import stretch_timeline

KINDS = {
    "a.mp4": {},
    "a.mkv": {"clock": 100},
    "a.ts": {"clock": 600},
    "a.mxf": {"codec": "mpeg2video", "sound": "pcm_s16le", "layout": "mono"},
}


@pytest.mark.parametrize("name", KINDS)
def test_a_stretch_has_the_frames_and_the_clock_of_the_whole(tmp_path, name):
    path = record(tmp_path / name, **KINDS[name])
    whole = read_timeline(path)
    for start in 0, 0.5, 4.01, 8.97:
        stretch, times = stretch_timeline(path, start, start + 1, whole.duration), np.arange(2.0)
        assert len(stretch.times) < 0.6 * len(whole.times)
        expected, got = (
            list(decoding.decode(path, each, decoding.frames_for(each, start + times)[0]))
            for each in (whole, stretch)
        )
        assert got == expected

    stretch = stretch_timeline(path, 5.5, 9, whole.duration)
    streamed = tmp_path / "streamed.mp4"
    streamed.write_bytes(b"".join(cutting.stream(path, stretch, 5.5, 9, with_sound=True)))
    with av.open(streamed) as file:
        told = [(5.5 + f.time, f.to_rgb().to_ndarray().mean() / 20) for f in file.decode(video=0)]
    np.testing.assert_allclose(*np.transpose(told), atol=0.15)
    assert beeps(streamed) == pytest.approx((0.5, 1.5), abs=0.05)


def test_a_clock_that_jumps_needs_the_whole_file(tmp_path):
    path = join(tmp_path / "a.ts", [{"span": (0, 2)}, {"span": (2, 4), "clock": 600}])
    assert stretch_timeline(path, 3, 4, read_timeline(path).duration) is None


def test_a_stream_is_small_comes_in_pieces_and_has_silence_for_missing_sound(write_video, tmp_path):
    wide = np.zeros((720, 800, 3), np.uint8)
    path = write_video(tmp_path / "a.avi", np.arange(20) / 10, lambda _: wide, codec="mjpeg")
    pieces = list(cutting.stream(path, read_timeline(path), 0, 2, with_sound=True))
    with av.open(io.BytesIO(b"".join(pieces))) as file:
        assert len(pieces) > 5 and file.streams.video[0].codec_context.height == 540
        assert sum(frame.samples for frame in file.decode(audio=0)) >= 2 * 48_000
