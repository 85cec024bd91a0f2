"""Brings the wordings of one English sentence to one form, that of a picture's caption.

"Person opened the door" and "we see that someone has been opening a door" both become "a person
opening a door.". Encoders learned from captions, so they also match that form with frames best.
"""

import functools

from tlrr_jax.rewording import verb_phrases, verbs
from tlrr_jax.rewording.lead_ins import without_lead_in
from tlrr_jax.rewording.sentence import BE, LINKS, LONGEST_SUBJECT, Sentence, indefinite
from tlrr_jax.rewording.verbs import DETERMINERS, PREPOSITIONS

ANYONE = frozenset("person someone somebody they".split())
_ANYONE_BEFORE_A_VERB = frozenset("human individual subject".split())  # But not in "human pyramid".
NAMED = {"he": "a man", "she": "a woman"}
_SURE_SUBJECTS = ANYONE | frozenset("he she we you i".split())
_JOINS = frozenset("and then while or".split())


@functools.lru_cache(maxsize=2**16)
def as_caption(text: str) -> str:
    """What no rule fits, such as a name or another language, is left as it is, in lower case."""
    sentence = read(text)
    subject = sentence.subject()
    if subject is None and (noun := opening_noun(sentence)) is not None and _acts(sentence, noun):
        subject = noun
    _inflect_verbs(sentence, subject)
    for position, word in enumerate(sentence.words[:-1]):
        if word == "the":
            sentence.replace(position, indefinite(sentence.word(position + 1)))
    _name_subject(sentence)
    return str(sentence) + "." * (subject is not None) or text


def read(text: str) -> Sentence:
    return Sentence(without_lead_in(text.lower().strip().rstrip(".!? ")))


def opening_noun(sentence: Sentence) -> int | None:
    """The position of the last word before the first verb or link, if that comes early."""
    listed = dict(verbs.find(sentence.words))
    for position, word in enumerate(sentence.words[:LONGEST_SUBJECT]):
        if word in LINKS or (position == 0 and word.endswith("ing") and 0 in listed):
            break
        phrase = verb_phrases.after(sentence, position)
        has_verb = phrase and (phrase.is_sure or phrase.position in listed)
        if word not in DETERMINERS and (has_verb or sentence.word(position + 1) in LINKS):
            return position
    return None


def _acts(sentence: Sentence, noun: int) -> bool:
    """Whether a verb is sure to follow: "a dog runs", but not "the toy trains" or "a toy train"."""
    if not (phrase := verb_phrases.after(sentence, noun)):
        return False
    is_singular = sentence.word(0) in ("a", "an", "this")
    goes_on = sentence.word(phrase.position + 1) in PREPOSITIONS - {"of"}
    return phrase.is_sure or (phrase.verb.form == "-s" and (is_singular or goes_on))


def _inflect_verbs(sentence: Sentence, subject: int | None) -> None:
    """Only where a verb is sure to be one: "baby toys" must not become "baby toying"."""
    listed, has_verb = dict(verbs.find(sentence.words)), False
    for position, word in enumerate(sentence.words):
        if not (phrase := verb_phrases.after(sentence, position)):
            continue
        may_act = position == subject or (has_verb and word in _JOINS)
        is_likely = phrase.has_object or phrase.position in listed
        if phrase.helpers or word in _SURE_SUBJECTS or (may_act and is_likely):
            for helper in phrase.helpers:
                sentence.replace(helper, "")
            sentence.replace(phrase.position, verbs.with_ing(phrase.verb.base))
            has_verb = True


def _name_subject(sentence: Sentence) -> None:
    """Opens with "a person" for anyone at all, and gives a bare "man" its article."""
    if (subject := sentence.subject()) is None:
        return
    noun, before = sentence.words[subject], sentence.words[:subject]
    acts = sentence.word(subject + 1) in BE or verb_phrases.after(sentence, subject)
    is_anyone = noun in ANYONE or (acts and noun in _ANYONE_BEFORE_A_VERB)
    if (is_anyone or (acts and noun in NAMED)) and DETERMINERS.issuperset(before):
        for position in range(subject):
            sentence.replace(position, "")
        sentence.replace(subject, NAMED.get(noun, "a person"))
    elif sentence.lacks_article(subject):
        sentence.replace(0, f"{indefinite(sentence.words[0])} {sentence.words[0]}")
