"""Each format is read back by someone else's reader."""

import csv
import html
import json
import os
import random
import subprocess
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

import av
import openpyxl
import pympi
import pytest
import srt
import webvtt

from tlrr_jax.errors import InputError
from tlrr_jax.exports import writing
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.outputs import Outputs
from tlrr_jax.readers import annotations
from tlrr_jax.readers.annotations import timecode

NTSC = 30000 / 1001
ODD = '=1+1 <b>"é"</b> & {\\an8} \\N --> 跳\n\n002  AX V C\x07'
AS_ONE_LINE = '=1+1 <b>"é"</b> & {\\an8} \\N --> 跳 002 AX V C'


def jumps(*spans, sentence="a jump"):
    return Answer(sentence, [Moment(video, start, end, 1.0) for video, start, end in spans])


@pytest.fixture
def write(videos, tmp_path):
    def write(name, *answers, among=None, **options):
        among = among or {m.video: videos[m.video] for answer in answers for m in answer.moments}
        return writing.write(answers, among, tmp_path / name, Outputs("test"), **options)

    return write


def by_opentimelineio(*request):
    if not (python := os.environ.get("TLRR_TEST_OTIO")):
        pytest.skip("needs a Python with OpenTimelineIO and its adapters: set TLRR_TEST_OTIO")
    command = [python, Path(__file__).with_name("by_opentimelineio.py")]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


def clips(path, kind="video", **options):
    return by_opentimelineio("timeline", str(path), options)[kind]


@pytest.mark.parametrize(("nominal", "drops"), [(24, 0), (30, 0), (30, 1), (60, 1)])
def test_timecode_is_that_of_opentimelineio(nominal, drops):
    drawn = random.Random(0).sample(range(2_000_000), 50)
    frames = [frame for k in drawn for frame in (k, k // 1798 * 1798 + 2, k // 17982 * 17982)]
    expected = by_opentimelineio("timecodes", frames, nominal * 1000 / 1001, drops)
    assert [timecode.of_frames(frame, nominal, drops=drops) for frame in frames] == expected


def test_tables_carry_the_file_and_times_on_frames(write, videos):
    answers = jumps(("drop", 1.01, 3), ("007", 0.3, 9.9)), Answer("nothing", [])
    (path,) = write("a.csv", *answers, pad=0.5)
    drop, slow, nothing = csv.DictReader(path.read_text().splitlines())
    assert (drop["start"], drop["end"], drop["fps"]) == ("0.5005", "3.5035", "29.97")
    assert drop["timecode"] == "00:00:58;15 - 00:01:01;17"  # The minute skips ;00 and ;01.
    assert (drop["path"], drop["file_timecode"]) == (str(videos["drop"]), "00:00:58;00")
    assert (slow["start"], slow["end"], nothing["found"]) == ("0.0", "10.0", "False")

    moment = json.loads(write("a.json", *answers)[0].read_text())[0]["moments"][0]
    assert (moment["start"], moment["fps"], moment["path"]) == (30 / NTSC, NTSC, drop["path"])


def test_a_workbook_holds_numbers_and_text_but_no_formula(write):
    (path,) = write("a.xlsx", jumps(("007", 1, 2), sentence=ODD))
    header, row = openpyxl.load_workbook(path).active.iter_rows()
    cells = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(header, row, strict=True)
    }
    assert cells["query"] == (AS_ONE_LINE, "s") and cells["video"] == ("007", "s")
    assert cells["start"] == (1, "n") and cells["correct"][0] is None


def test_subtitles_are_in_time_order_and_show_text_as_it_is(write, videos):
    answers = jumps(("pal", 4, 6.01)), jumps(("pal", 1.01, 5), sentence=ODD)
    (path,) = write("a.srt", *answers)
    cues = list(srt.parse(path.read_text()))
    assert [(c.start.total_seconds(), c.end.total_seconds()) for c in cues] == [(1, 5), (4, 6)]
    assert cues[0].content.replace("\N{WORD JOINER}", "") == AS_ONE_LINE
    with av.open(str(path)) as player:
        decoded = (
            player.streams.subtitles[0].codec_context.decode2(next(player.demux()))[0].ass.decode()
        )
    assert decoded.replace("\N{WORD JOINER}", "").count("<b>") == 1 and "{\\an8}" not in decoded

    (path,) = write("a.vtt", *answers)
    odd, plain = webvtt.read(str(path))
    assert (odd.start, odd.end, plain.text) == ("00:00:01.000", "00:00:05.000", "a jump")
    assert html.unescape(odd.text) == AS_ONE_LINE and str(videos["pal"]) in path.read_text()


def test_elan_has_a_tier_for_each_sentence_and_more_for_overlaps(write, videos):
    overlapping = jumps(("pal", 3, 5), ("pal", 1, 4), ("pal", 4, 6))
    (path,) = write("a.eaf", overlapping, jumps(("pal", 0, 2), sentence=ODD))
    document = pympi.Eaf(str(path), suppress_version_warning=True)
    tiers = {
        name: document.get_annotation_data_for_tier(name) for name in document.get_tier_names()
    }
    assert tiers == {
        "a jump": [(1000, 4000, "a jump"), (4000, 6000, "a jump")],
        "a jump (2)": [(3000, 5000, "a jump")],
        AS_ONE_LINE: [(0, 2000, AS_ONE_LINE)],
    }
    (media,) = document.get_linked_files()
    assert media["MEDIA_URL"] == f"file://{videos['pal']}"
    assert (path.parent / media["RELATIVE_MEDIA_URL"]).samefile(videos["pal"])


@pytest.mark.parametrize("suffix", writing.TRACKS)
def test_several_videos_get_a_file_each_which_reads_as_labels(write, videos, tmp_path, suffix):
    write(f"hits{suffix}", jumps(("pal", 1, 2), ("drop", 1, 2)), among=videos)
    written = write(f"hits{suffix}", jumps(("pal", 3, 4)), among=videos)
    assert written == list((tmp_path / "hits").iterdir()) == [tmp_path / "hits" / f"pal{suffix}"]
    (query,) = annotations.read(written[0])
    assert (query.video, query.spans, query.sentence) == ("pal", ((3, 4),), "a jump")


@pytest.mark.parametrize("suffix", [".otio", ".xml"])
@pytest.mark.parametrize(
    ("video", "rate", "first", "span"),
    [
        ("pal", 25, 900_000, [25, 75]),
        ("drop", NTSC, 1740, [30, 90]),
        ("non drop é", NTSC, 1740, [30, 90]),
    ],
)
def test_a_timeline_has_the_file_its_rate_and_its_timecode(
    write, videos, suffix, video, rate, first, span
):
    (path,) = write(f"a{suffix}", jumps((video, 1.01, 3), (video, 2, 4), sentence=ODD))
    clip, second = clips(path)
    assert clip["first"] == pytest.approx([first, rate])
    assert clip["frames_in_file"] == span and clip["markers"] == [AS_ONE_LINE]
    address = urllib.parse.urlparse(second["url"])
    assert urllib.parse.unquote(address.path) == str(videos[video])


@pytest.mark.parametrize("suffix", [".otio", ".xml"])
def test_a_timeline_takes_mixed_rates_and_sound_where_there_is_any(write, suffix):
    (path,) = write(
        f"a{suffix}", jumps(("drop", 4, 8), ("pal", 1, 2), ("non drop é", 2, 3), ("pal", 5, 6))
    )
    frames = [clip["frames_in_file"] for clip in clips(path)]
    assert frames == [[120, 240], [25, 50], [60, 90], [125, 150]]
    starts = [clip["at"] for clip in clips(path, "audio")]
    assert starts == pytest.approx([0, 4, 6], abs=0.01)


def test_final_cut_xml_counts_in_the_sequences_frames_and_links_sound(write):
    root = ElementTree.parse(write("a.xml", jumps(("pal", 0, 1), ("pal", 1, 2), ("007", 2, 4)))[0])
    stereo, _, slow = root.iterfind("sequence/media/video/track/clipitem")
    assert [slow.findtext(tag) for tag in ("in", "out", "file/rate/timebase")] == [
        "50",
        "100",
        "15",
    ]
    assert root.findtext("sequence/duration") == "100" and root.findtext(".//format//width") == "32"
    linked = [link.text for link in stereo.iter("linkclipref")]
    assert linked == [track[0].get("id") for track in root.iter("track")]


def test_an_edl_for_each_kind_of_timecode(write, videos, tmp_path):
    write("a.edl", jumps(("pal", 1, 3)))
    answer = jumps(("pal", 1, 3), ("drop", 1, 3), ("non drop é", 1, 3), ("pal", 2, 3), sentence=ODD)
    pal, drop, non_drop = write("a.edl", answer)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"a.25fps.edl", "a.29.97fps-drop.edl", "a.29.97fps.edl"}
    assert [clip["source"] for clip in clips(pal, rate=25)] == [[900_025, 50], [900_050, 25]]
    for path, video in (drop, "drop"), (non_drop, "non drop é"):
        (clip,) = clips(path, rate=NTSC)
        assert clip["source"] == [1770, 60] and clip["comments"][0] == f"COMMENT: {AS_ONE_LINE}"
        assert (clip["name"], clip["url"]) == (f"{video}.mov", str(videos[video]))
    assert "FCM: DROP FRAME" in drop.read_text() and "00:01:01;02" in drop.read_text()
    assert "FCM: NON-DROP FRAME" in non_drop.read_text() and ";" not in non_drop.read_text()


def test_an_edl_goes_on_in_another_after_999_events(write):
    first, second = write("a.edl", jumps(*[("pal", 1, 2)] * 1001))
    assert "\n999  AX" in first.read_text() and len(clips(second, rate=25)) == 2


@pytest.mark.parametrize("suffix", [*writing.TRACKS, *writing.TIMELINES])
def test_what_was_not_found_is_only_in_tables(write, videos, tmp_path, suffix):
    missed = Answer("a whale", [Moment("pal", 1, 2, 0.0, found=False)])
    (path,) = write(f"a{suffix}", missed, among=videos)
    assert path == tmp_path / f"a{suffix}" and "whale" not in path.read_text()


def test_a_video_without_a_file_is_refused_only_by_timelines(write, tmp_path):
    answer, among = jumps(("a", 1.01, 2), ("b", 1, 2)), {"a": tmp_path / "gone.mp4", "b": None}
    gone, none = csv.DictReader(write("a.csv", answer, among=among)[0].read_text().splitlines())
    assert (gone["start"], gone["path"], gone["fps"]) == ("1.01", str(among["a"]), "")
    assert none["path"] == "" and len(write("a.eaf", answer, among=among)) == 2
    with pytest.raises(InputError, match="not known for a, b"):
        write("a.edl", answer, among=among)


def test_one_file_of_the_users_stops_the_whole_set(write, tmp_path):
    (tmp_path / "hits").mkdir()
    (tmp_path / "hits" / "drop.srt").write_text("mine")
    with pytest.raises(InputError, match=r"would replace .*drop\.srt"):
        write("hits.srt", jumps(("pal", 1, 2), ("drop", 1, 2)))
    assert [path.read_text() for path in (tmp_path / "hits").iterdir()] == ["mine"]


def test_a_videos_name_cannot_lead_out_of_the_folder(write, tmp_path):
    written = write("hits.srt", jumps(("../a", 1, 2), ("/day/b", 1, 2)), among={"a": None})
    assert written == [tmp_path / "hits/a.srt", tmp_path / "hits/day/b.srt"]
