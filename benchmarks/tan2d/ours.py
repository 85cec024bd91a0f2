"""Our side of `benchmarks.tan2d`: any model, through the model contract alone."""

import json
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import safetensors.numpy
from flax import nnx

from benchmarks.tan2d import cases
from benchmarks.tan2d.cases import DATASETS, VOCABULARY, Case, Program
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.encoders.transformer import BERT
from tlrr_jax.models import inputs, registry
from tlrr_jax.models.contract import Bank, Batch, Embed, Model, Queries
from tlrr_jax.models.tan2d.model import Tan2D
from tlrr_jax.models.tan2d.official import with_official_weights
from tlrr_jax.models.weights import weights_of, with_weights
from tlrr_jax.records import NO_SPACE, FeatureDescription, Query

_WORDS = [f"w{number}" for number in range(VOCABULARY)]


def program(case: Case) -> Program:
    seconds, examples = DATASETS[case.dataset].seconds, cases.examples(case)
    sentences = [
        " ".join(_WORDS[word] for word in words[:count])
        for words, count in zip(examples["words"], examples["word_counts"], strict=True)
    ]
    labelled = [
        Query(sentence, sentence, sentence, (tuple(span * seconds),), seconds)
        for sentence, span in zip(sentences, examples["spans"], strict=True)
    ]
    embedder = Embedder()
    model = _model(case, labelled, embedder)
    uses_minilm = model.uses_supports and case.sentence_encoder == "minilm"
    embed = _random_minilm() if uses_minilm else embedder.encode
    if case.model == "tlrr":
        videos = inputs.stack([model.prepare_video(rows, seconds) for rows in examples["rows"]])
    else:
        videos = {"rows": examples["rows"]}  # Already sampled, as PyTorch's are.
    bank = _bank(case, model, labelled, examples, embed) if model.uses_supports else None
    # The fields of `Queries` after the text: durations, no recording in the bank, and not novel.
    metadata = (np.full(case.batch, seconds), np.full(case.batch, -1), np.zeros(case.batch, bool))
    weights, videos, bank, metadata = jax.device_put((weights_of(model), videos, bank, metadata))

    def peak_bytes() -> int | None:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")

    if case.task == "training":
        queries = Queries(model.prepare_text(sentences, embed), *metadata)
        batch = jax.device_put(Batch(videos, queries, examples["spans"][:, None]))
        return Program([_training(model, weights, batch, bank)], peak_bytes)

    @jax.jit
    def precompute(weights: Any, bank: Bank | None) -> Any:
        return with_weights(model, weights).precompute(bank, case.batch)

    @jax.jit
    def predict(weights: Any, precomputed: Any, videos: Any, queries: Queries) -> jax.Array:
        weighted_model = with_weights(model, weights)
        return weighted_model.predict(
            weighted_model.encode_video(videos), queries, precomputed
        ).scores

    precomputed = []

    def call() -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # `Predictor` uses the same.
            if not precomputed:  # The first call does this, so that it counts as compilation.
                precomputed.append(precompute(weights, bank))
            queries = Queries(model.prepare_text(sentences, embed), *metadata)
            return np.asarray(predict(weights, precomputed[0], videos, queries))

    return Program([call], peak_bytes)


def _model(case: Case, labelled: list[Query], embedder: Embedder) -> Model:
    dataset, model_class = DATASETS[case.dataset], registry.model_class(case.model)
    keys = {**model_class.presets.get(case.dataset, {}), "dtype": case.dtype}
    keys["sentence_encoder"] = case.sentence_encoder
    if case.model != "tlrr":
        keys |= {"width": case.width, "map_conv": case.map_conv}
        keys |= {"clips": dataset.clips, "kernel": dataset.kernel, "depth": dataset.depth}
    if case.model == "tlrr_nearest":
        keys["relation"] = "product"  # It reads the same sampled rows as PyTorch's model does.
    features = FeatureDescription(dataset.features, NO_SPACE, 256 / dataset.seconds)
    settings = model_class.fit_settings(model_class.settings_type(**keys), labelled, features)

    def build() -> Model:
        return model_class(settings, features, _WORDS, text_width=embedder.width, rngs=nnx.Rngs(0))

    if model_class is not Tan2D:
        return nnx.jit(build)()
    state = cases.official_weights(case)
    return with_official_weights(nnx.eval_shape(build), state, cases.word_vectors())


def _bank(case: Case, model: Model, labelled: list[Query], examples: Any, embed: Embed) -> Bank:
    """The batch's own moments, repeated to the size of the dataset's training set."""
    moments = [
        model.prepare_supports(rows, query.seconds, query.spans[:1])[0]
        for rows, query in zip(examples["rows"], labelled, strict=True)
    ]
    text = model.prepare_text([query.sentence for query in labelled], embed)
    durations = np.array([query.seconds for query in labelled], np.float32)
    bank = Bank(text, inputs.stack(moments), examples["spans"], durations, np.arange(case.batch))
    rows = np.arange(DATASETS[case.dataset].supports) % case.batch
    return jax.tree.map(lambda array: array[rows], bank)


def _training(model: Model, weights: Any, batch: Batch, bank: Bank | None) -> Any:
    optimizer = model.optimizer(1e-4, steps=1000)
    params = {name: weights[name] for name in weights_of(model, nnx.Param)}
    fixed = {name: array for name, array in weights.items() if name not in params}
    state = [params, jax.jit(optimizer.init)(params)]

    def step(params: Any, optimizer_state: Any, fixed: Any, batch: Batch, bank: Bank | None) -> Any:
        loss, gradients = jax.value_and_grad(
            lambda params: with_weights(model, params | fixed).loss(batch, bank, jax.random.key(0))
        )(params)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state, params)
        return loss, optax.apply_updates(params, updates), optimizer_state

    compiled = jax.jit(step, donate_argnums=(0, 1))

    def call() -> np.ndarray:
        loss, *state[:] = jax.block_until_ready(compiled(*state, fixed, batch, bank))
        return np.asarray(loss)

    return call


def _random_minilm() -> Embed:
    """MiniLM's architecture with random weights: as slow as the real one, and needs no hub."""
    import tokenizers  # `benchmarks.accelerator` runs without it.

    width, hidden, layers, random = 384, 1536, 6, np.random.default_rng(0)
    shapes = {
        "embeddings.word_embeddings": (VOCABULARY + 2, width),
        "embeddings.position_embeddings": (512, width),
        "embeddings.token_type_embeddings": (2, width),
        "embeddings.LayerNorm": (width,),
    }
    block = dict.fromkeys((BERT.query, BERT.key, BERT.value, BERT.merge), (width, width))
    block |= {BERT.expand: (hidden, width), BERT.contract: (width, hidden)}
    block |= dict.fromkeys((BERT.attention_norm, BERT.mlp_norm), (width,))
    for layer in range(layers):
        shapes |= {f"encoder.layer.{layer}.{name}": shape for name, shape in block.items()}
    tensors = {}
    for name, shape in shapes.items():
        noise = random.standard_normal(shape, np.float32) * 0.05
        tensors[f"{name}.weight"] = noise + (len(shape) == 1)
        tensors[f"{name}.bias"] = np.zeros(shape[0], np.float32)

    ids = {word: number for number, word in enumerate([*_WORDS, "[CLS]", "[SEP]"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "[SEP]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ends = [(word, ids[word]) for word in ("[SEP]", "[CLS]")]
    tokenizer.post_processor = tokenizers.processors.BertProcessing(*ends)
    with tempfile.TemporaryDirectory() as folder:
        safetensors.numpy.save_file(tensors, Path(folder, "model.safetensors"))
        Path(folder, "config.json").write_text(json.dumps({"num_hidden_layers": layers}))
        tokenizer.save(str(Path(folder, "tokenizer.json")))
        embedder = Embedder({"minilm": {"model": folder}})
        embedder.encode("minilm", _WORDS[:1])  # This loads the files before they are deleted.
    return embedder.encode
