"""ELAN's own `.eaf` files: tiers of annotations on one video."""

import io
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns
from tlrr_jax.readers.tables import Row
from tlrr_jax.readers.text_files import shown

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

SUFFIX = ".eaf"


def is_eaf(text: str) -> bool:
    return text.lstrip().startswith("<") and "<ANNOTATION_DOCUMENT" in text[:5000]


def read(text: str, path: Path, tiers: str | None) -> tuple[list[Row], str | None]:
    """The annotations of the only filled tier, or of `tiers` (`A+B`), and the linked video."""
    document = _parse(text, path)
    linked = document.findall("HEADER/MEDIA_DESCRIPTOR")
    media = next((item for item in linked if "audio" not in item.get("MIME_TYPE", "")), None)
    about = {} if media is None else media.attrib
    # Where the video was synchronised with others, the tiers' time 0 lies this far into it.
    origin = cells.seconds(about.get("TIME_ORIGIN", 0), str(path), "TIME_ORIGIN")
    slots = {
        item.get("TIME_SLOT_ID"): item.get("TIME_VALUE") for item in document.iter("TIME_SLOT")
    }
    by_id = {item.get("ANNOTATION_ID"): item for item in document.iterfind("TIER/ANNOTATION/*")}
    rows = []
    for annotation in _chosen(document, tiers, path):
        where = f"{path}, annotation {annotation.get('ANNOTATION_ID')}"
        aligned = _aligned(annotation, by_id)
        times = [slots.get(aligned.get(f"TIME_SLOT_REF{k}", "")) for k in (1, 2)]
        if None in times:
            raise InputError(f"{where}: is not aligned with the video. Give it times in ELAN.")
        start, end = ((origin + cells.seconds(time, where, "a time")) / 1000 for time in times)
        rows.append(Row(where, {"start": start, "end": end, "query": _text(annotation)}))
    address = urllib.parse.unquote(about.get("MEDIA_URL", "")).replace("\\", "/")
    return rows, address.rpartition("/")[2] or None


def _parse(text: str, path: Path) -> "Element":
    from defusedxml import ElementTree

    depth = count = 0
    try:
        for event, element in ElementTree.iterparse(
            io.StringIO(text.lstrip()), ("start", "end"), forbid_dtd=True
        ):
            depth, count = (depth + 1, count + 1) if event == "start" else (depth - 1, count)
            if depth > limits.XML_DEPTH or count > limits.XML_ELEMENTS:
                raise ValueError(
                    f"it is past the limits of {limits.XML_ELEMENTS:,} elements, nested "
                    f"{limits.XML_DEPTH} deep"
                )
            root = element
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a readable ELAN file: {error}.") from None
    return root


def _text(annotation: "Element") -> str:
    return " ".join(annotation.findtext("ANNOTATION_VALUE", "").split())


def _chosen(document: "Element", tiers: str | None, path: Path) -> list["Element"]:
    filled = {
        tier.get("TIER_ID", ""): annotations
        for tier in document.iterfind("TIER")
        if (annotations := list(filter(_text, tier.iterfind("ANNOTATION/*"))))
    }
    names = list(filled) if not tiers else [tiers] if tiers in filled else tiers.split("+")
    if not filled.keys() >= set(names) or (len(names) > 1 and not tiers):
        raise columns.ColumnError(
            f"{path} has the tiers {', '.join(map(shown, filled))}. Say which hold the sentences, "
            "as query=TIER or query=TIER+TIER."
        )
    return [annotation for name in names for annotation in filled[name]]


def _aligned(annotation: "Element", by_id: Mapping[str | None, "Element"]) -> "Element":
    """An annotation on a dependent tier has the times of the one that it refers to."""
    for _ in range(limits.XML_DEPTH):
        if "ANNOTATION_REF" not in annotation.attrib:
            break
        annotation = by_id.get(annotation.get("ANNOTATION_REF"), annotation)
    return annotation
