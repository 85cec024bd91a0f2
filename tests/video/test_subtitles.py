import os
import unicodedata

import numpy as np
import pytest

from tests.video.subtitled import with_timed_text, with_tracks, write_subtitles
from tlrr_jax.outputs import Outputs
from tlrr_jax.video import finding, subtitles
from tlrr_jax.video.library import Library

CUES = [(1.0, 2.5, "Où est le café ?"), (3.0, 4.0, "Here, by the door.")]
ROLLING = """WEBVTT
Kind: captions

00:00:00.000 --> 00:00:01.990 align:start position:0%
\x20
good<00:00:00.500><c> morning</c>

00:00:01.990 --> 00:00:02.000 align:start position:0%
good morning
\x20

00:00:02.000 --> 00:00:03.990 align:start position:0%
good morning
and<00:00:02.500><c> welcome</c><00:00:03.000><c> back</c><c> again</c>

00:00:03.990 --> 00:00:04.000 align:start position:0%
and welcome back again
\x20

00:00:04.000 --> 00:00:06.000 align:start position:0%
and welcome back again
to the show
"""


@pytest.fixture(scope="module")
def video(write_video, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("plain") / "talk.mp4", np.arange(80) / 10, bf="0")


@pytest.fixture
def read(video, tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return subtitles.read(video, 8.0, [tmp_path / name])

    return read


@pytest.mark.parametrize("suffix", [".srt", ".VTT", ".ass", ".ssa"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_in_each_unicode(read, tmp_path, suffix, encoding):
    text = write_subtitles(tmp_path / f"a{suffix}", *CUES).read_text(encoding="utf-8")
    data = text.replace("\n", "\r\n").encode(encoding)
    assert read(f"a{suffix}", data) == read("misnamed.srt", data) == ([CUES], [])


@pytest.mark.parametrize(
    "encoding, line",
    [
        ("cp1252", "Ça va être la fête à Noël, c'est très étrange."),
        ("cp1251", "Доброе утро, сегодня мы поговорим про бюджет."),
        ("gb18030", "今天我们讨论明年的预算问题。"),
    ],
)
def test_a_code_page_is_guessed_and_named(read, encoding, line):
    tracks, [flaw] = read("a.srt", f"1\n00:00:01,000 --> 00:00:02,000\n{line}\n".encode(encoding))
    assert tracks == [[(1, 2, line)]] and "a.srt is not Unicode, and is read as" in flaw


def test_styling_is_dropped(read, video, tmp_path):
    srt = (
        '1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<font color="red"><i>Tom</i></font>\n&amp; 1 < 2'
    )
    vtt = "WEBVTT\n\nNOTE no\n\nfirst\n00:01.000 --> 00:02.000\n<v Ann><b>Tom</b> &amp; 1 &lt; 2\n"
    assert read("a.srt", srt) == read("a.vtt", vtt) == ([[(1, 2, "Tom & 1 < 2")]], [])
    shadowed = [(1, 2, r"{\blur3}Yes,\Nno"), (1, 2, r"Yes,\Nno"), (3, 4, r"{\p1}m 0 0 l 9 9")]
    ass = write_subtitles(tmp_path / "a.ass", *shadowed)
    assert subtitles.read(video, 8, [ass]).tracks == [[(1, 2, "Yes, no")]]


def test_rolling_captions_give_each_line_once(read):
    lines = [(0, 2, "good morning"), (2, 3.99, "and welcome back again"), (4, 6, "to the show")]
    assert read("a.vtt", ROLLING) == ([lines], [])


def test_a_line_that_is_really_repeated_stays(video, tmp_path):
    cues = [(k, k + 1, line) for k, line in enumerate(["No.", "No.", "Why?", "It is late.", "Oh."])]
    assert subtitles.read(video, 8, [write_subtitles(tmp_path / "a.srt", *cues)]).tracks == [cues]


def test_a_drones_log_is_no_speech(video, tmp_path):
    log = [(k / 30, (k + 1) / 30, f"Frame {k} iso 100 shutter 1/60") for k in range(90)]
    assert subtitles.read(video, 8, [write_subtitles(tmp_path / "a.srt", *log)]) == ([], [])


def test_our_own_answers_are_no_speech(video, tmp_path):
    text = write_subtitles(tmp_path / "a.srt", *CUES).read_text(encoding="utf-8")
    Outputs("locate").write_text(tmp_path / "hits.srt", text)
    assert subtitles.read(video, 8, [tmp_path / "hits.srt"]) == ([], [])


def test_cues_are_clipped_to_the_video_and_to_each_other(video, tmp_path):
    path = write_subtitles(tmp_path / "a.srt", (5, 9, "b"), (1, 6, "a"), (60, 61, "c"))
    tracks, [flaw] = subtitles.read(video, 8, [path])
    assert tracks == [[(1, 5, "a"), (5, 8, "b")]] and "1 of 3 cues lie outside" in flaw


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.srt", "<html>Not found</html>", "holds no cue"),
        ("a.ass", "just words", "holds no cue"),
        ("a.vtt", "WEBVTT\n\n00:xx --> 00:02.000\nHello\n", "holds no cue"),
        ("a.srt", bytes(range(256)) * 9, "not text"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(read, name, content, cause):
    tracks, [flaw] = read(name, content)
    assert not tracks and name in flaw and cause in flaw


def test_what_can_be_read_is_kept(read, video, tmp_path):
    damaged = "WEBVTT\n\n00:01.000 --> 00:02.000\nHello\n\n00:xx --> 00:04.000\nthere\n"
    tracks, [flaw] = read("a.vtt", damaged)
    assert tracks == [[(1, 2, "Hello")]] and "only 1 of 2 cues" in flaw
    assert read("silent.srt", "") == read("silent.vtt", "WEBVTT\n") == ([], [])
    os.mkfifo(tmp_path / "pipe.srt")
    beside = [tmp_path / "pipe.srt", write_subtitles(tmp_path / "good.srt", *CUES)]
    tracks, [flaw] = subtitles.read(video, 8, beside)
    assert tracks == [CUES] and "pipe.srt" in flaw


@pytest.mark.parametrize("shift", [0, 100])
def test_text_tracks_are_on_the_players_clock(video, tmp_path, shift):
    other = [(5.0, 6.0, "Guten Tag")]
    files = write_subtitles(tmp_path / "a.srt", *CUES), write_subtitles(tmp_path / "b.ass", *other)
    film = with_tracks(tmp_path / "film.mkv", video, *files, shift=shift)
    assert subtitles.read(film, 8, []) == ([CUES, other], [])
    assert subtitles.read(film, 8, files[:1]).tracks == [CUES, other]  # The same track counts once.


def test_the_text_track_of_an_mp4(video, tmp_path):
    film = with_timed_text(tmp_path / "film.mp4", video, *CUES)
    assert subtitles.read(film, 8, []) == ([CUES], [])


def test_which_files_go_with_which_video(tmp_path):
    accented = unicodedata.normalize("NFD", "café.srt")
    own = {
        "talk.mp4": ["TALK.SRT", "talk.en.srt", "talk.mp4.vtt", "talk.pt-BR.forced.ass"],
        "talk.old.mkv": ["talk.old.en.srt", "talk.old.srt"],
        "café.mov": [accented],
    }
    for name in [*own, *sum(own.values(), []), "talk.2.srt", "._talk.srt", "mute.mp4", "a.jpg"]:  # noqa: RUF017
        (tmp_path / name).touch()
    expected = {tmp_path / video: [tmp_path / n for n in names] for video, names in own.items()}
    assert finding.search([tmp_path]).subtitles == expected
    alone = tmp_path / "talk.mp4"
    assert finding.search([alone]).subtitles == {alone: expected[alone]}
    summary = Library([tmp_path]).summary("Searched", ())
    assert summary.endswith(f"match no video: {tmp_path}/talk.2.srt. Not taken for videos: 1 .jpg.")
