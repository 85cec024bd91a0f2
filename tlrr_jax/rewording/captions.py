"""Brings the wordings of one English sentence to one form, that of a picture's caption.

"Person opened the door" and "someone is opening a door." both become "a person opening a door.".
Encoders learned from captions, so they also match that form with frames best.
"""

import functools

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.sentence import BE, Sentence, indefinite

_ANYONE = frozenset("person someone somebody".split())
_ANYONE_BEFORE_A_VERB = frozenset(("human", "individual"))  # But not in "human pyramid".
_PRONOUNS = frozenset("he she they we you i".split())
_AUXILIARIES = frozenset("has have had will".split())
_BETWEEN = frozenset("also just now then".split())  # These may stand before a verb, as "-ly" may.
_JOINS = frozenset("and then while or".split())


@functools.lru_cache(maxsize=2**16)
def as_caption(text: str) -> str:
    """A sentence that no rule fits, as in another language, only gains a full stop."""
    sentence = Sentence(text.lower().strip().rstrip(".! "))
    _inflect_verbs(sentence)
    for position, word in enumerate(sentence.words[:-1]):
        if word == "the":
            sentence.replace(position, indefinite(sentence.word(position + 1)))
    _name_subject(sentence)
    return f"{sentence}."


def _inflect_verbs(sentence: Sentence) -> None:
    """Only where a verb is sure to be one: "a toy train" must not become "a toy training"."""
    subject, has_verb = sentence.subject(), False
    for position, (base, form) in verbs.find(sentence.words):
        before = position - 1
        while sentence.word(before) in _BETWEEN or sentence.word(before).endswith("ly"):
            before -= 1
        word = sentence.word(before)
        if word in BE and form == "-ing":
            sentence.replace(before, "")
        elif base in _AUXILIARIES:
            continue
        elif word in _AUXILIARIES and (form == "past" or word == "will"):
            sentence.replace(before, "")
        elif not (before == subject or word in _PRONOUNS or (has_verb and word in _JOINS)):
            continue
        sentence.replace(position, verbs.with_ing(base))
        has_verb = True


def _name_subject(sentence: Sentence) -> None:
    """Opens with "a person" for anyone at all, and gives a bare "man" its article."""
    if (subject := sentence.subject()) is None:
        return
    noun, before = sentence.words[subject], sentence.words[:subject]
    acts = sentence.word(subject + 1) in BE or subject + 1 in dict(verbs.find(sentence.words))
    is_anyone = noun in _ANYONE or (acts and noun in _ANYONE_BEFORE_A_VERB)
    if is_anyone and verbs.DETERMINERS.issuperset(before):
        for position in range(subject):
            sentence.replace(position, "")
        sentence.replace(subject, "a person")
    elif sentence.lacks_article(subject):
        sentence.replace(0, f"{indefinite(sentence.words[0])} {sentence.words[0]}")
