import dataclasses

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from tlrr_jax import spans
from tlrr_jax.data_prep import generated
from tlrr_jax.errors import InputError
from tlrr_jax.models import building, inputs
from tlrr_jax.models.contract import Batch, Queries
from tlrr_jax.models.tlrr.model import Tlrr, TlrrSettings
from tlrr_jax.records import FeatureDescription, Query
from tlrr_jax.rewording import other_articles
from tlrr_jax.run.supports import Supports, true_fractions

QUERIES, VIDEOS = generated.world()
TRAIN, SEEN, UNSEEN = (
    [query for query in QUERIES if query.split == split] for split in ("train", "seen", "unseen")
)


def embed(encoder, sentences):
    return generated.embed(sentences)


def build(train, rows, space, width=generated.WIDTH, **keys):
    features = FeatureDescription(width, space, 1.0)
    settings = Tlrr.fit_settings(TlrrSettings(**keys), train, features)
    model = building.new_model("tlrr", settings, features, (), lambda _: generated.WIDTH, 0)
    model.initialize(train, rows, embed)
    return model, Supports.build(model, train, rows, embed)


def batch_of(model, supports, queries, rows=VIDEOS.get):
    videos = [model.prepare_video(rows(query.video), query.seconds) for query in queries]
    asked = Queries(
        model.prepare_text([query.sentence for query in queries], embed),
        np.array([query.seconds for query in queries], np.float32),
        supports.sources([query.video for query in queries]),
        np.zeros(len(queries), bool),
    )
    asked = asked._replace(text=asked.text | model.consult(asked, supports.bank()))
    return Batch(inputs.stack(videos), asked, true_fractions(queries))


@nnx.jit
def predict(model, batch, bank):
    return model.predict(model.encode_video(batch.video), batch.queries, model.precompute(bank, 1))


def answer(model, supports, queries):
    return jax.device_get(predict(model, batch_of(model, supports, queries), supports.bank()))


def recall(model, supports, queries):
    found = answer(model, supports, queries)
    best = found.spans[0, found.scores.argmax(axis=1)]
    return spans.is_hit(spans.iou(best, true_fractions(queries)[:, 0]), 0.5).mean()


@pytest.fixture(scope="module")
def trained():
    """On features with no text side, so that all it knows of an event comes from supports."""
    model, supports = build(TRAIN, VIDEOS.get, "none")
    examples, bank, steps = batch_of(model, supports, TRAIN), supports.bank(), 120
    graph, params, fitted = nnx.split(model, nnx.Param, ...)
    optimizer = model.optimizer(1e-2, steps)

    @jax.jit
    def step(params, state, batch, seed):
        def loss(params):
            return nnx.merge(graph, params, fitted).loss(batch, bank, jax.random.key(seed))

        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    state = jax.jit(optimizer.init)(params)
    for seed, rows in enumerate(np.random.default_rng(0).integers(len(TRAIN), size=(steps, 32))):
        batch = jax.tree.map(lambda array, rows=rows: array[rows], examples)
        params, state = step(params, state, batch, seed)
    return nnx.merge(graph, params, fitted), supports


def test_supports_carry_seen_and_unseen_events(trained):
    assert recall(*trained, SEEN) > 0.65
    assert recall(*trained, UNSEEN) > 0.45  # A fixed window reaches 0.24.


def test_presence_is_lower_in_another_video(trained):
    moved = [
        dataclasses.replace(other, sentence=query.sentence)
        for query, other in zip(SEEN, SEEN[10:] + SEEN[:10], strict=True)
    ]
    assert np.mean(answer(*trained, SEEN).presence > answer(*trained, moved).presence) > 0.65


def test_an_answer_ignores_the_rest_of_its_batch(trained):
    mixed = answer(*trained, SEEN[:1] + UNSEEN[1:])
    np.testing.assert_allclose(mixed.scores[0], answer(*trained, SEEN).scores[0], atol=1e-6)


def test_nothing_comes_from_the_querys_own_video(trained):
    model, supports = trained
    queries = TRAIN[:1] * len(SEEN)
    batch, bank = batch_of(model, supports, queries), supports.bank()
    own = (bank.source == batch.queries.source[0])[:, None]
    changed = bank._replace(
        moment={name: np.where(own, 9, array) for name, array in bank.moment.items()},
        spans=np.where(own, np.float32([0, 1]), bank.spans),
    )
    found = predict(model, batch, bank)
    jax.tree.map(np.testing.assert_array_equal, found, predict(model, batch, changed))
    assert not own[found.supports[0]].any()


def test_added_supports_are_used_without_training(trained):
    model, supports = trained
    examples, others = UNSEEN[::2], UNSEEN[1::2]
    grown = supports + Supports.build(model, examples, VIDEOS.get, embed)
    found = answer(model, grown, others)
    assert np.mean(found.supports[:, 0] >= len(TRAIN)) > 0.5
    assert (np.diff(found.support_weights) <= 0).all()


def test_by_default_wording_and_the_supports_places_change_no_answer(trained):
    model, supports = trained
    batch, bank = batch_of(model, supports, SEEN), supports.bank()
    lengths = np.diff(bank.spans)
    at_the_start = bank._replace(spans=np.hstack([0 * lengths, lengths]))
    expected = predict(model, batch, bank).chances
    np.testing.assert_allclose(predict(model, batch, at_the_start).chances, expected, atol=1e-5)
    reworded = [dataclasses.replace(q, sentence=other_articles(q.sentence)) for q in SEEN]
    assert reworded != SEEN
    np.testing.assert_array_equal(answer(model, supports, reworded).chances, expected)


def test_the_shortcuts_are_settings():
    model, supports = build(TRAIN[:40], VIDEOS.get, "none", wording=True, position=True)
    keys = model.prepare_text(["a person opens a box", "person opens a box"], embed)["key"]
    assert np.abs(np.diff(keys[:, generated.WIDTH :], axis=0)).max() > 0.1
    assert batch_of(model, supports, SEEN[:2]).queries.text["seen_starts"].any()
    blind = Tlrr.fit_settings(TlrrSettings(use_video=False, wording=False), TRAIN, model.features)
    assert blind.position and not blind.wording


def test_with_a_text_side_supports_count_only_once_one_has_the_querys_verb():
    model, supports = build(TRAIN[:40], VIDEOS.get, generated.NAME)
    asked = [dataclasses.replace(SEEN[0], sentence=s) for s in ("he kicks a box", "a red box")]

    def is_used(supports):
        return batch_of(model, supports, asked).queries.text["seen_prototype"].any(axis=1).tolist()

    example = dataclasses.replace(TRAIN[50], sentence="a person kicked the bag")
    assert is_used(supports) == [False, True]
    assert is_used(supports + Supports.build(model, [example], VIDEOS.get, embed)) == [True, True]


def test_the_scan_follows_supports_only_as_far_as_one_is_alike():
    model, supports = build(TRAIN, VIDEOS.get, generated.NAME)
    asked = [SEEN[0], dataclasses.replace(SEEN[0], sentence="zebras")]
    queries, bank = batch_of(model, supports, asked).queries, supports.bank()
    opposite = bank._replace(moment=bank.moment | {"look": -bank.moment["look"]})
    lead = nnx.jit(lambda model, bank: model.lead(queries, model.precompute(bank, 1)))
    seen, novel = np.linalg.norm(lead(model, bank) - lead(model, opposite), axis=1)
    assert novel == 0 < seen


def test_with_few_labels_an_untrained_network_answers_as_zero_shot_does():
    model, supports = build(TRAIN[:6], VIDEOS.get, generated.NAME)
    assert model.settings.zero_shot_share == 0.96
    batch = batch_of(model, supports, SEEN)
    alone, blended = (predict(each, batch, supports.bank()) for each in (model.zero_shot, model))
    best = (found.spans[0, found.scores.argmax(axis=1)] for found in (alone, blended))
    assert np.mean(spans.iou(*best) > 0.7) > 0.8
    assert Tlrr.fit_settings(TlrrSettings(), TRAIN * 2, model.features).zero_shot_share == 0.2


def test_degenerate_data_gives_a_finite_loss_and_answers():
    videos = {"blank": np.zeros((9, 64)), "still": np.ones((1, 64)), "plain": VIDEOS["video000"]}
    train = [
        Query("a", "blank", "", ((0.0, 0.0),), 9.0),
        Query("b", "still", "?", ((0.0, 0.1),), 0.1),
        Query("c", "plain", "opens", ((30.0, 30.0),), 30.0),
    ]
    gradient = nnx.jit(nnx.value_and_grad(Tlrr.loss))
    for rows in (videos.get, lambda video: videos[video] * 0):
        model, supports = build(train, rows, generated.NAME)
        batch, bank = batch_of(model, supports, train, rows), supports.bank()
        results = gradient(model, batch, bank, jax.random.key(0)), predict(model, batch, bank)
        assert all(np.isfinite(array).all() for array in jax.tree.leaves(results))


def test_wide_features_keep_their_main_directions():
    random = np.random.default_rng(0)
    mixing = random.standard_normal((generated.WIDTH, 1500))
    model, _ = build(TRAIN[:90], lambda video: VIDEOS[video] @ mixing, "none", 1500)
    clips = model.prepare_video(VIDEOS[SEEN[0].video] @ mixing, 30.0)["clips"]
    assert clips.shape == (32, 256)
    assert (clips**2).sum(axis=1).mean() == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("keys", [{"clips": 1}, {"clips": 10**6}, {"supports": -1}, {"width": 0}])
def test_impossible_settings_are_refused(keys):
    with pytest.raises(InputError, match=f"model.{next(iter(keys))}"):
        building.settings_from({"name": "tlrr", **keys})
