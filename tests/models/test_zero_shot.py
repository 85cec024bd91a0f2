import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax import spans
from tlrr_jax.data_prep import generated
from tlrr_jax.errors import InputError
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Queries
from tlrr_jax.models.zero_shot import ZeroShot, ZeroShotSettings
from tlrr_jax.records import FeatureDescription

SENTENCE = "someone opens the door"


def build(space=generated.NAME):
    features = FeatureDescription(generated.WIDTH, space, 1.0)
    return ZeroShot(ZeroShotSettings(), features, (), text_width=None, rngs=nnx.Rngs(0))


@pytest.fixture(scope="module")
def locate():
    model = build()
    text = model.prepare_text([SENTENCE], lambda _, sentences: generated.embed(sentences))

    @jax.jit
    def predict(video, duration):
        queries = Queries(text, duration, np.array([-1]), np.array([False]))
        return model.predict(model.encode_video(video), queries, model.precompute(None, 1))

    def call(rows, duration):
        found = predict(inputs.stack([model.prepare_video(rows, duration)]), np.array([duration]))
        return jax.tree.map(lambda array: np.asarray(array)[0], found)

    return call


def video(rows, start=0, end=0):
    random = np.random.default_rng(0)
    frames = random.standard_normal(generated.WIDTH) + random.standard_normal((rows, 64))
    frames[start:end] += 8 * generated.embed([SENTENCE])
    return frames.astype(np.float32)


@pytest.mark.parametrize(
    ("rows", "duration", "start", "end"), [(30, 30, 9, 17), (150, 300, 40, 100), (72, 18, 36, 60)]
)
def test_finds_an_event_of_any_length(locate, rows, duration, start, end):
    found = locate(video(rows, start, end), duration)
    best = found.scores.argmax()
    assert spans.iou(found.spans[best], np.array([start, end]) / rows) >= 0.7
    assert found.confidence[best] > 0.7


def test_the_scale_of_features_does_not_matter(locate):
    rows = video(30, 9, 17)
    np.testing.assert_allclose(locate(rows, 30).scores, locate(rows / 1000, 30).scores, atol=1e-4)


@pytest.mark.parametrize("rows", [np.zeros((30, 64)), np.ones((30, 64)), video(1)])
def test_videos_without_change_give_finite_answers(locate, rows):
    found = locate(rows, 30)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(found))
    assert found.scores.min() >= 0


def test_features_without_a_text_side_are_refused():
    with pytest.raises(InputError, match="no text side"):
        build("none")
