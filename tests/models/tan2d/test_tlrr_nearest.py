import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax.models.contract import Bank, Queries
from tlrr_jax.models.tan2d.tlrr_nearest import NearestSettings, TlrrNearest
from tlrr_jax.records import FeatureDescription, Query

SMALL = {"width": 8, "samples": 8, "clips": 4, "kernel": 3, "depth": 1, "related": 2}
SETTINGS = NearestSettings(**SMALL, relation="product", unrelated_share=0.25)
# Sentences as directions in a plane: support 0 is the query's own, and later ones turn away.
ANGLES = np.radians([0, 20, 50, 60, 150, 170])


@pytest.fixture(scope="module")
def model():
    features = FeatureDescription(3, "none", 1.0)
    return nnx.jit(lambda: TlrrNearest(SETTINGS, features, (), text_width=len, rngs=nnx.Rngs(0)))()


@jax.jit
def predict(model, rows, queries, bank):
    return model.predict(model.encode_video({"rows": rows}), queries, model.precompute(bank, 4))


def answer(model, angles, sources, novel, bank_sources=range(6)):
    def text(angles):
        return {"sentence": np.stack([np.cos(angles), np.sin(angles)], axis=1)}

    random = np.random.default_rng(0)
    moments = {"mean": random.normal(size=(6, 3))}
    bank = Bank(text(ANGLES), moments, np.zeros((6, 2)), np.ones(6), np.array(bank_sources))
    queries = Queries(
        text(np.radians(angles)), np.ones(4), np.array(sources), np.array(novel, bool)
    )
    return predict(model, random.normal(size=(1, 8, 3)).repeat(4, axis=0), queries, bank)


def test_the_support_is_the_nearest_from_another_recording(model):
    found = answer(model, [0, 0, 0, 175], sources=[-1, 0, -1, -1], novel=[0, 0, 1, 0])
    assert found.supports[:, 0].tolist() == [0, 1, 2, 5]


def test_a_sentence_acts_only_through_its_support(model):
    scores = np.asarray(answer(model, [0, 5, 20, 50], sources=[-1] * 4, novel=[0] * 4).scores)
    np.testing.assert_allclose(scores[0], scores[1], atol=1e-7)
    assert np.abs(scores[0] - scores[2]).max() > 1e-5


def test_a_query_with_no_usable_support_is_still_answered(model):
    found = answer(model, [0] * 4, sources=[0, 0, 0, -1], novel=[0] * 4, bank_sources=[0] * 6)
    assert found.support_weights[:, 0].tolist() == [0, 0, 0, 1]
    assert np.isfinite(found.scores).all()


def test_training_draws_near_supports_and_a_share_of_unrelated_ones(model):
    similarity = np.tile(np.cos(ANGLES), (2000, 1))
    allowed = np.tile(np.arange(6) > 0, (2000, 1))
    draw = jax.jit(TlrrNearest.draw_supports)
    rows, unrelated = map(np.asarray, draw(model, similarity, allowed, jax.random.key(0)))

    assert set(rows[~unrelated]) == {1, 2}
    assert set(rows[unrelated]) == {4, 5}
    assert unrelated.mean() == pytest.approx(SETTINGS.unrelated_share, abs=0.03)


def test_a_support_is_the_mean_unit_row_of_its_moment(model):
    rows = np.array([[9, 0, 0], [0, 2, 0], [0, 0, 5], [7, 0, 0]], "f4")
    mean = model.prepare_support(rows, duration=8.0, span=(2.0, 6.0))["mean"]
    np.testing.assert_allclose(mean, [0, 0.5, 0.5], atol=1e-6)


@pytest.mark.parametrize(("relation", "init"), [("contrast", "scaled"), ("product", "published")])
def test_biases_never_drown_the_fitted_relation(relation, init):
    train = [Query("q", "v", "word", ((0, 1),))] * 5000
    assert TlrrNearest.fit_settings(NearestSettings(relation=relation), train, None).init == init
