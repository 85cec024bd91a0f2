"""What annotation tools, editors and other benchmarks write."""

import contextlib
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations
from tlrr_jax.readers.annotations.timecode import Clock

S = "Zoë lifts a kettle"


def eaf(*tiers, media='<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/my%20films/k.mp4"/>'):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER>\n'
        '<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="2480"/>\n'
        '<TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="8000"/></TIME_ORDER><TIER TIER_ID="default"/>\n'
        f"{''.join(tiers)}</ANNOTATION_DOCUMENT>"
    )


def tier(name, text, kind="ALIGNABLE", links='TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2"'):
    return (
        f'<TIER TIER_ID="{name}"><ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{name}1" {links}>'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION></TIER>"
    )


FILES = {
    "epic.csv": "narration_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
    f"start_frame,narration,verb\nk_0,k,00:00:03.1,00:00:02.48,00:00:08.00,149,{S},lift\n",
    "boris.tsv": "Observation id\tDescription\tMedia file\tTotal length\tBehavior\tStart (s)\t"
    f"Stop (s)\tDuration (s)\no1\tmorning\tk.mp4\t30.0\t{S}\t2.480\t8.000\t5.520\n",
    "boris_renamed.tsv": "Observation id\tDescription\tvideo\tBehavior\tStart (s)\tStop (s)\n"
    f"o1\tmorning\tk.mp4\t{S}\t2.480\t8.000\n",
    "elan.txt": "Begin Time - hh:mm:ss.ms\tBegin Time - ss.msec\tEnd Time - ss.msec\t"
    f"Duration - ss.msec\tmy tier\tFile\n00:00:02.480\t2.48\t8.0\t5.52\t{S}\tk.eaf\n",
    "brackets.csv": f"video,Start\uff08s\uff09,End [s],query\nk,2.48,8,{S}\n",
    "millis.csv": f"video;start_ms;End (ms);label\nk;2.480;8000;{S}\n",
    "tvr.jsonl": json.dumps({"vid_name": "k", "duration": 30, "ts": [2.48, 8], "desc": S}),
    "youcook2.json": json.dumps(
        {"database": {"k": {"annotations": [{"segment": [2.48, 8], "sentence": S}]}, "none": {}}}
    ),
    "k.json": json.dumps([{"start": 2.48, "end": 8, "text": S}]),
    "k.srt": "1\n00:00:02,480 --> 00:00:08,000\n<i>Zoë lifts</i>\na kettle\n\n"
    "2\n00:00:09,000 --> 00:00:10,000\n",
    "k.en.vtt": f"WEBVTT\n\nfirst\n00:02.480 --> 00:08.000 line:0\n<v A>{S}\n\nNOTE check it\n",
    "k.ass": "[Script Info]\nScriptType: v4.00+\n\n[V4+ Styles]\n\n[Events]\n"
    f"Dialogue: 0,0:00:02.48,0:00:08.00,Default,,0,0,0,,{{\\b1}}{S}\n"
    "Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,a note\n",
    "k.txt": f"2.480000\t8.000000\t{S}\n\\\t100.0\t900.0\n",
    "comma/k.txt": f"2,480000\t8,000000\t{S}\n",
    "quoted/k.txt": f'"2.48"\t"8"\t"{S}"\n',
    "k.csv": "Marker Name\tDescription\tIn\tOut\tDuration\tMarker Type\t\n"
    f"m1\t{S}\t00:00:02:12\t00:00:08:00\t00:00:05:13\tComment\t\n",
    "named/k.csv": f"Marker Name,Description,In,Out\n{S},,00:00:02:12,00:00:08:00\n",
    "session.eaf": eaf(tier("action", S)),
    "k.eaf": eaf(tier("action", S), media=""),
}


def write(folder, name, text, encoding="utf-8"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def read(path, **options):
    queries = annotations.read(path, **{"clock_of": lambda _: Clock(25)} | options)
    return [(query.video, *query.spans[0], query.sentence) for query in queries]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize("name", FILES)
def test_each_reads_alike_however_it_was_saved(tmp_path, name, encoding, newline):
    path = write(tmp_path, name, FILES[name].replace("\n", newline), encoding)
    assert read(path) == read(path.parent) == [("k", 2.48, 8, S)]


@pytest.mark.parametrize("name", FILES)
@given(place=st.floats(0, 1), cut=st.integers(0, 9), insert=st.text('"<\t\n:-9[{', max_size=2))
def test_damage_gives_our_error_or_still_reads(scratch, name, place, cut, insert):
    text, at = FILES[name], int(place * len(FILES[name]))
    (scratch / name.replace("/", "")).mkdir(exist_ok=True)
    path = write(scratch / name.replace("/", ""), name, text[:at] + insert + text[at + cut :])
    with contextlib.suppress(InputError):
        assert all(sentence for *_, sentence in read(path.parent))


def test_any_columns_can_be_mapped_and_are_then_printed(tmp_path, caplog):
    caplog.set_level(logging.INFO, "tlrr_jax")
    path = write(tmp_path, "a.csv", 'Film,Von,Bis,"Was, genau",query\nk,2,8,x,y\n')
    with pytest.raises(
        InputError, match=r"found: 'Film', 'Von', 'Bis', .*--columns.*data\.columns"
    ):
        read(path)
    mapping = "video=film, start=Von,end=Bis,query=Was, genau"
    assert read(path, columns=mapping) == [("k", 2, 8, "x")]
    assert "video=Film, start=Von, end=Bis, query=Was, genau" in caplog.text


def test_new_names_do_not_displace_a_plain_one(tmp_path):
    text = "video,start,end,description,label,subset\na,1,2,x,good,red\na,3,4,y,bad,red\n"
    text += ",,,,a remark,\n"
    queries = annotations.read(write(tmp_path, "a.csv", text))
    assert [(query.sentence, query.split) for query in queries] == [("x", None), ("y", None)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "video,start,end,Description,Action\na,1,2,am,x\na,3,4,am,y",
            {},
            "'Description' and 'Action'",
        ),
        ("video,start,end,event,label\na,1,2,x,y", {}, "'event' and 'label'.*--columns"),
        ("video,start,end,query\na,1,2,x", {"columns": "query=What"}, "'What'.*found: 'video'"),
        ("video,start,end,query\na,1,2,x", {"columns": "qeury=x"}, "Did you mean 'query'"),
        ("video,start_frame,end,query\na,1,2,x", {"columns": "start=start_frame"}, "counts frame"),
        ("film,start,end,query\na.mp4,1,2,x", {}, "names 'a.mp4', but has no 'video' column"),
        ("film,start,end,query\na,1,2,x", {"videos": ["a"]}, "no header row with 'video'"),
        ("Observation id,Media file,start,end,query\no,a,1,2,x\no,b,3,4,x", {}, "several videos"),
        ('{"qid": 1, "vid": "k", "query": "x", "relevant_windows": null}', {}, "no true spans"),
        (FILES["k.srt"] + "\n3\n00:11 -> 00:12\nx\n", {}, "k:9: expected a cue"),
        (FILES["k.csv"], {"clock_of": None}, "k:2: start '00:00:02:12' is timecode.*frame rate"),
        (FILES["k.csv"], {"clock_of": lambda _: Clock(10)}, "does not fit its video's 10 frames"),
        (FILES["k.csv"], {"clock_of": lambda _: Clock(25, "10:00:00:00")}, "before its video"),
        (eaf(tier("A", "x"), tier("B", "y")), {}, "tiers 'A', 'B'.*query=TIER"),
        (eaf(tier("A", "x", links="")), {}, "annotation A1: is not aligned"),
        (eaf("<a>" * 200), {}, "nested 100 deep"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT/>', {}, "not a readable ELAN"),
    ],
    ids=range(17),
)
def test_what_is_ambiguous_stops_with_its_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, "k", text), **options)


def test_tiers_are_chosen_by_name_and_follow_the_videos_offset(tmp_path):
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="k.mp4" TIME_ORIGIN="1000"/>'
    text = eaf(tier("A", "x"), tier("B", "y", "REF", 'ANNOTATION_REF="A1"'), media=media)
    assert read(write(tmp_path, "a.eaf", text), columns="query=B") == [("k", 3.48, 9, "y")]
    assert len(read(tmp_path / "a.eaf", columns="query=A+B")) == 2
    text = "Begin Time - msec\tEnd Time - msec\tA\tB\n0\t900\tx\t\n1000\t2000\t\ty\n"
    assert read(write(tmp_path, "k.txt", text), columns="query=B") == [("k", 1, 2, "y")]


@pytest.mark.parametrize(
    ("timecode", "clock", "seconds"),
    [
        ("01:00:02:12", Clock(25, "01:00:00:00"), 2.48),
        ("00:00:01:00", Clock(25, "23:59:50:00"), 11),
        ("00:10:00:00", Clock(30000 / 1001), 600.6),
        ("00;10;00;00", Clock(30000 / 1001), 17982 * 1.001 / 30),
        ("01:01:00;02", Clock(30000 / 1001, "01:00:00;00"), 60.06),
        ("00:01:00;04", Clock(60000 / 1001), 60.06),
    ],
)
def test_timecode(tmp_path, timecode, clock, seconds):
    path = write(tmp_path, "k.csv", f"In,Out,Text\n0,{timecode},x\n")
    assert read(path, clock_of=lambda _: clock) == [("k", 0, pytest.approx(seconds), "x")]


def test_a_sequences_timecode_is_named_as_the_cause(tmp_path):
    path = write(tmp_path, "k.csv", "In,Out,Text,video duration\n01:00:02:00,01:00:03:00,x,30\n")
    with pytest.raises(InputError, match="'k' starts at 00:00:00:00"):
        clip_to_videos(annotations.read(path, clock_of=lambda _: Clock(25)))


@pytest.mark.parametrize(
    ("rows", "durations"),
    [
        ("a,1,9,8\nb,2,14,12\nc,0.5,10,9.5", [None] * 3),
        ("a,0,9,9\na,0,4,4\na,5,5,0", [None] * 3),
        ("a,0,30,30\nb,0.2,20,20", [30, 20]),
        ("a,5,35,30\na,1,2,30\nb,1,2,9", [30, 30, 9]),
    ],
)
def test_a_moments_length_is_not_its_videos(tmp_path, rows, durations):
    text = "query,video,start,end,duration\n" + "".join(f"x,{row}\n" for row in rows.split())
    assert [q.duration for q in annotations.read(write(tmp_path, "a.csv", text))] == durations
