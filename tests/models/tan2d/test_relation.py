import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax.models import inputs
from tlrr_jax.models.tan2d.relation import Relation
from tlrr_jax.records import Query

WIDTH, CLIPS, EVENTS = 48, 8, 4


def world(strength):
    """200 videos, each of its own room. One quarter of each shows an event, this plainly."""
    random = np.random.default_rng(0)
    looks, rows, queries = random.normal(size=(EVENTS, WIDTH)), {}, []
    for number in range(200):
        video = 5 * random.normal(size=WIDTH) + random.normal(size=(CLIPS, WIDTH))
        start, event = 2 * random.integers(4), number % EVENTS
        video[start : start + 2] += strength * looks[event]
        rows[f"v{number}"] = video.astype(np.float32)
        queries.append(Query(str(number), f"v{number}", str(event), ((start, start + 2),), CLIPS))
    return queries, rows


def embed(_, sentences):
    return np.eye(EVENTS, dtype=np.float32)[list(map(int, sentences))]


def matches_inside(strength, support_shift, *, training):
    """The mean match inside the fitted videos' moments, each with another video's support."""
    queries, rows = world(strength)
    relation = Relation(WIDTH, 2, "float32", nnx.Rngs(0))
    relation.fit(queries, rows.get, embed, "any")
    relation.channels.kernel.set_value(np.float32([[1, -1], [0, 0], [0, 0], [0, 0]]))
    relation.channels.bias.set_value(np.zeros(2, np.float32))
    videos = inputs.stack([relation.prepare_video(video, CLIPS) for video in rows.values()])
    supports = [relation.describe(rows[query.video], CLIPS, query.spans[0]) for query in queries]
    relate = jax.jit(Relation.__call__, static_argnames="training")
    channels = relate(relation, videos, np.roll(supports, support_shift, 0), training=training)
    match = np.asarray(channels) @ [1, -1]
    return np.mean([row[slice(*query.spans[0])] for row, query in zip(match, queries, strict=True)])


def test_a_support_from_another_room_matches_its_own_event_best():
    own, other = (matches_inside(0.7, shift, training=True) for shift in (EVENTS, 1))
    assert own > 1 and own > 2 * abs(other)


def test_training_never_sees_a_match_that_only_the_fit_remembers():
    assert matches_inside(0, EVENTS, training=False) > 0.3
    assert matches_inside(0, EVENTS, training=True) == pytest.approx(0, abs=0.15)


def test_one_still_video_of_one_row_gives_finite_numbers():
    rows, relation = np.zeros((1, 3), np.float32), Relation(3, 2, "float32", nnx.Rngs(0))
    relation.fit([Query("q", "v", "0", ((0, 1),), 1)], lambda _: rows, embed, "any")
    video = inputs.stack([relation.prepare_video(rows, CLIPS)])
    relate = jax.jit(Relation.__call__, static_argnames="training")
    support = relation.describe(rows, 1, (0, 1))[None]
    assert np.isfinite(relate(relation, video, support, training=True)).all()
