"""Finds common English verbs in a sentence, and inflects them. It needs no tagger."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Form = Literal["base", "-s", "-ing", "past"]

# After one of these, "drink" or "brush" is a noun.
DETERMINERS = frozenset(
    "a an the this that these those some another other one each every "
    "my your his her its our their".split()
)
PREPOSITIONS = frozenset(
    "about across against along around at behind beside between by down for from in inside into "
    "near of off on onto out outside over past through to toward towards under up with".split()
)
# Played backwards, each of these shows another event: opening becomes closing.
_WITH_OPPOSITE = frozenset(
    "add appear approach arrive ascend assemble attach awake awaken begin bring button catch close "
    "come connect descend disappear dress drop empty end enter exit fall fill finish fold get give "
    "go grab insert lay leave lie lift load lock lower open pack pick place plug pour pull push "
    "put raise release remove retrieve return rise set shut sink sit stand start stop switch take "
    "throw tie toss turn unbutton undress unfold unlatch unload unlock unpack unplug untie unwrap "
    "unzip wake wrap zip".split()
)
_DIRECTIONS = frozenset("away back down into off out toward towards up".split())
_DOUBLES_LAST_LETTER = re.compile(r"([^aeiou]*|beg|un(?:pl|wr|z)|squ)[aeiou][^aeiouwxy]")

# A silent "e" stands in where the base's last letters are unknown: `with_ing` drops it again.
_ENDINGS: tuple[tuple[str, str, Form], ...] = (
    ("ing", "e", "-ing"),
    ("ied", "y", "past"),
    ("(?<!e)ed", "e", "past"),
    ("ies", "y", "-s"),
    ("(?<![sui])s", "", "-s"),
)


class Verb(NamedTuple):
    base: str
    form: Form


def find(words: Sequence[str]) -> Iterator[tuple[int, Verb]]:
    """The verbs among lower-case words, with their positions."""
    for position, word in enumerate(words):
        if word in _forms() and not (position and words[position - 1] in DETERMINERS):
            yield position, _forms()[word]


def read(word: str) -> Verb | None:
    """The word as a verb. One that is not listed goes by its ending, and its base is a guess."""
    if word in _forms():
        return _forms()[word]
    for ending, base_ending, form in _ENDINGS:
        if stem := re.fullmatch(rf"([a-z]{{2,}}){ending}", word):
            return Verb(stem[1] + base_ending, form)
    return None


def is_participle(word: str) -> bool:
    """Whether it makes a perfect tense after "has", as "put" does and "water" does not."""
    verb = read(word)
    return verb is not None and (verb.form == "past" or word in _pasts().get(verb.base, ()))


def has_opposite(sentence: str) -> bool:
    """Whether a verb names another event once time is reversed, as "opens" and "runs up" do."""
    words = re.findall(r"\w+", sentence.lower())
    return any(
        verb.base in _WITH_OPPOSITE or not _DIRECTIONS.isdisjoint(words[position + 1 :][:1])
        for position, verb in find(words)
    )


def with_s(base: str) -> str:
    if base == "have":
        return "has"
    if re.search("[^aeiou]y$", base):
        return base[:-1] + "ies"
    return base + ("es" if re.search("([sxzo]|[cs]h)$", base) else "s")


def with_ing(base: str) -> str:
    if base.endswith("ie"):
        return base[:-2] + "ying"
    return base + "ing" if base.endswith("ee") else _stem(base) + "ing"


def past(base: str) -> str:
    return _pasts()[base][0]


def _with_ed(base: str) -> str:
    return re.sub("(?<=[^aeiou])y$", "i", _stem(base)) + "ed"


def _stem(base: str) -> str:
    return base + base[-1] if _DOUBLES_LAST_LETTER.fullmatch(base) else base.removesuffix("e")


@functools.cache
def _pasts() -> dict[str, list[str]]:
    """For each listed verb, its past tense and any other participle."""
    _, _, listed = Path(__file__).with_name("verbs.txt").read_text("utf-8").partition("\n")
    entries = (entry.split(":") for entry in listed.split())
    return {base: pasts or [_with_ed(base)] for base, *pasts in entries}


@functools.cache
def _forms() -> dict[str, Verb]:
    forms: dict[str, Verb] = {}
    for base, pasts in _pasts().items():
        forms |= dict.fromkeys(pasts, Verb(base, "past"))
        forms[base] = Verb(base, "base")
        forms[with_s(base)] = Verb(base, "-s")
        forms[with_ing(base)] = Verb(base, "-ing")
    return forms
