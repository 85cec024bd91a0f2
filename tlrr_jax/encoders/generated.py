"""The text encoder of the quickstart's generated world. It needs no download.

Its words come in families of three near-synonyms, whose vectors lie close together.
"""

import functools
import re
import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.rewording import verbs

NAME = "generated"  # The encoder, its feature space and the dataset share this name.
WIDTH = 64

VERBS = (
    ("opens", "unlocks", "unlatches"),
    ("lifts", "raises", "hoists"),
    ("cleans", "wipes", "scrubs"),
    ("pushes", "nudges", "shoves"),
    ("inspects", "checks", "examines"),
    ("paints", "stains", "varnishes"),
)
NOUNS = (
    ("door", "gate", "hatch"),
    ("box", "crate", "carton"),
    ("bag", "sack", "pouch"),
    ("jar", "bottle", "flask"),
    ("cupboard", "cabinet", "locker"),
    ("suitcase", "trunk", "chest"),
)
_FAMILY = {word: family[0] for family in (*VERBS, *NOUNS) for word in family}
# As a real encoder does, it knows that "opening" means "opens".
_SAME_AS = {
    verbs.with_ing(re.sub("(?<=[cs]h)es$|s$", "", verb)): verb
    for family in VERBS
    for verb in family
}


def embed(sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
    """Unit vectors for any text. Words outside `VERBS` and `NOUNS` count for little."""
    vectors = np.zeros((len(sentences), WIDTH), np.float32)
    for vector, sentence in zip(vectors, sentences, strict=True):
        vector += sum(map(_word_vector, re.findall(r"\w+", sentence.casefold()) or [""]))
    return unit_length(vectors)


def _direction(name: str) -> Float[np.ndarray, " width"]:
    random = np.random.RandomState(zlib.crc32(name.encode(errors="replace")))
    return unit_length(random.standard_normal(WIDTH))


@functools.lru_cache(maxsize=4096)
def _word_vector(word: str) -> Float[np.ndarray, " width"]:
    word = _SAME_AS.get(word, word)
    if word not in _FAMILY:
        return 0.15 * _direction(word)
    return _direction(f"family of {_FAMILY[word]}") + 0.7 * _direction(word)
