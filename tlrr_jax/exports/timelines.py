"""Cuts end to end on an editor's timeline, as OpenTimelineIO or as Final Cut Pro 7 XML.

The OpenTimelineIO library only checks them, in the tests. It has no build for our Python. Its
adapter for that XML also fails at rates such as 15 frames a second, and leaves sound unlinked.
"""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from tlrr_jax.exports.hits import Cut, Frames
from tlrr_jax.exports.texts import as_xml, one_line

_USUAL_RATE, _USUAL_SIZE = 25, (1920, 1080)


def as_otio(cuts: Sequence[Cut], title: str) -> str:
    """Each clip keeps its own rate, and has a marker with its sentence."""

    def time(frame: int, rate: float) -> dict[str, Any]:
        return _otio("RationalTime.1", value=float(frame), rate=float(rate))

    def frames(cut: Cut, start: int, end: int) -> dict[str, Any]:
        first, rate = cut.frames.first + start, cut.frames.rate
        return _otio("TimeRange.1", start_time=time(first, rate), duration=time(end - start, rate))

    def item(schema: str, name: str, **fields: Any) -> dict[str, Any]:
        empty: dict[str, Any] = {"source_range": None, "effects": [], "markers": [], "metadata": {}}
        return _otio(schema, name=one_line(name), **empty | fields)

    def clip(cut: Cut, **fields: Any) -> dict[str, Any]:
        whole, used = frames(cut, 0, cut.file_length), frames(cut, cut.start, cut.end)
        media = _otio("ExternalReference.1", target_url=cut.path.as_uri(), available_range=whole)
        return item("Clip.1", cut.path.name, source_range=used, media_reference=media, **fields)

    picture, sound = [], []
    for cut in cuts:
        used = frames(cut, cut.start, cut.end)
        marker = _otio("Marker.2", name=one_line(cut.sentence), color="GREEN", marked_range=used)
        picture.append(clip(cut, markers=[marker]))
        sound.append(clip(cut) if cut.header.channels else item("Gap.1", "", source_range=used))
    tracks = [
        item("Track.1", "V1", kind="Video", children=picture),
        item("Track.1", "A1", kind="Audio", children=sound),
    ]
    start, stack = time(0, _of_sequence(cuts).rate), item("Stack.1", "tracks", children=tracks)
    timeline = _otio("Timeline.1", name=one_line(title), global_start_time=start, tracks=stack)
    return json.dumps(timeline, indent=2) + "\n"


def _otio(schema: str, **fields: Any) -> dict[str, Any]:
    return {"OTIO_SCHEMA": schema, **fields}


def as_final_cut_xml(cuts: Sequence[Cut], title: str) -> str:
    """Premiere and Resolve count a clip's ends in the sequence's frames, whatever its own rate."""
    frames = _of_sequence(cuts)
    sizes = Counter(cut.header.size for cut in cuts if cut.header.size)
    width, height = max(sizes, key=sizes.__getitem__, default=_USUAL_SIZE)
    root = Element("xmeml", version="4")
    sequence = _add(root, "sequence", name=one_line(title), duration=0)
    _add_rate(sequence, frames)
    _add_timecode(sequence, frames)
    media = SubElement(sequence, "media")
    video, audio = SubElement(media, "video"), SubElement(media, "audio")
    picture = _add(SubElement(video, "format"), "samplecharacteristics", width=width, height=height)
    _add_rate(picture, frames)
    tracks = [SubElement(parent, "track") for parent in (video, audio, audio)]

    at, file_ids = 0, dict[Path, str]()
    for number, cut in enumerate(cuts, 1):
        start, end = (frames.at(frame / cut.frames.rate) for frame in (cut.start, cut.end))
        end = max(end, start + 1)
        ends = {"start": at, "end": (at := at + end - start), "in": start, "out": end}
        length = max(frames.at(cut.file_length / cut.frames.rate), end)
        # The picture, then up to two channels of sound.
        ids = [f"clipitem-{3 * number + k}" for k in range(1 + min(cut.header.channels, 2))]
        for channel, id_ in enumerate(ids):
            item = _add(tracks[channel], "clipitem", name=one_line(cut.path.name), duration=length)
            item.set("id", id_)
            _add_rate(item, frames)
            _fill(item, **ends)
            _add_file(item, cut, file_ids)
            if channel:
                _add(item, "sourcetrack", mediatype="audio", trackindex=channel)
            else:
                _add(item, "marker", name=one_line(cut.sentence), **{"in": start, "out": end})
            for linked in ids * (len(ids) > 1):
                _add(item, "link", linkclipref=linked)
    sequence[1].text = str(at)  # Its duration.
    return as_xml(root, "<!DOCTYPE xmeml>\n")


def _of_sequence(cuts: Sequence[Cut]) -> Frames:
    """The commonest rate, or the whole number nearest to it, if it is none that editors have."""
    kinds = Counter(Frames(cut.frames.rate, cut.frames.drops) for cut in cuts)
    frames = max(kinds, key=kinds.__getitem__, default=Frames(_USUAL_RATE))
    return frames if frames.is_ntsc else Frames(frames.nominal)


def _add_file(item: Element, cut: Cut, file_ids: dict[Path, str]) -> None:
    """A file is described where it is first used."""
    is_new = cut.path not in file_ids
    file = SubElement(item, "file", id=file_ids.setdefault(cut.path, f"file-{len(file_ids) + 1}"))
    if not is_new:
        return
    address = cut.path.as_uri().replace("file://", "file://localhost", 1)
    _fill(file, name=one_line(cut.path.name), pathurl=address)
    _add_rate(file, cut.frames)
    _fill(file, duration=cut.file_length)
    _add_timecode(file, cut.frames)
    media = SubElement(file, "media")
    video = SubElement(media, "video")
    if size := cut.header.size:
        _add(video, "samplecharacteristics", width=size[0], height=size[1])
    if cut.header.channels:
        _add(media, "audio", channelcount=cut.header.channels)


def _add_rate(parent: Element, frames: Frames) -> None:
    _add(parent, "rate", timebase=frames.nominal, ntsc=str(frames.is_ntsc).upper())


def _add_timecode(parent: Element, frames: Frames) -> None:
    _add_rate(element := SubElement(parent, "timecode"), frames)
    kind = "DF" if frames.drops else "NDF"
    _fill(element, string=frames.timecode(0), frame=frames.first, displayformat=kind)


def _add(parent: Element, tag: str, /, **children: object) -> Element:
    return _fill(SubElement(parent, tag), **children)


def _fill(element: Element, /, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(element, tag).text = str(value)
    return element
