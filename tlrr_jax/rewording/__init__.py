"""Says an English sentence in other words with the same meaning, by rules and short word lists.

Each function changes one thing, and returns a sentence that no rule fits as it is.
"""

import re
from collections.abc import Callable

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.verbs import DETERMINERS, PREPOSITIONS

_SYNONYMS = dict(
    pair.split(":")
    for pair in "person:individual individual:person human:person people:persons man:guy guy:man "
    "gentleman:man men:guys guys:men woman:lady lady:woman women:ladies ladies:women child:kid "
    "kid:child children:kids kids:children boy:lad boys:lads girl:lass girls:lasses baby:infant "
    "teen:teenager teenager:teen toddler:tot worker:labourer friends:pals".split()
)
_PRONOUNS = {
    "someone": "a person",
    "somebody": "a person",
    "he": "the man",
    "she": "the woman",
    "they": "the people",
}
_PLURALS = frozenset("people men women children they we you i".split())
_BE = frozenset("am is are was were".split())
_LINKS = PREPOSITIONS | _BE | frozenset("and or but then while as when who which".split())
# "A few" is not "the few", and "the water" is not "a water".
_AMOUNTS = frozenset("bit bunch couple few little lot while".split())
_UNCOUNTED = frozenset(
    "air food grass ground hair homework ice laundry medicine milk music other rain sand sky snow "
    "sun trash water".split()
)
_LONGEST_SUBJECT = 4  # In words, up to its noun.


class _Sentence:
    """Lower-case words to read, and edits that keep the spacing and the opening capital."""

    def __init__(self, text: str) -> None:
        self._pieces = re.split(r"(\w+(?:['-]\w+)*)", text)  # Every second one is a word.
        self.words = [word.lower() for word in self._pieces[1::2]]
        self._is_capital = bool(self.words) and self._pieces[1][0].isupper()

    def word(self, position: int) -> str:
        return self.words[position] if 0 <= position < len(self.words) else ""

    def replace(self, position: int, text: str) -> None:
        self._pieces[2 * position + 1] = text
        if not text:
            self._pieces[2 * position + 2] = ""

    def __str__(self) -> str:
        lead, text = self._pieces[0], "".join(self._pieces[1:])
        return lead + (text[:1].upper() + text[1:] if self._is_capital else text)

    def subject(self) -> int | None:
        """The position of the word for a human that the sentence opens with."""
        for position, word in enumerate(self.words[:_LONGEST_SUBJECT]):
            if word in _SYNONYMS or word in _PRONOUNS:
                # In "opening the baby gate", the sentence opens with its verb.
                return None if any(k == 0 for k, _ in verbs.find(self.words)) else position
            if word in _LINKS:
                break
        return None


def other_subject(text: str) -> str:
    """Turns "person" or "a person" into "someone", that into "a person", and "man" into "guy"."""
    sentence = _Sentence(text)
    if (position := sentence.subject()) is None:
        return text
    noun, before = sentence.words[position], sentence.words[:position]
    if noun == "person" and DETERMINERS.issuperset(before):
        for k in range(position):
            sentence.replace(k, "")
        sentence.replace(position, "someone")
    else:
        synonym = (_SYNONYMS | _PRONOUNS)[noun]
        sentence.replace(position, synonym)
        if sentence.word(position - 1) in ("a", "an"):
            sentence.replace(position - 1, _indefinite(synonym))
    return str(sentence)


def other_articles(text: str) -> str:
    """Swaps "a person" and "person" at the opening, and "a door" and "the door" elsewhere."""
    sentence = _Sentence(text)
    for position, word in enumerate(sentence.words[:-1]):
        following = sentence.word(position + 1)
        if word in ("a", "an") and following not in _AMOUNTS:
            sentence.replace(position, "the" if position else "")
        elif word == "the" and _is_one_thing(sentence, position + 1):
            sentence.replace(position, _indefinite(following))
    subject = sentence.subject()
    if subject is not None and (noun := sentence.words[subject]) in _SYNONYMS:
        is_bare = DETERMINERS.isdisjoint(sentence.words[:subject])
        if is_bare and not _is_plural(noun):
            sentence.replace(0, f"{_indefinite(sentence.words[0])} {sentence.words[0]}")
    return str(sentence)


def other_tense(text: str) -> str:
    """Of the first verb: "opens" and "is opening" swap, and "opened" becomes "is opening"."""
    sentence = _Sentence(text)
    subject = sentence.subject()
    is_plural = subject is not None and _is_plural(sentence.words[subject])
    for position, (base, form) in verbs.find(sentence.words):
        before = sentence.word(position - 1)
        follows_subject = subject is not None and position == subject + 1
        if form == "-ing" and before in _BE:
            sentence.replace(position - 1, "")
            sentence.replace(
                position, base if before in ("am", "are", "were") else verbs.with_s(base)
            )
        elif not _BE.isdisjoint(sentence.words[:position]):
            break  # As in "is seen running", the first verb is "is".
        elif form == "-ing" and follows_subject and not _has_finite_verb(sentence, position):
            sentence.replace(position, base if is_plural else verbs.with_s(base))
        elif form != "-ing" and (follows_subject or _is_finite(sentence, position, form)):
            are = "are" if is_plural and form != "-s" else "is"
            sentence.replace(position, f"{are} {verbs.with_ing(base)}")
        else:
            continue
        return str(sentence)
    return text


REWORDINGS: dict[str, Callable[[str], str]] = {
    "subject": other_subject,
    "articles": other_articles,
    "tense": other_tense,
}


def _indefinite(following: str) -> str:
    return "an" if re.match("[aeio]|u(?!ni|s[eu]|te)", following) else "a"


def _is_plural(noun: str) -> bool:
    return noun in _PLURALS or (noun.endswith("s") and not noun.endswith("ss"))


def _is_one_thing(sentence: _Sentence, position: int) -> bool:
    """Whether the word is a singular noun. One that more nouns may follow is not judged."""
    noun, following = sentence.word(position), sentence.word(position + 1)
    ends_phrase = not following or following in _LINKS or position == sentence.subject()
    return ends_phrase and not _is_plural(noun) and noun not in _UNCOUNTED


def _is_finite(sentence: _Sentence, position: int, form: verbs.Form) -> bool:
    """As "walks" in "a man in a hat walks", but not "drinks" in "a tray of drinks"."""
    return form == "-s" and position > 0 and sentence.word(position - 1) not in PREPOSITIONS


def _has_finite_verb(sentence: _Sentence, after: int) -> bool:
    """In "a man wearing a hat walks", "wearing" only describes the man."""
    return not _BE.isdisjoint(sentence.words[after:]) or any(
        position > after and _is_finite(sentence, position, verb.form)
        for position, verb in verbs.find(sentence.words)
    )
