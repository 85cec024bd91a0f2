"""Takes off the words that talk about the video rather than its event, as "here we see that" does.

A lead-in is any chain of the phrases below, so "now, in this clip, it seems that" is one too.
"""

import re

_MEDIUM = (
    r"(?:this|that|the|an?|some|one|every|any) (?:\w+ )?"
    r"(?:video|clip|scene|shot|footage|recording|segment|section|part|moment|point|time)s?"
)
_OF_MEDIUM = rf"{_MEDIUM}(?: (?:of|in) {_MEDIUM})?"
_HELPERS = r"(?:(?:can|could|will|may|is|are|be|then|now|also|\w+ly) )*"
_PHRASES = (
    "and|but|so|then|next|now|here|first|later|afterwards?|after that|meanwhile|please",
    r"\w{3,}ly",
    rf"(?:in|at|during|throughout) {_OF_MEDIUM}",
    rf"{_OF_MEDIUM} (?:where|when|in which)",
    r"(?:(?:this|the|an?) )?(?:video|clip|scene|footage|recording) (?:of|is about|\w+s)",
    rf"(?:we|you|one|i|(?:the )?viewers?) {_HELPERS}(?:see|observe|notice)s?",
    rf"it {_HELPERS}(?:looks|seems|appears|shows|seen|shown|clear)",
    r"(?:there|this|here)(?: is| are| was| were|'s)",
    rf"(?:find|locate|show|(?:look|search) for)(?= {_MEDIUM}| where| when)|show me",
    "(?:when|where)(?: does| do| did| is)?",
)
_LINK = r"(?: that| how| like| as if| as though)?[,:]? "
# What follows must open a clause or name a thing, so "next to a car" and "first aid" stay whole.
_OPENER = (
    r"(?:an?|the|some\w*|another|one|two|he|she|they|people|(?<!first )person|(?:wo)?m[ae]n)\b"
)
_LEAD_IN = re.compile(rf"(?:(?:{'|'.join(_PHRASES)}){_LINK}){{1,6}}(?={_OPENER})")
_ASIDE = re.compile(
    r",? (?:in|during) (?:this|the) (?:video|clip|scene|footage)(?=$| \w+(?:s|ing|ed)\b)"
)


def without_lead_in(text: str) -> str:
    """`text` is in lower case. An "in this video" at its end or before a verb goes too."""
    lead_in = _LEAD_IN.match(text)
    return _ASIDE.sub("", text[lead_in.end() :] if lead_in else text)
