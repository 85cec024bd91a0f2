"""Sentences to the token ids that a text tower reads."""

from collections.abc import Callable, Sequence
from pathlib import Path

import sentencepiece
import tokenizers

from tlrr_jax.encoders.catalog import EncoderVersion

# Each sentence's ids, and whether it had to be cut.
Tokenize = Callable[[Sequence[str]], list[tuple[list[int], bool]]]


def read(version: EncoderVersion, length: int) -> Tokenize:
    """Loads the encoder's tokenizer, which cuts sentences to `length` tokens.

    SigLIP's also pads them, since SigLIP attends to its padding and is read at the last position.
    """
    name = version.encoder.tokenizer
    if version.folder and not (version.folder / name).exists():
        name = "tokenizer.json"  # Every model has this one.
    if name.endswith(".model"):
        return version.read(name, lambda path: _pieces(path, length), "a tokenizer")
    return version.read(name, lambda path: _json(path, length, version), "a tokenizer")


def _pieces(path: Path, length: int) -> Tokenize:
    model = sentencepiece.SentencePieceProcessor(str(path))

    def fitted(ids: list[int]) -> tuple[list[int], bool]:
        ended = [*ids[: length - 1], model.eos_id()]
        return ended + [model.pad_id()] * (length - len(ended)), len(ids) >= length

    return lambda sentences: list(map(fitted, model.encode(list(sentences))))


def _json(path: Path, length: int, version: EncoderVersion) -> Tokenize:
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is text.
    tokenizer.enable_truncation(length)
    tokenizer.no_padding()
    if version.encoder.family == "siglip":
        end = tokenizer.encode("").ids[-1]
        is_siglip1 = tokenizer.id_to_token(end) == "</s>"  # SigLIP 1 pads with its end token.
        tokenizer.enable_padding(length=length, pad_id=end if is_siglip1 else 0)
    return lambda sentences: [
        (tokens.ids, bool(tokens.overflowing)) for tokens in tokenizer.encode_batch(list(sentences))
    ]
