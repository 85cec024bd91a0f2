"""The weights of 2D-TAN's official PyTorch code, under our names and in our layout."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import nnx

from tlrr_jax.errors import InputError
from tlrr_jax.models import words
from tlrr_jax.models.tan2d.model import LSTM_LAYERS, Tan2D
from tlrr_jax.models.tan2d.trunk import proposal_layers
from tlrr_jax.models.weights import Weights, weights_of, with_weights
from tlrr_jax.records import FeatureDescription

StateDict = Mapping[str, np.ndarray]

_FRAMES = "frame_layer.vis_conv"
_LSTM = "fusion_layer.textual_encoder"
_MAP = "map_layer.convs"
_HINT = "Is it an official checkpoint, for the dataset that --config names?"


def import_model(state: StateDict, settings: Any, features: FeatureDescription) -> Tan2D:
    """Builds the model of a checkpoint. Its weights decide the widths and `settings.proposals`.

    The word vectors come from `settings.glove`.
    """
    if "featpool.conv.weight" in state:
        raise InputError(
            "this is a ChenJoya/2dtan checkpoint. That model does not mask its map after fusion, "
            "so its weights would give other answers here."
        )
    width, feature_width, _ = _tensor(state, f"{_FRAMES}.weight", axes=3).shape
    word_width = _tensor(state, f"{_LSTM}.weight_ih_l0", axes=2).shape[1]
    if (given := words.glove_width(settings.glove)) != word_width:
        raise InputError(f"it reads {word_width} numbers a word, but {settings.glove} has {given}.")
    proposals = "conv" if "prop_layer.layers.0.0.weight" in state else "pool"
    settings = dataclasses.replace(
        settings, width=width, word_width=word_width, proposals=proposals
    )
    features = dataclasses.replace(features, width=feature_width)
    vocabulary = Tan2D.build_vocabulary(settings, [])
    shapes = nnx.eval_shape(
        lambda: Tan2D(settings, features, vocabulary, text_width=len, rngs=nnx.Rngs(0))
    )
    table = np.zeros(weights_of(shapes)["words/table"].shape, np.float32)
    model = with_official_weights(shapes, state, table)
    assert isinstance(model.words, words.WordVectors)
    model.words.read_glove(settings.glove, model.vocabulary)
    return model


def with_official_weights(model: Tan2D, state: StateDict, word_vectors: np.ndarray) -> Tan2D:
    """A copy of the model with every weight replaced. Checkpoints hold no word vectors."""
    shapes = weights_of(model)
    names = _official_names(model)
    if extra := state.keys() - set(itertools.chain(*names.values())):
        raise InputError(f"the configured model has no use for {min(extra)}. {_HINT}")
    weights: Weights = {"words/table": word_vectors}
    for name, keys in names.items():
        arrays = [_our_layout(_tensor(state, key), shapes[name].ndim) for key in keys]
        for key, array in zip(keys, arrays, strict=True):
            if array.shape != shapes[name].shape:
                raise InputError(f"{key} has shape {state[key].shape}, which does not fit. {_HINT}")
        weights[name] = np.sum(arrays, axis=0)
    replaced = with_weights(model, weights)
    assert isinstance(replaced, Tan2D)
    return replaced


def _official_names(model: Tan2D) -> dict[str, list[str]]:
    """For each of our weights, the official ones whose sum it is."""
    linears = {
        "frames": _FRAMES,
        "moments": "fusion_layer.vis_conv",
        "sentence": "fusion_layer.tex_linear",
        "head": "pred_layer",
    }
    if model.settings.proposals == "conv":
        scale, position = 0, 0
        for layer, (_, stride) in enumerate(proposal_layers(model.settings.clips)):
            if stride > 1:
                scale, position = scale + 1, 0
            linears[f"proposals/{layer}"] = f"prop_layer.layers.{scale}.{position}"
            position += 1

    names: dict[str, list[str]] = {}
    for ours, theirs in linears.items():
        names |= {f"{ours}/kernel": [f"{theirs}.weight"], f"{ours}/bias": [f"{theirs}.bias"]}
    for layer in range(model.settings.depth):
        names[f"map/kernels/{layer}"] = [f"{_MAP}.{layer}.weight"]
        names[f"map/biases/{layer}"] = [f"{_MAP}.{layer}.bias"]
    for layer in range(LSTM_LAYERS):
        ours = f"lstm/layers/{layer}/0"
        names[f"{ours}/input_kernel"] = [f"{_LSTM}.weight_ih_l{layer}"]
        names[f"{ours}/state_kernel"] = [f"{_LSTM}.weight_hh_l{layer}"]
        names[f"{ours}/bias"] = [f"{_LSTM}.bias_ih_l{layer}", f"{_LSTM}.bias_hh_l{layer}"]
    return names


def _tensor(state: StateDict, key: str, axes: int | None = None) -> np.ndarray:
    if key not in state:
        raise InputError(f"there is no {key}, which 2D-TAN needs. {_HINT}")
    if axes not in (None, state[key].ndim) or not np.isfinite(state[key]).all():
        raise InputError(f"{key}, of shape {state[key].shape}, is not a 2D-TAN weight.")
    return state[key]


def _our_layout(array: np.ndarray, axes: int) -> np.ndarray:
    """(outputs, inputs, *taps) -> (*taps, inputs, outputs); a linear layer has 2 `axes`."""
    if array.ndim < 2:
        return array
    array = array.transpose(*range(2, array.ndim), 1, 0)
    return array.reshape(-1, array.shape[-1]) if axes == 2 else array
