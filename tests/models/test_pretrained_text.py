import jax
import numpy as np
import pytest

from tlrr_jax.data_prep import generated
from tlrr_jax.errors import InputError
from tlrr_jax.models import building, inputs
from tlrr_jax.models.contract import Batch, Queries
from tlrr_jax.models.pretrained_text import contrasts
from tlrr_jax.models.weights import weights_of, with_weights
from tlrr_jax.records import FeatureDescription

SMALL = {
    "tan2d": {"width": 8, "samples": 8, "clips": 4, "kernel": 1, "depth": 1},
    "scdm": {"width": 8, "head_width": 4, "length": 8, "levels": 1, "step_seconds": 1},
    "lgi": {"width": 32, "samples": 8, "phrases": 1, "blocks": 0, "kernel": 1, "output": "sigmoid"},
    "ctrl": {"width": 8, "hidden": 8, "fps": 32, "long_video": 8, "clips": 8},
}


def shapes(name, space, **keys):
    settings = building.settings_from({"name": name, **SMALL[name], **keys})
    features = FeatureDescription(generated.WIDTH, space, 1.0)
    return building.new_model(name, settings, features, (), lambda _: generated.WIDTH, seed=None)


@pytest.mark.parametrize("name", SMALL)
def test_a_baseline_reads_words_that_training_never_showed_and_their_match(name):
    model, random, asked = shapes(name, "generated", text="tower"), np.random.default_rng(0), []
    weights = {
        key: np.float32(random.normal(0, 0.3, array.shape) + 2 * key.endswith("/var"))
        for key, array in weights_of(model).items()
    }

    def embed(encoder, sentences):
        asked.append(encoder)
        return generated.embed(sentences)

    video = model.prepare_video(random.normal(size=(8, generated.WIDTH)).astype("f4"), 8.0)
    text = model.prepare_text(["opens a door", "lifts a box"], embed)
    queries = Queries(text, np.full(2, 8.0), np.arange(2), np.zeros(2, bool))
    batch = Batch(inputs.stack([video, video]), queries, np.float32([[[0, 0.5]], [[0.5, 1]]]))

    @jax.jit
    def run(weights):
        current = with_weights(model, weights)
        found = current.predict(
            current.encode_video(batch.video), queries, current.precompute(None, 2)
        )
        return found.scores + found.spans[..., 0], current.loss(batch, None, jax.random.key(0))

    scores, loss = run(weights)
    blind = run({key: array * ("match/" not in key) for key, array in weights.items()})
    assert asked == ["generated"]
    assert not np.allclose(*blind[0])
    assert not np.allclose(scores, blind[0])
    assert np.isfinite(loss) and loss != blind[1]


@pytest.mark.parametrize("name", SMALL)
def test_features_with_no_text_side_take_the_sentence_encoder_but_no_tower(name):
    model = shapes(name, "none", text="sentence", sentence_encoder="some")
    text = model.prepare_text(["opens"], lambda encoder, _: np.ones((1, 3)) * (encoder == "some"))
    assert all((array == 1).all() for array in text.values())
    assert not model.build_vocabulary(model.settings, ["opens"])
    with pytest.raises(InputError, match="needs features with a text side"):
        shapes(name, "none", text="tower")


@pytest.mark.parametrize("name", ["tan2d", "scdm"])
def test_word_vectors_that_would_go_unread_are_refused(name):
    with pytest.raises(InputError, match="reads no word vectors"):
        shapes(name, "none", text="sentence", glove="glove.txt")


def test_contrasts_ignore_padding_and_the_length_of_rows():
    rows = np.float32([[[3, 0], [0, 5], [9, 9]], [[1, 1], [1, 1], [1, 1]]])
    found = jax.jit(contrasts)(rows, np.array([[1, 1, 0], [1, 1, 1]], bool))
    np.testing.assert_allclose(found[0] * 2**0.5, [[1, -1], [-1, 1], [0, 0]], atol=1e-5)
    np.testing.assert_allclose(found[1], 0, atol=0.01)
