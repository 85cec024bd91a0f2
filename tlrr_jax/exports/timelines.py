"""Cuts end to end on an editor's timeline, as OpenTimelineIO or as Final Cut Pro 7 XML.

OpenTimelineIO's adapter for that XML is not used: it fails at rates such as 15 frames a second,
leaves sound unlinked, and counts a clip's ends at the clip's rate.
"""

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
    import opentimelineio as otio

    def frames(cut: Cut, start: int, end: int) -> Any:
        ends = (
            otio.opentime.RationalTime(cut.frames.first + k, cut.frames.rate) for k in (start, end)
        )
        return otio.opentime.TimeRange.range_from_start_end_time(*ends)

    def clip(cut: Cut) -> Any:
        media = otio.schema.ExternalReference(cut.path.as_uri(), frames(cut, 0, cut.file_length))
        return otio.schema.Clip(one_line(cut.path.name), media, frames(cut, cut.start, cut.end))

    picture, sound = otio.schema.Track("V1"), otio.schema.Track("A1", kind="Audio")
    for cut in cuts:
        picture.append(shown := clip(cut))
        shown.markers.append(otio.schema.Marker(one_line(cut.sentence), shown.source_range))
        silence = otio.schema.Gap(duration=shown.duration())
        sound.append(clip(cut) if cut.header.channels else silence)
    start = otio.opentime.RationalTime(0, _of_sequence(cuts).rate)
    timeline = otio.schema.Timeline(one_line(title), [picture, sound], start)
    return str(otio.core.serialize_json_to_string(timeline)) + "\n"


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
