"""One video's hits as an ELAN file, with a tier for each sentence."""

import datetime
import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from tlrr_jax.exports.hits import Hit, VideoFile
from tlrr_jax.exports.texts import as_xml, one_line

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_TYPE = "default-lt"  # As ELAN calls it in a new file.
_MIME_TYPES = {".mp4": "video/mp4", ".mov": "video/quicktime", ".mpg": "video/mpeg"}

Annotation = tuple[int, int, str]  # Start and end in milliseconds, and the sentence.


def as_eaf(hits: Sequence[Hit], file: VideoFile, folder: Path) -> str:
    """`folder` is where the file will lie: ELAN also looks for the video from there."""
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    about = {"AUTHOR": "tlrr", "DATE": date, "FORMAT": "3.0", "VERSION": "3.0"}
    root = Element("ANNOTATION_DOCUMENT", about | _SCHEMA)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    _describe(header, file, folder)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(hits))

    order, slots, numbers = SubElement(root, "TIME_ORDER"), [], itertools.count(1)
    for name, annotations in _tiers(hits).items():
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=name)
        for (start, end, sentence), number in zip(annotations, numbers, strict=False):
            first, last = f"ts{2 * number - 1}", f"ts{2 * number}"
            slots += [(start, first), (end, last)]
            ids = {"ANNOTATION_ID": f"a{number}", "TIME_SLOT_REF1": first, "TIME_SLOT_REF2": last}
            aligned = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ids)
            SubElement(aligned, "ANNOTATION_VALUE").text = sentence
    for time, slot in sorted(slots, key=lambda slot: slot[0]):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    return as_xml(root)


def _describe(header: Element, file: VideoFile, folder: Path) -> None:
    if file.path:
        relative = Path(os.path.relpath(file.path, folder)).as_posix()
        SubElement(
            header,
            "MEDIA_DESCRIPTOR",
            MEDIA_URL=one_line(f"file://{file.path.as_posix()}"),
            MIME_TYPE=_MIME_TYPES.get(file.path.suffix.lower(), "video/*"),
            RELATIVE_MEDIA_URL=one_line(relative if relative[:3] == "../" else f"./{relative}"),
        )
    if frames := file.frames:
        SubElement(header, "PROPERTY", NAME="fps").text = f"{frames.rate:.5g}"
        SubElement(header, "PROPERTY", NAME="file_timecode").text = frames.timecode(0)


def _tiers(hits: Sequence[Hit]) -> dict[str, list[Annotation]]:
    """Annotations of one tier may not overlap, so those that do go on `SENTENCE (2)`."""
    tiers: dict[str, list[Annotation]] = {one_line(hit.sentence): [] for hit in hits}
    for start, end, sentence in sorted(map(_annotation, hits)):
        for number in itertools.count(1):
            tier = tiers.setdefault(sentence if number == 1 else f"{sentence} ({number})", [])
            if not tier or tier[-1][1] <= start:
                tier.append((start, end, sentence))
                break
    return tiers


def _annotation(hit: Hit) -> Annotation:
    """Rounded down, a time would lie in the frame before."""
    start, end = (math.ceil(1000 * time - 1e-6) for time in (hit.moment.start, hit.moment.end))
    return start, max(end, start + 1), one_line(hit.sentence)
