import jax.numpy as jnp
import numpy as np
import pytest

from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.frame_tower import FrameTower
from tlrr_jax.encoders.preprocessing import Preprocessing
from tlrr_jax.encoders.text import Embedder

SENTENCES = [
    "a person opens the fridge",
    "a person opens the door.",
    "The BABY's toy",
    "человек открывает дверь",
    " ".join(["she walks on and on"] * 100),
]


def unit(tensor):
    array = tensor.detach().numpy()
    return array / np.linalg.norm(array, axis=1, keepdims=True)


def real(loader, name):
    encoder = catalog.TEXT_ENCODERS[name]
    catalog.resolve(name, catalog.TEXT_ENCODERS).json("config.json")  # Sets the hub up as we do.
    return loader.from_pretrained(encoder.model, revision=encoder.revision)


def randomised(model):
    """Default initialisation has zero biases and unit scales, which would hide mistakes."""
    import torch

    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model.eval()


def test_minilm(transformers):
    tokenizer = real(transformers.AutoTokenizer, "minilm")
    batch = tokenizer(SENTENCES, padding=True, truncation=True, max_length=256, return_tensors="pt")
    states = real(transformers.AutoModel, "minilm")(**batch).last_hidden_state
    expected = unit((states * batch.attention_mask[..., None]).sum(1))
    np.testing.assert_allclose(Embedder().encode("minilm", SENTENCES), expected, atol=1e-5)


def test_clip_text(transformers):
    tokenizer = real(transformers.AutoTokenizer, "clip-b32")
    batch = tokenizer(SENTENCES, padding=True, truncation=True, return_tensors="pt")
    output = real(transformers.AutoModel, "clip-b32").get_text_features(**batch)
    ours = Embedder().encode("clip-b32", SENTENCES)
    np.testing.assert_allclose(ours, unit(output.pooler_output), atol=1e-5)


@pytest.mark.parametrize(("name", "pad"), [("siglip2-base", "<pad>"), ("siglip-base", "</s>")])
def test_siglip_text_and_frames(transformers, images, name, pad):
    source = catalog.resolve(name, catalog.FRAME_ENCODERS)
    model = real(transformers.AutoModel, name).requires_grad_(False)
    # SigLIP 1's own tokenizer class needs sentencepiece.
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(source.file("tokenizer.json")), pad_token=pad
    )
    lowered = [sentence.lower() for sentence in SENTENCES[2:]]
    ids = tokenizer(
        lowered, padding="max_length", max_length=64, truncation=True, return_tensors="pt"
    ).input_ids
    expected = unit(model.get_text_features(ids).pooler_output)
    np.testing.assert_allclose(Embedder().encode(name, SENTENCES[2:]), expected, atol=1e-5)

    pixels = real(transformers.SiglipImageProcessorPil, name)(images[:2], return_tensors="pt")
    expected = unit(model.get_image_features(**pixels).pooler_output)
    for dtype, least_cosine in (jnp.bfloat16, 0.999), (jnp.int8, 0.99):
        (ours,) = FrameTower(source, dtype)(map(Preprocessing.read(source), images[:2]))
        assert (ours * expected).sum(axis=1).min() > least_cosine


@pytest.mark.parametrize("name", ["clip-b32", "siglip-base"])
def test_a_random_frame_tower_from_a_folder(transformers, images, tmp_path, name):
    tiny = {"num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 24}
    text = tiny | {"hidden_size": 16, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    vision = tiny | {"image_size": 48, "patch_size": 16}
    if name == "clip-b32":
        vision["hidden_size"] = 32
        config = transformers.CLIPConfig(text_config=text, vision_config=vision)
        processor = transformers.CLIPImageProcessorPil(size=48, crop_size=48)
    else:
        config = transformers.SiglipConfig(text_config=text, vision_config=vision)
        processor = transformers.SiglipImageProcessorPil(size={"height": 48, "width": 48})
    model = randomised(transformers.AutoModel.from_config(config))
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    output = model.get_image_features(**processor(images, return_tensors="pt"))

    source = catalog.resolve(name, catalog.FRAME_ENCODERS, {"model": str(tmp_path)})
    batches = FrameTower(source, jnp.float32)(map(Preprocessing.read(source), images))
    np.testing.assert_allclose(np.concatenate(list(batches)), unit(output.pooler_output), atol=2e-5)
