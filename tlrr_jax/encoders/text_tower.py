"""Sentences to unit vectors with BERT's, CLIP's or SigLIP's text tower. Nothing is cached here."""

import itertools
import logging
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from tlrr_jax.encoders import packing, tokenizing, transformer
from tlrr_jax.encoders.catalog import EncoderVersion
from tlrr_jax.encoders.checkpoint import Checkpoint
from tlrr_jax.encoders.vectors import unit_length

_log = logging.getLogger(__name__)

# A batch has 1 or `_ROWS` rows of `_ROW_TOKENS` tokens, so that few shapes are compiled. A longer
# sentence gets a longer row.
_ROW_TOKENS, _ROWS = 64, 12
_BERT_TOKENS = 256  # Where sentence-transformers cuts MiniLM's input.


class TextTower(nnx.Module):
    def __init__(self, version: EncoderVersion) -> None:
        checkpoint = Checkpoint(version)
        tensor, architecture = checkpoint.tensor, checkpoint.architecture("text")
        self.name, self.family = version.name, version.encoder.family
        self._checkpoint = checkpoint
        if self.family == "bert":
            self._table = "embeddings.word_embeddings.weight"
            positions = tensor("embeddings.position_embeddings.weight")[:_BERT_TOKENS]
            positions = positions + tensor("embeddings.token_type_embeddings.weight")[0]
            blocks, norm = "encoder.layer.", "embeddings.LayerNorm"
        else:
            self._table = "text_model.embeddings.token_embedding.weight"
            positions = tensor("text_model.embeddings.position_embedding.weight")
            blocks, norm = "text_model.encoder.layers.", "text_model.final_layer_norm"
        self.positions = nnx.data(positions.astype(np.float32))
        self.blocks = transformer.read_blocks(tensor, blocks, architecture, jnp.float32)
        self.norm = transformer.LayerNorm(tensor, norm, architecture.epsilon)
        self.head: transformer.Linear | transformer.Int8Linear | None = nnx.data(None)
        if self.family == "clip":
            self.head = transformer.Linear(tensor("text_projection.weight"), None, jnp.float32)
        elif self.family == "siglip":
            self.head = transformer.read_linear(tensor, "text_model.head", jnp.float32)
        self.width = len(self.head.bias) if self.head else positions.shape[1]
        version.check_width(self.width)
        self._tokenizer = tokenizing.read(version, len(positions))

    def __call__(self, sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
        tokens = self._tokenize(sentences)
        vectors = np.empty((len(sentences), self.width), np.float32)
        longest = len(self.positions)
        short = {index: ids for index, ids in enumerate(tokens) if len(ids) <= _ROW_TOKENS}
        long = {index: ids for index, ids in enumerate(tokens) if len(ids) > _ROW_TOKENS}
        for group, length, most in (short, min(_ROW_TOKENS, longest), _ROWS), (long, longest, 1):
            rows = packing.pack(group, length, causal=self.family == "clip")
            while batch := list(itertools.islice(rows, most)):
                for part in [batch] if len(batch) == most else [[row] for row in batch]:
                    self._encode(part, vectors)
        return unit_length(vectors)

    def _tokenize(self, sentences: Sequence[str]) -> list[list[int]]:
        # All the towers were trained on lower case, but SigLIP 2's tokenizer keeps capitals.
        encodings = self._tokenizer([" ".join(s.lower().split()) for s in sentences])
        if cut := [s for s, (_, is_cut) in zip(sentences, encodings, strict=True) if is_cut]:
            _log.warning(
                "%s reads the first %d tokens of a sentence. %d had more, such as %r...",
                *(self.name, len(self.positions), len(cut), cut[0][:40]),
            )
        return [ids for ids, _ in encodings]

    def _encode(self, rows: list[packing.PackedRow], vectors: np.ndarray) -> None:
        """Writes the vector of each sentence in `rows` to its place in `vectors`."""
        words = self._checkpoint.rows(self._table, np.stack([row.tokens for row in rows]))
        x = words + self.positions[np.stack([row.positions for row in rows])]
        visible = np.stack([row.visible for row in rows])
        if self.head is None:
            x = transformer.apply(self.norm, x)
        for block in self.blocks:
            x = transformer.apply(block, x, visible)
        if self.head is not None:
            x = transformer.apply(nnx.Sequential(self.norm, self.head), x)
        for row, states in zip(rows, np.asarray(x), strict=True):
            for index, slots in row.slots.items():
                vectors[index] = states[slots[-1]] if self.head else states[slots].mean(axis=0)
