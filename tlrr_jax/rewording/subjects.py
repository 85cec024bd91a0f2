"""Ways to make a sentence open with "a person".

Each goes by grammar alone. Whether the meaning survives is for the caller to judge.
"""

import functools

from tlrr_jax.rewording import verb_phrases, verbs
from tlrr_jax.rewording.captions import ANYONE, NAMED, opening_noun, read
from tlrr_jax.rewording.sentence import PRONOUNS, SYNONYMS, Sentence, indefinite, is_plural

_LONGEST_OPENING = 12  # In words, before the subject.


@functools.lru_cache(maxsize=2**16)
def replaced(text: str) -> tuple[str, str] | None:
    """The sentence's opening singular noun with an article, and the sentence with "person" for it.

    None if there is no such noun, or it already means anyone.
    """
    sentence = read(text)
    position = opening_noun(sentence)
    if position is None or (noun := sentence.words[position]) in ANYONE or is_plural(noun):
        return None
    sentence.replace(position, "person")
    return NAMED.get(noun, f"{indefinite(noun)} {noun}"), str(sentence)


@functools.lru_cache(maxsize=2**16)
def supplied(text: str) -> str:
    """For a sentence that opens with its verb: "opens a door", but not "running water"."""
    sentence = Sentence(f"a person {text.lower().strip()}")
    phrase = verb_phrases.after(sentence, 1)
    if not phrase or phrase.position not in dict(verbs.find(sentence.words)):
        return text
    goes_on = sentence.word(phrase.position + 1) in verbs.PREPOSITIONS - {"of"}
    return str(sentence) if phrase.is_sure or (goes_on and phrase.verb.form != "base") else text


@functools.lru_cache(maxsize=2**16)
def after_opening(text: str) -> tuple[str, str] | None:
    """What is said before the first human who acts, and the sentence from there on.

    None if that is only the human's own description, as in "a smiling man waves".
    """
    sentence = Sentence(text.lower())
    for position, word in enumerate(sentence.words[:_LONGEST_OPENING]):
        is_human = word in PRONOUNS or (word in SYNONYMS and not is_plural(word))
        if is_human and verb_phrases.after(sentence, position):
            near = () if word in PRONOUNS else range(max(position - 2, 0), position)
            first = next((k for k in near if sentence.words[k] in ("a", "an", "the")), position)
            opening, rest = sentence.words[:first], sentence.words[first:]
            return (" ".join(opening), " ".join(rest)) if opening else None
    return None
