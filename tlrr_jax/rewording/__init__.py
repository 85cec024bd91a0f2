"""Says an English sentence in other words with the same meaning, by rules and short word lists.

Each function changes one thing, and returns a sentence that no rule fits as it is.
"""

from collections.abc import Callable

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.sentence import (
    BE,
    LINKS,
    PRONOUNS,
    SYNONYMS,
    Sentence,
    indefinite,
    is_plural,
)
from tlrr_jax.rewording.verbs import DETERMINERS, PREPOSITIONS

# "A few" is not "the few", and "the water" is not "a water".
_AMOUNTS = frozenset("bit bunch couple few little lot while".split())
_UNCOUNTED = frozenset(
    "air food grass ground hair homework ice laundry medicine milk music other rain sand sky snow "
    "sun trash water".split()
)


def other_subject(text: str) -> str:
    """Turns "person" or "a person" into "someone", that into "a person", and "man" into "guy"."""
    sentence = Sentence(text)
    if (position := sentence.subject()) is None:
        return text
    noun, before = sentence.words[position], sentence.words[:position]
    if noun == "person" and DETERMINERS.issuperset(before):
        for k in range(position):
            sentence.replace(k, "")
        sentence.replace(position, "someone")
    else:
        synonym = (SYNONYMS | PRONOUNS)[noun]
        sentence.replace(position, synonym)
        if sentence.word(position - 1) in ("a", "an"):
            sentence.replace(position - 1, indefinite(synonym))
    return str(sentence)


def other_articles(text: str) -> str:
    """Swaps "a person" and "person" at the opening, and "a door" and "the door" elsewhere."""
    sentence = Sentence(text)
    for position, word in enumerate(sentence.words[:-1]):
        following = sentence.word(position + 1)
        if word in ("a", "an") and following not in _AMOUNTS:
            sentence.replace(position, "the" if position else "")
        elif word == "the" and _is_one_thing(sentence, position + 1):
            sentence.replace(position, indefinite(following))
    subject = sentence.subject()
    if subject is not None and sentence.lacks_article(subject):
        sentence.replace(0, f"{indefinite(sentence.words[0])} {sentence.words[0]}")
    return str(sentence)


def other_tense(text: str) -> str:
    """Of the first verb: "opens" and "is opening" swap, and "opened" becomes "is opening"."""
    sentence = Sentence(text)
    subject = sentence.subject()
    are_several = subject is not None and is_plural(sentence.words[subject])
    for position, (base, form) in verbs.find(sentence.words):
        before = sentence.word(position - 1)
        follows_subject = subject is not None and position == subject + 1
        if form == "-ing" and before in BE:
            sentence.replace(position - 1, "")
            sentence.replace(
                position, base if before in ("am", "are", "were") else verbs.with_s(base)
            )
        elif not BE.isdisjoint(sentence.words[:position]):
            break  # As in "is seen running", the first verb is "is".
        elif form == "-ing" and follows_subject and not _has_finite_verb(sentence, position):
            sentence.replace(position, base if are_several else verbs.with_s(base))
        elif form != "-ing" and (follows_subject or _is_finite(sentence, position, form)):
            are = "are" if are_several and form != "-s" else "is"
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


def _is_one_thing(sentence: Sentence, position: int) -> bool:
    """Whether the word is a singular noun. One that more nouns may follow is not judged."""
    noun, following = sentence.word(position), sentence.word(position + 1)
    ends_phrase = not following or following in LINKS or position == sentence.subject()
    return ends_phrase and not is_plural(noun) and noun not in _UNCOUNTED


def _is_finite(sentence: Sentence, position: int, form: verbs.Form) -> bool:
    """As "walks" in "a man in a hat walks", but not "drinks" in "a tray of drinks"."""
    return form == "-s" and position > 0 and sentence.word(position - 1) not in PREPOSITIONS


def _has_finite_verb(sentence: Sentence, after: int) -> bool:
    """In "a man wearing a hat walks", "wearing" only describes the man."""
    return not BE.isdisjoint(sentence.words[after:]) or any(
        position > after and _is_finite(sentence, position, verb.form)
        for position, verb in verbs.find(sentence.words)
    )
