"""What a player plays is read, on the player's clock and in its colours."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.video.frames import grey, noise, thumbnails, told_times
from tests.video.recordings import join, record
from tlrr_jax.errors import InputError
from tlrr_jax.video import clock, decoding
from tlrr_jax.video.container import read_timeline

TENTHS = np.arange(100) / 10


def assert_plays_ten_seconds(path):
    assert read_timeline(path).duration == pytest.approx(10, abs=0.15)
    np.testing.assert_allclose(told_times(path, [1, 4.5, 5.5, 9]), [1, 4.5, 5.5, 9], atol=0.2)


@pytest.mark.parametrize(
    ("name", "other_frames", "default"), [("a.mkv", 1, 1), ("a.mp4", 1, 0), ("a.mkv", 100, 1)]
)
def test_the_default_track_is_read_unless_it_is_a_poster(tmp_path, name, other_frames, default):
    with av.open(str(tmp_path / name), "w") as container:
        other = container.add_stream("mpeg4", 10, width=128, height=96)
        film = container.add_stream("libx264", 10, width=64, height=48)
        (other, film)[default].disposition = av.stream.Disposition.default.value
        for stream, times in (other, [11] * other_frames), (film, TENTHS):
            for number, time in enumerate(times):
                frame = av.VideoFrame.from_ndarray(grey(time), "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, 10)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    assert_plays_ten_seconds(tmp_path / name)


@pytest.mark.parametrize("sound", [None, "aac"])
@pytest.mark.parametrize("second_clock", [0, 600])
def test_a_jump_of_a_broadcasts_clock_is_closed(tmp_path, sound, second_clock):
    parts = [{"span": (0, 5)}, {"span": (5, 10), "clock": second_clock}]
    assert_plays_ten_seconds(join(tmp_path / "a.ts", [part | {"sound": sound} for part in parts]))


@pytest.mark.parametrize(("name", "sound"), [("a.ts", "mp2"), ("a.mkv", None)])
def test_a_pause_in_the_pictures_is_no_jump(tmp_path, name, sound):
    pictures = [step / 25 for step in [*range(25), *range(400, 425)]]
    path = record(tmp_path / name, (0, 17), pictures=pictures, sound=sound, codec="mpeg4")
    assert read_timeline(path).duration == pytest.approx(17, abs=0.3)


@pytest.mark.parametrize("error", [-5000, -4, 4, 5000])
def test_one_garbled_timestamp_shifts_nothing(error):
    stamps = TENTHS + error * (np.arange(100) == 40)
    garbled = clock.Stamps(stamps, stamps, np.full(100, 0.1), np.zeros((0, 2)))
    np.testing.assert_allclose(
        clock.continuous(garbled, is_broadcast=True).times, TENTHS, atol=1e-9
    )


def test_a_broadcast_that_gains_sound(tmp_path):
    parts = [{"span": (0, 5), "sound": None}, {"span": (5, 10), "clock": 5}]
    assert_plays_ten_seconds(join(tmp_path / "a.ts", parts))


def test_a_flash_video_that_gains_a_track(write_video, tmp_path):
    path = write_video(tmp_path / "a.flv", TENTHS, codec="flv", qmax="2")
    # A tag of MP3 sound at 9.9 s, in a file whose header announces pictures alone.
    tag = b"\x08\0\0\x09" + (9900).to_bytes(3, "big") + bytes(4) + b"\x2f" + bytes(8)
    path.write_bytes(path.read_bytes() + tag + len(tag).to_bytes(4, "big"))
    assert_plays_ten_seconds(path)


def test_a_still_lasts_as_long_as_its_sound(tmp_path):
    path = record(tmp_path / "song.mp4", (0, 12), pictures=[0])
    assert read_timeline(path).duration == pytest.approx(12, abs=0.05)
    assert len(thumbnails(path, [0.5, 11.5])) == 2


def test_a_gif(tmp_path):
    first, *rest = (Image.fromarray(grey(time)) for time in TENTHS)
    first.save(tmp_path / "a.gif", append_images=rest, save_all=True, duration=100)
    assert_plays_ten_seconds(tmp_path / "a.gif")


def test_intra_refresh_at_a_low_rate(write_video, tmp_path):
    def wide(time):
        return np.tile(noise(time), (1, 10, 1))

    options = {"x264-params": "intra-refresh=1:keyint=70:bframes=0:scenecut=0"}
    path = write_video(tmp_path / "a.mp4", np.arange(400) / 10, wide, **options)
    with av.open(str(path)) as container:
        every = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    chosen = [5, 145, 285]
    images = thumbnails(path, [index / 10 + 0.05 for index in chosen], height=48)
    assert all(np.array_equal(a, every[k]) for a, k in zip(images, chosen, strict=True))


def test_a_recording_that_starts_between_keyframes(write_video, tmp_path):
    path = write_video(tmp_path / "a.ts", TENTHS, bf="0", g="70", sc_threshold="0")
    with av.open(str(path)) as container:
        at_one_second = list(container.demux(video=0))[10].pos
    path.write_bytes(path.read_bytes()[at_one_second:])
    assert read_timeline(path).duration == pytest.approx(9, abs=0.11)
    np.testing.assert_allclose(told_times(path, [0.5, 3, 6.55, 8.55]), [7, 7, 7.5, 9.5], atol=0.1)


@pytest.mark.parametrize(
    ("name", "muxer"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}),
        ("a.avi", {}),
    ],
)
def test_a_truncated_file_is_read_as_far_as_it_plays(write_video, tmp_path, name, muxer):
    path = write_video(tmp_path / name, TENTHS, noise, muxer=muxer, g="1")
    (expected,) = thumbnails(path, [3])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    timeline = read_timeline(path)
    assert timeline.duration == pytest.approx(5, abs=0.5) and "truncated" in timeline.flaw
    assert thumbnails(path, [3, timeline.duration])[0] == expected


def test_a_file_that_lost_its_index_is_refused(write_video, tmp_path):
    path = write_video(tmp_path / "a.mp4", TENTHS, noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"a\.mp4.*truncated"):
        read_timeline(path)


def test_through_damage_the_last_good_picture_stays(write_video, tmp_path):
    path = write_video(tmp_path / "a.mp4", TENTHS, g="1")
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux()]
    content = bytearray(path.read_bytes())
    content[places[30] : places[70]] = b"\xff" * (places[70] - places[30])
    path.write_bytes(content)
    frozen = []
    images = decoding.decode(path, read_timeline(path), np.array([10, 40, 60, 80]), frozen)
    assert [np.mean(image) / 20 for image in images] == pytest.approx([1, 2.9, 2.9, 8], abs=0.08)
    assert frozen == pytest.approx([4, 6])


def shown_colour(path, yuv, size=(64, 48), **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0"}, width=size[0], height=size[1])
        stream.codec_context.pix_fmt = "yuv444p"
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        planes = np.array(yuv, np.uint8)[:, None, None] * np.ones(size[::-1], np.uint8)
        frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
        container.mux([*stream.encode(frame), *stream.encode()])
    return np.mean(thumbnails(path, [0])[0], axis=(0, 1))


@pytest.mark.parametrize("matrix", range(1, 15))
def test_every_colour_tag_is_read(tmp_path, matrix):
    colour = shown_colour(tmp_path / "a.mp4", (41, 240, 110), colorspace=matrix)
    np.testing.assert_allclose(colour, (0, 0, 255), atol=25)


@pytest.mark.parametrize(
    ("size", "yuv", "tags"),
    [
        ((1280, 720), (63, 102, 240), {}),  # Red by BT.709.
        ((720, 576), (81, 90, 240), {}),  # Red by BT.601.
        ((1280, 720), (81, 90, 240), {"colorspace": 6}),
    ],
)
def test_without_a_tag_the_size_tells_the_colours(tmp_path, size, yuv, tags):
    colour = shown_colour(tmp_path / "a.mp4", yuv, size, **tags)
    np.testing.assert_allclose(colour, (255, 0, 0), atol=3)


@pytest.mark.parametrize(("curve", "grey_card", "paper"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_looks_as_on_an_ordinary_screen(tmp_path, curve, grey_card, paper):
    """The levels are BT.2408's, for PQ and HLG."""
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": curve}
    for level, expected in (0, 0), (grey_card, 108), (paper, 245):
        colour = shown_colour(tmp_path / "a.mp4", (round(16 + 219 * level), 128, 128), **tags)
        np.testing.assert_allclose(colour, expected, atol=6)
