from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.video.frames import noise, thumbnails, told_times
from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.video import decoding
from tlrr_jax.video.container import read_timeline

TENTHS = np.arange(100) / 10


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("late start.mp4", {"offset": 7}),
        ("late start.mkv", {"offset": 7}),
        ("late start.ts", {"offset": 3600}),
        ("no duration.mkv", {"muxer": {"live": "1"}}),
        ("no timestamps.h264", {}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}, "g": "10"}),
        ("b frames.avi", {"codec": "mpeg4", "bf": "2", "qmax": "2"}),
        ("stills.mov", {"codec": "mjpeg", "qmax": "2"}),
        ("100%d: vp9.webm", {"codec": "libvpx-vp9", "lossless": "1"}),
    ],
)
def test_frames_come_from_the_right_times(write_video, tmp_path, name, options):
    path = write_video(tmp_path / name, TENTHS, **options)
    assert read_timeline(path).duration == pytest.approx(10, abs=0.11)
    times = [7.55, 0.0, 0.55, 2.35, 2.35, 9.95, 50]
    expected = [7.5, 0.0, 0.5, 2.3, 2.3, 9.9, 9.9]
    late = 0.1 if path.suffix == ".avi" else 0  # FFmpeg guesses its times, one frame late.
    np.testing.assert_allclose(told_times(path, times), expected, atol=0.08 + late)


def test_times_move_onto_keyframes_only_where_those_are_close(write_video, tmp_path):
    times = np.array([0.4, 2.5, 3.7, 9.5])
    for gap, expected in (10, [0, 2, 4, 9.5]), (20, times):
        options = {"x264-params": f"keyint={gap}:scenecut=0"}
        timeline = read_timeline(write_video(tmp_path / f"{gap}.mp4", TENTHS, **options))
        np.testing.assert_allclose(decoding.onto_keyframes(timeline, times), expected)


def test_keyframes_are_decoded_without_the_frames_between(write_video, tmp_path):
    options = {"x264-params": "keyint=10:scenecut=0"}
    timeline = read_timeline(write_video(tmp_path / "a.mp4", TENTHS, **options))
    needed = decoding._needed(timeline, timeline.keyframes, lead=0)
    assert np.flatnonzero(needed).tolist() == list(range(0, 100, 10))


def test_only_a_larger_picture_is_shrunk_and_it_keeps_its_shape(write_video, tmp_path):
    path = write_video(tmp_path / "a.mp4", TENTHS)
    timeline = read_timeline(path)
    packets, _ = decoding.frames_for(timeline, np.array([5.0]))
    for side, size in (24, (32, 24)), (100, (64, 48)):
        (image,) = decoding.decode(path, timeline, packets, side=side)
        assert image.size == size and np.mean(image) == pytest.approx(100, abs=2)


def test_a_variable_rate_shows_the_frame_on_screen(write_video, tmp_path):
    path = write_video(tmp_path / "phone.mp4", [*np.arange(0, 2, 0.02), 2, 6, 6.5, 9, 9.1])
    np.testing.assert_allclose(told_times(path, [1, 5.5, 6.2, 8]), [1, 2, 6, 6.5], atol=0.11)


def test_timestamps_that_jump_back_run_on(write_video, tmp_path):
    part = write_video(tmp_path / "part.ts", TENTHS[:50], bf="0").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    assert read_timeline(tmp_path / "joined.ts").duration == pytest.approx(10, abs=0.2)
    np.testing.assert_allclose(told_times(tmp_path / "joined.ts", [2, 8]), [2, 3], atol=0.2)


@pytest.mark.parametrize(
    "options",
    [
        {"x264-params": "keyint=25:bframes=3:b-adapt=0"},
        {"x264-params": "keyint=25:bframes=3:b-adapt=0:open-gop=1"},
        {"codec": "libx265", "x265-params": "keyint=25:b-adapt=0:log-level=none"},
    ],
)
def test_skipping_work_changes_no_pixel(write_video, tmp_path, options):
    path = write_video(tmp_path / "a.mp4", np.arange(400) / 10, noise, **options)
    with av.open(str(path)) as container:
        every = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for chosen in range(5, 400, 10), [3, 148, 149, 273, 399], [124, 250, 374], range(0, 400, 25):
        images = thumbnails(path, [index / 10 + 0.05 for index in chosen], height=48)
        assert all(np.array_equal(a, every[k]) for a, k in zip(images, chosen, strict=True))


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_frames_are_upright(write_video, tmp_path, turns, mirror):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255

    def setup(stream):
        stream.set_display_rotation(90 * turns, hflip=mirror)

    path = write_video(tmp_path / "phone.mp4", TENTHS[:5], lambda _: stored, setup=setup)
    expected = np.rot90(stored, turns)[:, :: -1 if mirror else 1]
    (image,) = thumbnails(path, [0.2], height=len(expected))
    assert np.abs(np.asarray(image, float) - expected).mean() < 5


def test_wide_pixels_are_stretched(write_video, tmp_path):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = write_video(tmp_path / "dvd.mp4", TENTHS[:5], setup=setup)
    assert thumbnails(path, [0], height=48)[0].size == (96, 48)


def test_audio_only_is_refused(tmp_path):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    with pytest.raises(InputError, match=r"song\.mp4 has no video track: it holds only audio"):
        read_timeline(tmp_path / "song.mp4")


@pytest.mark.parametrize("content", ["", "not a video", "ffconcat version 1.0\nfile other.mp4\n"])
def test_other_files_are_refused(write_video, tmp_path, content):
    write_video(tmp_path / "other.mp4", TENTHS[:5])
    (tmp_path / "a.mp4").write_text(content)
    with pytest.raises(InputError, match=r"Cannot read .*a\.mp4"):
        read_timeline(tmp_path / "a.mp4")


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg")])
def test_frames_past_the_limit_are_refused(write_video, tmp_path, monkeypatch, name, codec):
    path = write_video(tmp_path / name, TENTHS[:3], codec=codec)
    monkeypatch.setattr(limits, "FRAME_PIXELS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 pixels"):
        read_timeline(path)


def test_a_picture_is_refused(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="is a picture"):
        read_timeline(tmp_path / "a.png")


def test_tags_that_are_not_utf8_do_no_harm(write_video, tmp_path):
    path = write_video(tmp_path / "a.mkv", TENTHS[:5], setup=lambda s: s.metadata.update(x="cafe"))
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert read_timeline(path).duration == pytest.approx(0.5)
