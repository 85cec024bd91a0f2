import concurrent.futures
import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from tlrr_jax.encoders import catalog, tokenizing
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError

SENTENCES = ["a person opens the fridge", "someone sits down", "the dog barks"]


@pytest.fixture(autouse=True)
def _cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    """A copy of MiniLM, as `TLRR_ENCODERS` would hold it."""
    source = catalog.resolve("minilm", catalog.TEXT_ENCODERS)
    folder = tmp_path / "encoders" / "minilm"
    folder.mkdir(parents=True)
    for name in catalog.WEIGHTS, "config.json", "tokenizer.json":
        shutil.copy(source.file(name), folder / name)
    return folder


def alter(folder):
    tensors = safetensors.numpy.load_file(folder / catalog.WEIGHTS)
    tensors["embeddings.LayerNorm.bias"] += 0.5
    safetensors.numpy.save_file(tensors, folder / catalog.WEIGHTS)


def test_each_sentence_is_encoded_once(monkeypatch):
    encoded, encode = [], Embedder.encode
    monkeypatch.setattr(Embedder, "encode", lambda *a: encoded.extend(a[2]) or encode(*a))
    first = Embedder()("minilm", SENTENCES[:2] * 2)
    second = Embedder()("minilm", SENTENCES[::-1])
    assert sorted(encoded) == sorted(SENTENCES)
    np.testing.assert_array_equal(first[:2], second[:0:-1])
    assert second.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(second, axis=1), 1, atol=1e-6)


def test_a_warm_cache_needs_no_jax_hub_or_weights():
    Embedder()("minilm", SENTENCES)
    script = (
        "import sys; from tlrr_jax.encoders.text import Embedder;"
        f"assert Embedder()('minilm', {SENTENCES}).shape == (3, 384);"
        "assert not {'jax', 'huggingface_hub', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_racing_writers_agree(monkeypatch):
    def noise(self, name, sentences):
        return np.random.default_rng().random((len(sentences), 384), np.float32)

    monkeypatch.setattr(Embedder, "encode", noise)
    sentences = [f"event {number}" for number in range(1200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: Embedder()("minilm", sentences), range(4))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("name", ["minilm", "clip-b32"])
def test_a_vector_does_not_depend_on_its_batch(name):
    embed = Embedder()
    crowd = [f"a person opens the {k} doors of room {7 * k}" for k in range(110)]
    together = embed.encode(name, [*crowd, *SENTENCES])
    for index, sentence in [(50, crowd[50]), (110, SENTENCES[0])]:
        np.testing.assert_allclose(together[index], embed.encode(name, [sentence])[0], atol=1e-5)


def test_long_sentences_are_cut_and_special_tokens_are_text():
    long = " ".join([SENTENCES[0]] * 100)
    vectors = Embedder()("minilm", [long, "[SEP]", "[ sep ]", *SENTENCES])
    assert (vectors[3:] @ vectors[0]).argmax() == 0
    np.testing.assert_allclose(vectors[1], vectors[2], atol=1e-5)


@pytest.mark.parametrize(("sentence", "cause"), [(" \n", "2 is empty"), ("\udcff", "UTF-8")])
def test_unusable_sentences(sentence, cause):
    with pytest.raises(InputError, match=cause):
        Embedder()("minilm", ["fine", sentence])


def test_names_and_widths():
    embed = Embedder()
    assert embed("generated", ["open door"]).shape == (1, embed.width("generated"))
    assert embed("siglip2-base", []).shape == (0, 768)
    assert embed.revisions == {}
    with pytest.raises(InputError, match="Did you mean 'minilm'"):
        embed.width("minlm")


def test_a_copy_of_the_hub_counts_as_the_hub(folder, monkeypatch):
    hub = Embedder()
    expected = hub("minilm", SENTENCES)
    monkeypatch.setenv("TLRR_ENCODERS", str(folder.parent))
    local = Embedder(json.loads(json.dumps(hub.revisions)))
    np.testing.assert_array_equal(local.encode("minilm", sorted(SENTENCES)), expected)
    assert local.revisions == hub.revisions

    alter(folder)
    with pytest.raises(InputError, match="other minilm weights"):
        Embedder(hub.revisions)("minilm", SENTENCES)


def test_other_weights_get_their_own_cache_and_pin(folder):
    expected = Embedder()("minilm", SENTENCES)
    alter(folder)
    local = Embedder({"minilm": {"model": str(folder)}})
    assert np.abs(local("minilm", SENTENCES) - expected).max() > 1e-3
    alter(folder)
    with pytest.raises(InputError, match="other minilm weights"):
        Embedder(local.revisions)("minilm", SENTENCES)


@pytest.mark.parametrize("name", [catalog.WEIGHTS, "config.json", "tokenizer.json"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    (folder / name).write_text("{ oops")
    with pytest.raises(InputError, match=name):
        Embedder({"minilm": {"model": str(folder)}})("minilm", SENTENCES)
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name}, which does not exist"):
        Embedder({"minilm": {"model": str(folder)}})("minilm", SENTENCES)


def test_an_empty_or_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    vectors = dict(zip(SENTENCES, np.random.default_rng(0).random((3, 384), "f"), strict=True))
    encoded = []

    def encode(self, name, sentences):
        encoded.extend(sentences)
        return np.stack([vectors[sentence] for sentence in sentences])

    monkeypatch.setattr(Embedder, "encode", encode)
    expected = Embedder()("minilm", SENTENCES)
    (cache,) = (tmp_path / "cache" / "sentences").iterdir()
    whole = cache.read_bytes()
    overwritten = [whole[:at] + b"\xfe" * 40 + whole[at + 40 :] for at in range(0, len(whole), 97)]
    for content in b"", b"damaged" * 1000, whole[: len(whole) // 2], *overwritten:
        cache.write_bytes(content)
        np.testing.assert_array_equal(Embedder()("minilm", SENTENCES), expected)
        encoded.clear()
        np.testing.assert_array_equal(Embedder()("minilm", SENTENCES), expected)
        assert not encoded


def test_both_of_siglips_tokenizer_files_give_the_same_ids(tmp_path):
    source = catalog.resolve("siglip2-base", catalog.TEXT_ENCODERS)
    (tmp_path / "tokenizer.json").symlink_to(source.file("tokenizer.json"))
    texts = [
        "the baby's 12 toys",
        "开门 👍🏽 élève",
        "<eos> <pad>",
        *("a " * n + "b" for n in (62, 63)),
    ]
    ids = tokenizing.read(source, 64)(texts)
    assert ids == tokenizing.read(dataclasses.replace(source, folder=tmp_path), 64)(texts)
    assert [is_cut for _, is_cut in ids] == [False] * 4 + [True]
