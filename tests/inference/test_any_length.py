"""Events of seconds and of minutes in hours of generated footage, with no flag set."""

import tracemalloc

import numpy as np
import pytest

import tlrr_jax
from tests.inference.footage import OTHERS, SENTENCE, footage, overlap
from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated
from tlrr_jax.run import results


@pytest.fixture(scope="module")
def zero_shot():
    return Localizer.zero_shot("generated")


def ends(moments):
    return [(moment.start, moment.end) for moment in moments]


def test_two_seconds_and_ten_minutes_in_the_same_hour(zero_shot):
    rows = footage(3600, (3001, 3003))
    rows[900:1500] += generated.embed([OTHERS[0]])
    video = zero_shot.encode(rows, 3600)
    for sentence, event in (SENTENCE, (3001, 3003)), (OTHERS[0], (900, 1500)):
        best = zero_shot.locate(video, sentence)[0]
        assert overlap(best, event) > 0.9 and best.found


@pytest.mark.parametrize("seconds", [8, 60, 900])
def test_an_event_that_fills_the_clip_is_the_whole_clip(zero_shot, seconds):
    video = zero_shot.encode(footage(seconds, (0, seconds)), seconds)
    assert overlap(zero_shot.locate(video, SENTENCE)[0], (0, seconds)) > 0.95


def test_an_answer_ends_on_the_cuts_around_it(zero_shot):
    scenes = [footage(217, seed=1), footage(23, (0, 23), seed=2), footage(301, seed=3)]
    video = zero_shot.encode(np.concatenate(scenes), 541)
    assert ends(zero_shot.locate(video, SENTENCE, top=1)) == [(217, 240)]


def test_a_window_bounds_what_the_model_reads():
    localizer = Localizer.zero_shot("generated", window=20)
    video = localizer.encode(footage(600, (300, 308)), 600)
    assert np.diff(localizer.score_map(video, SENTENCE).windows).max() <= 20
    assert overlap(localizer.locate(video, SENTENCE)[0], (300, 308)) > 0.7


def test_the_first_answers_do_not_depend_on_how_many_are_asked_for(zero_shot):
    video = zero_shot.encode(footage(2000, (100, 108), (900, 930), (1500, 1504)), 2000)
    few, many = (zero_shot.locate(video, SENTENCE, top) for top in (3, 200))
    assert ends(few) == ends(many[:3])


def test_every_occurrence_comes_once_and_in_order(zero_shot):
    events = [(10, 16), (20, 26), (300, 420), (700, 703)]
    video = zero_shot.encode(footage(900, *events), 900)
    np.testing.assert_allclose(ends(zero_shot.find_all(video, SENTENCE)), events, atol=1)
    joined = zero_shot.find_all(video, SENTENCE, join=6)
    np.testing.assert_allclose(ends(joined), [(10, 26), *events[2:]], atol=1)
    candidates = np.array(ends(zero_shot.find_all(video, SENTENCE, min_confidence=0)))
    assert len(candidates) > len(events) and (np.diff(candidates.ravel()) > 0).all()
    assert zero_shot.find_all(zero_shot.encode(footage(900), 900), SENTENCE) == []


def test_memory_is_linear_in_a_videos_length(zero_shot):
    def peak(seconds):
        video = zero_shot.encode(footage(seconds, (50, 58)), seconds)
        tracemalloc.start()
        zero_shot.locate(video, SENTENCE)
        zero_shot.find_all(video, SENTENCE)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(600)  # Compiles.
    assert peak(16_000) < 5 * peak(4000)


def test_a_run_learns_seconds_in_long_videos_and_reports_what_locate_gives(tmp_path):
    random, lines = np.random.default_rng(0), ["video,start,end,duration,query,split"]
    for number in range(40):
        rows, split = footage(900, seed=number), "test" if number < 4 else "train"
        for part, sentence in enumerate(random.permutation([SENTENCE, *OTHERS])):
            start = 180 * part + random.integers(170)
            end = start + random.integers(4, 8)
            rows[start:end] += generated.embed([sentence])
            lines.append(f"v{number},{start},{end},900,{sentence},{split}")
        np.save(tmp_path / f"v{number}.npy", rows)
    (tmp_path / "moments.csv").write_text("\n".join(lines))
    overrides = {
        "data.annotations": str(tmp_path / "moments.csv"),
        "data.features": str(tmp_path),
        "model.sentence_encoder": "generated",
        "train.steps": 100,
        "train.validations": 1,
        "train.refit": False,
    }
    run = tlrr_jax.train("custom", overrides=overrides, workdir=tmp_path / "run")
    assert run.results.splits["test"]["R1@0.5"] >= 80

    localizer = Localizer.load(run)
    for answer in results.read_answers(tmp_path / "run", "test"):
        video = localizer.encode(np.load(tmp_path / f"{answer.query.video}.npy"), 900)
        moments = localizer.locate(video, answer.query.sentence, top=3)
        np.testing.assert_allclose(ends(moments), np.array(answer.spans)[:3, :2], atol=1e-3)
        assert moments[0].confidence == pytest.approx(answer.confidence, abs=1e-3)


def test_a_slide_that_matches_faintly_is_answered_whole_and_not_by_its_cut(zero_shot):
    slides = np.random.default_rng(0).standard_normal((3, 64)) / 8
    slides[1] += 0.25 * generated.embed([SENTENCE])[0]
    video = zero_shot.encode(np.repeat(slides, [20, 15, 25], axis=0), 60)
    assert overlap(zero_shot.locate(video, SENTENCE)[0], (20, 35)) > 0.9
