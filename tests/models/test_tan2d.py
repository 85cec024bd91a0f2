import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax.data_prep.records import FeatureDescription
from tlrr_jax.models import building
from tlrr_jax.models.contract import Batch, Queries
from tlrr_jax.models.tan2d_official import described_settings, with_official_weights
from tlrr_jax.models.weights import weights_of, with_weights


def shapes_only(keys, feature_width, vocabulary):
    settings = building.settings_from({"name": "tan2d", **keys})
    features = FeatureDescription(feature_width, "none", 1.0)
    return building.new_model("tan2d", settings, features, vocabulary, len, seed=None)


def queries_of(text):
    count = len(text["words"])
    return Queries(text, np.ones(count), np.full(count, -1), np.zeros(count, bool))


def assert_close(ours, theirs):
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize("proposals", ["pool", "conv"])
@pytest.mark.parametrize("preset", ["charades", "activitynet"])
def test_matches_the_official_code(real_data, preset, proposals):
    official = np.load(real_data / "tan2d" / f"{preset}_{proposals}.npz")
    state, gradients = (
        {key.removeprefix(part): official[key] for key in official if key.startswith(part)}
        for part in ("weights/", "gradients/")
    )
    keys, feature_width = described_settings(state)
    vectors = official["words"].reshape(-1, keys["word_width"])
    model = shapes_only(
        keys | {"preset": preset, "map_conv": "spectral"}, feature_width, ["word"] * len(vectors)
    )
    weights = weights_of(with_official_weights(model, state)) | {"words/table": vectors}
    text = {"words": np.arange(len(vectors)).reshape(3, -1), "word_counts": official["word_counts"]}
    batch = Batch({"rows": official["clips"]}, queries_of(text), official["spans"][:, None])

    @jax.jit
    def outputs(weights, batch):
        current = with_weights(model, weights)
        moments, sentence = current.encode_video(batch.video), current.encode_text(text)
        logits = current.logits(moments, sentence, current.precompute(None, 32))
        return logits, jax.value_and_grad(
            lambda weights: with_weights(model, weights).loss(batch, None, None)
        )(weights)

    logits, (loss, found) = outputs(weights, batch)
    np.testing.assert_array_equal(model.cells.mask, official["mask"])
    assert_close(logits, official["logits"][:, model.cells.first, model.cells.last])
    assert_close(loss, official["loss"])
    expected = weights_of(with_official_weights(model, state | gradients), nnx.Param)
    for name in ("frames/kernel", "frames/bias", "map/kernels/0", "map/biases/0", "head/kernel"):
        assert_close(found[name], expected[name])
