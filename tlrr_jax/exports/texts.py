"""Users' words, made fit for formats in which some characters have a meaning or are forbidden."""

import re
from xml.etree import ElementTree

_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """Without line breaks, which end a record, and control characters, which XML forbids."""
    return " ".join(_NOT_TEXT.sub(" ", text).split())


def as_xml(root: ElementTree.Element, doctype: str = "") -> str:
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{doctype}{body}\n'
