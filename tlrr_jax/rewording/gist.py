"""Whether two sentences say the same, for marks: "opens a door" is not "closes a door"."""

import functools

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.captions import as_caption
from tlrr_jax.rewording.sentence import Sentence

Gist = tuple[str, ...]
_ARTICLES = frozenset(("a", "an", "the"))


@functools.lru_cache(2**16)
def gist(sentence: str) -> Gist:
    """What two wordings of one sentence share: not their case, articles, tense or punctuation."""
    words = Sentence(as_caption(sentence)).words if sentence.strip() else []
    kept = tuple(_one_form(word) for word in words if word not in _ARTICLES)
    return kept or tuple(sentence.split())


def _one_form(word: str) -> str:
    """A caption changes only sure verbs, so it leaves "the dog jumps" apart from "a dog jumps"."""
    verb = verbs.read(word)
    return verbs.with_ing(verb.base) if verb else word
