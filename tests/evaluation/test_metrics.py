import numpy as np
import pytest

from tlrr_jax.evaluation import intervals, metrics
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query
from tlrr_jax.run import calibration


def query(*truths, video="v", duration=100):
    return Query("id", video, "sentence", truths, duration)


def test_metrics_by_hand():
    queries = [query((0, 10)), query((0, 10), (50, 60)), query((0, 10))]
    ranked = metrics.pad([[(0, 5), (0, 9)], [(20, 30), (50, 60), (51, 60), (0, 10)], []])
    values = metrics.per_query(queries, ranked)
    assert values["R1@0.5"].tolist() == [100, 0, 0]
    assert values["R5@0.7"].tolist() == [100, 100, 0]
    assert values["mIoU"].tolist() == [50, 0, 0]
    # The second query hits at ranks 2 and 4; rank 3 finds its span already claimed.
    assert values["mAP@0.75"].tolist() == [50, 50, 0]
    assert metrics.per_query(queries, ranked, strict=True)["R1@0.5"].tolist() == [0, 0, 0]


def test_intervals_count_videos_not_queries():
    hits = 100.0 * (np.random.default_rng(0).random(400) < 0.5)
    sources = [str(index) for index in range(400)]
    low, high = intervals.bootstrap({"x": hits}, sources)["x"]
    assert high - low == pytest.approx(2 * 1.96 * 50 / 20, rel=0.1)
    repeated = intervals.bootstrap({"x": hits.repeat(5)}, np.repeat(sources, 5))["x"]
    assert repeated == [low, high]


@pytest.mark.parametrize("paired", [False, True])
def test_intervals_of_a_few_videos_cover_the_truth(paired):
    random, sources = np.random.default_rng(0), np.repeat(list("abcdef"), 3)
    hits = 100.0 * (random.random((2, 400, 18)) < random.beta(2.4, 0.6, (400, 6)).repeat(3, axis=1))
    trials, truth = (hits[0] - 0.5 * hits[1], 40) if paired else (hits[0], 80)
    found = intervals.bootstrap(dict(enumerate(trials)), sources, paired=paired).values()
    assert 0.93 < np.mean([low <= truth <= high for low, high in found]) < 1


def test_the_fixed_window_is_the_usual_place_on_each_videos_clock():
    train = [query((25, 50))] * 3 + [query((80, 100))]
    [[best, *_]] = fixed_window.predict(fixed_window.fit(train), [query((0, 1), duration=40)], 5)
    assert metrics.per_query([query((10, 20))], best[None, None])["R1@0.7"] == 100


def test_platt_scaling_recovers_a_known_curve():
    rng = np.random.default_rng(0)
    logits = rng.normal(3, 2, 20000)
    fitted = calibration.fit(
        logits[:, None], rng.random(20000) < 1 / (1 + np.exp(2 - 0.5 * logits))
    )
    assert fitted == pytest.approx([0.5, -2], abs=0.08)


def test_a_scaling_within_its_standard_error_is_dropped_and_a_large_one_kept():
    assert calibration.Scaling(0.9, -0.1).beyond_chance(300) == calibration.Scaling()
    kept = calibration.Scaling(0.5, -3).beyond_chance(576)
    assert (kept.slope, kept.offset) == pytest.approx((0.52, -2.997), abs=1e-3)


def test_scores_that_say_nothing_are_not_calibrated():
    outcomes = np.arange(100) < 50
    rising = np.arange(100.0)[:, None]
    assert calibration.fit(rising, outcomes) is None
    assert calibration.fit(np.ones((100, 1)), outcomes) is None
    assert calibration.fit(-rising[:55], outcomes[:55]) is None
