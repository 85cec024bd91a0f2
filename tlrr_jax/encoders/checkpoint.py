"""A pretrained model's files in the Hugging Face layout, read a tensor at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors
from jaxtyping import Float, Int

from tlrr_jax.encoders.catalog import WEIGHTS, EncoderVersion
from tlrr_jax.encoders.transformer import ACTIVATIONS, BERT, Architecture, Layout
from tlrr_jax.errors import InputError

# A `config.json` leaves out whatever equals these defaults of `transformers`.
_DEFAULTS = {
    "bert": ("gelu", 1e-12),
    "clip": ("quick_gelu", 1e-5),
    "siglip": ("gelu_pytorch_tanh", 1e-6),
}
_LAYERS, _HEADS, _CLIP_TEXT_HEADS = 12, 12, 8


class Checkpoint:
    def __init__(self, version: EncoderVersion) -> None:
        self.version = version
        self._path = version.file(WEIGHTS)
        self._config = version.json("config.json")
        # What is copied out of a mapped file takes its memory twice, so only rows are read so.
        self._unmapped, self._mapped = self._open("pread"), self._open("mmap")

    def architecture(self, tower: str) -> Architecture:
        """Reads the architecture of the "text" or the "vision" tower from `config.json`."""
        family = self.version.encoder.family
        config = self._config.get(f"{tower}_config", self._config)
        activation, epsilon = _DEFAULTS[family]
        activation = config.get("hidden_act", activation)
        if activation not in ACTIVATIONS:
            raise InputError(f"{self.version.model} uses {activation!r}, which is not supported.")
        heads = _CLIP_TEXT_HEADS if (family, tower) == ("clip", "text") else _HEADS
        return Architecture(
            layers=config.get("num_hidden_layers", _LAYERS),
            heads=config.get("num_attention_heads", heads),
            activation=activation,
            epsilon=config.get("layer_norm_eps", epsilon),
            layout=BERT if family == "bert" else Layout(),
        )

    def tensor(self, name: str) -> np.ndarray:
        return self._found(self._unmapped.get_tensor, name)

    def rows(self, name: str, ids: Int[np.ndarray, "..."]) -> Float[np.ndarray, "... width"]:
        """Rows of a table that stays on disk: SigLIP 2's word vectors take 786 MB."""
        table = self._found(self._mapped.get_slice, name)
        used, where = np.unique(ids, return_inverse=True)
        return np.concatenate([table[row : row + 1] for row in used.tolist()])[where]

    def _open(self, backend: str) -> Any:
        parse = functools.partial(safetensors.safe_open, framework="numpy", backend=backend)
        return self.version.read(WEIGHTS, parse, "a safetensors file")

    def _found(self, read: Callable[[str], Any], name: str) -> Any:
        try:
            return read(name)
        except safetensors.SafetensorError as error:
            family = self.version.encoder.family
            raise InputError(f"{self._path} is not a {family} model: it has no {name}.") from error
