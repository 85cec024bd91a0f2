import numpy as np
import pytest

from tests.inference.footage import SENTENCE, footage, overlap
from tlrr_jax import Localizer
from tlrr_jax.inference.library import shortlist, sketches
from tlrr_jax.inference.search import Search


@pytest.fixture(scope="module")
def library():
    localizer = Localizer.zero_shot("generated")
    rows = [footage(150, seed=seed) for seed in range(100)]
    rows[70], rows[30] = footage(150, (40, 60), seed=70), footage(1200, (800, 830), seed=30)
    videos = [localizer.encode(part, len(part), name=str(k)) for k, part in enumerate(rows)]
    return localizer, videos


def test_the_first_pass_reads_few_videos_and_answers_as_reading_all_does(library, monkeypatch):
    localizer, videos = library
    [of_each] = localizer.locate_all(videos, [SENTENCE], per_video=True)
    best = sorted(of_each, key=lambda moment: -moment.score)[0]
    judged, questions = [], Search.questions
    monkeypatch.setattr(Search, "questions", lambda *a: judged.append(a[1]) or questions(*a))
    [moments] = localizer.locate_all(videos, [SENTENCE])
    assert len(judged) < 40
    assert (moments[0].video, moments[0].start, moments[0].end) == (
        best.video,
        best.start,
        best.end,
    )
    assert {moment.video for moment in moments[:2]} == {"30", "70"}
    assert len({moment.video for moment in moments}) >= 4  # Not one moment with five ends.
    assert overlap(moments[0], {"70": (40, 60), "30": (800, 830)}[moments[0].video]) > 0.7


def test_the_answer_does_not_depend_on_how_the_videos_come(library, monkeypatch):
    localizer, videos = library
    sentences = [SENTENCE, "a dog barks"]
    expected = localizer.locate_all(videos, sentences)
    assert localizer.locate_all(videos, sentences) == expected
    monkeypatch.setattr(shortlist, "_VALUES_HELD", 64 * 150 * 13)
    assert Localizer.zero_shot("generated").locate_all(iter(videos), sentences) == expected


def test_a_brief_shot_keeps_a_pool_of_its_own():
    random = np.random.default_rng(0)
    scene, shot = random.standard_normal((2, 64))
    rows = scene + 0.1 * random.standard_normal((600, 64))
    rows[301:303] = shot
    sketch = sketches.sketch(rows, 600)
    assert len(sketch.codes) < 80
    assert sketches.products(sketch, shot[None] / np.linalg.norm(shot)).max() > 0.99


@pytest.mark.parametrize(("rows", "seconds"), [(1, 0.04), (2, 900), (500, 1), (7, 7)])
def test_any_video_has_a_sketch_of_unit_rows(rows, seconds):
    sketch = sketches.sketch(footage(rows), seconds)
    assert 1 <= len(sketch.codes) <= rows
    np.testing.assert_allclose(np.linalg.norm(sketch.restored(), axis=1), 1, atol=0.02)
