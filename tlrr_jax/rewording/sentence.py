"""An English sentence as words to read and edit, and the words that name its subject."""

import re

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.verbs import DETERMINERS, PREPOSITIONS

SYNONYMS = dict(
    pair.split(":")
    for pair in "person:individual individual:person human:person people:persons man:guy guy:man "
    "gentleman:man men:guys guys:men woman:lady lady:woman women:ladies ladies:women child:kid "
    "kid:child children:kids kids:children boy:lad boys:lads girl:lass girls:lasses baby:infant "
    "teen:teenager teenager:teen toddler:tot worker:labourer friends:pals".split()
)
PRONOUNS = {
    "someone": "a person",
    "somebody": "a person",
    "he": "the man",
    "she": "the woman",
    "they": "the people",
}
_PLURALS = frozenset("people men women children they we you i".split())
BE = frozenset("am is are was were".split())
LINKS = PREPOSITIONS | BE | frozenset("and or but then while as when who which".split())
LONGEST_SUBJECT = 4  # In words, up to its noun.


class Sentence:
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
        for position, word in enumerate(self.words[:LONGEST_SUBJECT]):
            if word in SYNONYMS or word in PRONOUNS:
                # In "opening the baby gate", the sentence opens with its verb.
                return None if any(k == 0 for k, _ in verbs.find(self.words)) else position
            if word in LINKS:
                break
        return None

    def lacks_article(self, subject: int) -> bool:
        """As "old man" does, but not "old men" or "she"."""
        noun, is_bare = self.words[subject], DETERMINERS.isdisjoint(self.words[:subject])
        return is_bare and noun in SYNONYMS and not is_plural(noun)


def indefinite(following: str) -> str:
    return "an" if re.match("[aeio]|u(?!ni|s[eu]|te)", following) else "a"


def is_plural(noun: str) -> bool:
    return noun in _PLURALS or (noun.endswith("s") and not noun.endswith("ss"))
