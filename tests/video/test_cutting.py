import av
import numpy as np
import pytest

from tests.video.frames import thumbnails, told_times
from tests.video.recordings import beeps, join, record
from tlrr_jax.report.media import Media
from tlrr_jax.video import cutting
from tlrr_jax.video.container import read_timeline


def add_sound(silent, path, offset):
    """A beep from 4 to 5 s."""
    time = np.arange(80_000) / 8000
    samples = np.sin(2 * np.pi * 440 * time) * ((time >= 4) & (time < 5))
    with av.open(str(silent)) as source, av.open(str(path), "w") as target:
        video = target.add_stream_from_template(source.streams.video[0])
        audio = target.add_stream("pcm_s16le", rate=8000, layout="mono")
        for start in range(0, len(samples), 200):
            part = samples[None, start : start + 200].astype(np.float32)
            piece = av.AudioFrame.from_ndarray(part, "fltp", "mono")
            piece.sample_rate, piece.pts = 8000, 8000 * offset + start
            target.mux(audio.encode(piece))
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = video
            target.mux(packet)
    return path


@pytest.mark.parametrize("offset", [0, 7])
def test_a_clip_starts_on_time_with_its_sound(write_video, tmp_path, offset):
    silent = write_video(tmp_path / "silent.mkv", np.arange(100) / 10, offset=offset, bf="0")
    path = add_sound(silent, tmp_path / "loud.mkv", offset)
    cutting.cut(path, read_timeline(path), 3.25, 6.0, tmp_path / "clip.mp4")

    assert read_timeline(tmp_path / "clip.mp4").duration == pytest.approx(2.75, abs=0.1)
    told = [np.mean(image) / 20 for image in thumbnails(tmp_path / "clip.mp4", [0, 2.5])]
    assert told == pytest.approx([3.2, 5.7], abs=0.15)
    with av.open(str(tmp_path / "clip.mp4")) as clip:
        loud = [f.time for f in clip.decode(audio=0) if np.abs(f.to_ndarray()).max() > 0.3]
    assert (loud[0], loud[-1]) == pytest.approx((0.75, 1.75), abs=0.06)


def test_a_silent_rotated_clip_shorter_than_a_frame(write_video, tmp_path):
    path = write_video(tmp_path / "a.mp4", [0, 1, 2], setup=lambda s: s.set_display_rotation(90))
    cutting.cut(path, read_timeline(path), 1.2, 1.5, tmp_path / "clip.mp4")
    (image,) = thumbnails(tmp_path / "clip.mp4", [0], height=64)
    assert image.size == (48, 64) and np.mean(image) == pytest.approx(20, abs=4)


def test_a_preview_is_small(write_video, tmp_path):
    path = write_video(
        tmp_path / "a.mp4", np.arange(50) / 50, lambda _: np.zeros((540, 600, 3), "u1")
    )
    cutting.cut(path, read_timeline(path), 0, 1, tmp_path / "clip.mp4", preview=True)
    with av.open(str(tmp_path / "clip.mp4")) as clip:
        assert [(f.width, f.height) for f in clip.decode(video=0)] == [(300, 270)] * 15


FIRST, SECOND = {"span": (0, 5)}, {"span": (5, 10)}
MPEG2 = {"codec": "mpeg2video", "sound": "mp2"}


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("disc.mpg", [MPEG2]),
        ("joined discs.mpg", [FIRST | MPEG2, SECOND | MPEG2]),
        ("clock starts again.ts", [FIRST, SECOND]),
        ("clock jumps ahead.ts", [FIRST, SECOND | {"clock": 600}]),
        ("to surround.ts", [FIRST | {"sound": "ac3"}, SECOND | {"sound": "ac3", "layout": "5.1"}]),
        ("to another rate.ts", [FIRST, SECOND | {"rate": 32_000}]),
        ("to another codec.ts", [FIRST, SECOND | {"sound": "ac3"}]),
        ("gains sound.ts", [FIRST | {"sound": None}, SECOND | {"clock": 5}]),
        ("studio.mkv", [{"sound": "pcm_s16le", "layout": "12 channels"}]),
    ],
)
def test_clips_keep_picture_and_sound_in_step(tmp_path, name, parts):
    path, clip = join(tmp_path / name, parts), tmp_path / "clip.mp4"
    cutting.cut(path, read_timeline(path), 4, 8, clip)
    assert read_timeline(clip).duration == pytest.approx(4, abs=0.11)
    np.testing.assert_allclose(told_times(clip, [0.55, 3.55]), [4.5, 7.5], atol=0.2)
    assert beeps(clip) == pytest.approx((2, 3), abs=0.15)

    media = Media()
    media.still(path, 7, 32)
    assert media.play(path, 6, 9) and len([*media.stills(), *media.clips()]) == 2


def test_a_clip_of_a_still_lasts_as_long_as_its_sound(tmp_path):
    path, clip = record(tmp_path / "song.mp4", pictures=[0]), tmp_path / "clip.mp4"
    cutting.cut(path, read_timeline(path), 4, 8, clip)
    with av.open(str(clip)) as container:
        assert max(frame.time for frame in container.decode(video=0)) > 3.7
    assert beeps(clip) == pytest.approx((2, 3), abs=0.06)
