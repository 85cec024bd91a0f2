"""Word vectors for the baselines: a vocabulary, ids, and vectors learned or read from GloVe."""

import functools
import itertools
import logging
import string
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from tlrr_jax.errors import InputError
from tlrr_jax.models.contract import HostArrays

_log = logging.getLogger(__name__)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d", "'''\"\"")  # Editors curl them.
_GLOVE_DEVIATION = 0.4  # Learned vectors start at about GloVe's scale.


def split_words(sentence: str, *, strip_punctuation: bool) -> list[str]:
    sentence = sentence.translate(_STRAIGHT_QUOTES)
    return (sentence.translate(_NO_PUNCTUATION) if strip_punctuation else sentence).lower().split()


def vocabulary_of(sentences: Iterable[Sequence[str]]) -> list[str]:
    return sorted({word for words in sentences for word in words})


def word_ids(
    sentences: Sequence[Sequence[str]], vocabulary: tuple[str, ...], max_words: int
) -> HostArrays:
    """Each sentence's ids as "words", -1 for padding or an unknown word, and "word_counts"."""
    if cut := sum(len(words) > max_words for words in sentences):
        _log.warning("%d sentences are cut to their first %d words.", cut, max_words)
    numbers = _numbers(vocabulary)
    ids = np.full((len(sentences), max_words), -1, np.int32)
    for row, words in zip(ids, sentences, strict=True):
        row[: len(words)] = [numbers.get(word, -1) for word in words[:max_words]]
    if len(unknown := np.flatnonzero((ids < 0).all(axis=1))):
        _log.warning(
            "The model knows no word of %d sentences, such as %r, so its answers ignore them.",
            *(len(unknown), " ".join(sentences[int(unknown[0])])),
        )
    counts = np.array([min(len(words), max_words) for words in sentences], np.int32)
    return {"words": ids, "word_counts": counts}


@functools.lru_cache(maxsize=2)
def _numbers(vocabulary: tuple[str, ...]) -> dict[str, int]:
    """A stored word with curly quotes also goes by the forms that `split_words` gives it."""
    numbers = {word: number for number, word in enumerate(vocabulary)}
    for number, word in enumerate(vocabulary):
        if not word.isascii() and (straight := word.translate(_STRAIGHT_QUOTES)) != word:
            numbers.setdefault(straight, number)
            numbers.setdefault(straight.translate(_NO_PUNCTUATION), number)
    return numbers


class WordVectors(nnx.Module):
    """A table of word vectors, in which padding and unknown words are the zero vector."""

    def __init__(self, words: int, width: int, *, trained: bool, rngs: nnx.Rngs) -> None:
        self.width, shape = width, (max(words, 1), width)
        self.table: nnx.Variable = (
            nnx.Param(jax.random.normal(rngs.params(), shape) * _GLOVE_DEVIATION)
            if trained
            else nnx.Variable(jnp.zeros(shape))
        )

    def __call__(self, ids: Int[Array, "*words"]) -> Float[Array, "*words width"]:
        return self.table[...][ids] * (ids >= 0)[..., None]

    def read_glove(self, path: str, vocabulary: tuple[str, ...]) -> None:
        """Fills the table from a GloVe file. Words that the file lacks keep their vectors."""
        table = np.array(self.table[...])
        missing = {word: number for number, word in enumerate(vocabulary)}
        for where, word, numbers in _glove_lines(path):
            if word in missing:
                table[missing.pop(word)] = _vector(numbers, table.shape[1], where)
            if not missing:
                break
        self.table.set_value(jnp.asarray(table))


def glove_width(path: str) -> int:
    for _, _, numbers in _glove_lines(path):
        return len(numbers.split())
    raise InputError(f"{path} holds no word vectors.")


def glove_vocabulary(path: str, limit: int) -> list[str]:
    """The file's first words, which in GloVe's own files are the most frequent."""
    return list(dict.fromkeys(word for _, word, _ in itertools.islice(_glove_lines(path), limit)))


def _glove_lines(path: str) -> Iterator[tuple[str, str, str]]:
    """The `FILE:LINE`, word and numbers of each line `WORD 0.1 -0.2 ...`."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"{path}: no such file of word vectors.")
    try:
        with file.open(encoding="utf-8-sig", newline="\n") as lines:
            for number, line in enumerate(lines, 1):
                word, _, numbers = line.rstrip().partition(" ")
                # A word2vec file opens with its count of words and their width.
                is_header = number == 1 and word.isdigit() and numbers.isdigit()
                if numbers and not is_header:
                    yield f"{path}:{number}", word, numbers
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. If it is an archive, unpack it.") from None


def _vector(numbers: str, width: int, where: str) -> Float[np.ndarray, " width"]:
    try:
        vector = np.array(numbers.split(), np.float32)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None
    if len(vector) != width or not np.isfinite(vector).all():
        raise InputError(f"{where}: expected a word and {width} finite numbers.")
    return vector
