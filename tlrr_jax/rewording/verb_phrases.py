"""The words between a subject and its verb: adverbs, and helpers that only give the tense."""

from typing import NamedTuple

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.sentence import BE, Sentence

_ADVERBS = frozenset("also just now then already still".split())  # And words in "-ly".
_BEING = BE | frozenset("be been being seen shown".split())
_HAVING = frozenset("has have had".split())
_MODALS = frozenset("will would shall can could may might do does did".split())
_HELPERS = _BEING | _HAVING | _MODALS
_BEFORE_TO = frozenset("going about seems appears proceeds".split())


class VerbPhrase(NamedTuple):
    """As in "has just been opening". Positions are those of the sentence's words."""

    helpers: list[int]
    position: int
    verb: verbs.Verb
    has_object: bool

    @property
    def is_sure(self) -> bool:
        """Whether it is a verb whatever its subject is."""
        return bool(self.helpers) or self.has_object


def after(sentence: Sentence, subject: int) -> VerbPhrase | None:
    """What may be an active verb of the word at `subject`. "Is opened" and "has water" are none."""
    if _is_helper(sentence, subject):
        return None
    helpers, position = [], subject + 1
    while word := sentence.word(position):
        if _is_helper(sentence, position):
            helpers.append(position)
        elif word not in _ADVERBS and not word.endswith("ly"):
            break
        position += 1
    if not (verb := verbs.read(word)) or (
        helpers and not _fits(sentence.word(helpers[-1]), word, verb)
    ):
        return None
    return VerbPhrase(helpers, position, verb, sentence.word(position + 1) in verbs.DETERMINERS)


def _is_helper(sentence: Sentence, position: int) -> bool:
    before, word = sentence.word(position - 1), sentence.word(position)
    if word in _BEFORE_TO:
        return sentence.word(position + 1) == "to"
    if word == "to":
        return before in _BEFORE_TO
    if word == "who":
        return position - 1 == sentence.subject()
    return word in _HELPERS and before not in verbs.DETERMINERS


def _fits(helper: str, word: str, verb: verbs.Verb) -> bool:
    if helper in _BEING:
        return verb.form == "-ing"
    if helper in _HAVING:
        return verbs.is_participle(word)
    return verb.form == "base" or helper == "who"
