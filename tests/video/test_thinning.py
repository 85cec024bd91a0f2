import numpy as np
import pytest

from tlrr_jax import Localizer
from tlrr_jax.encoders import int8
from tlrr_jax.video import thinning
from tlrr_jax.video.extraction import Extractor


def thin(levels):
    """The positions of the frames that are encoded, and all places. A frame is one grey level."""
    places = []
    given = thinning.thinned(range(len(levels)), lambda at: np.array([levels[at]], float), places)
    return list(given), places


@pytest.mark.parametrize(
    ("levels", "encoded", "places"),
    [
        ([7], [0], [0]),
        ([0, 10], [0, 1], [0, 1]),
        ([0, 10, 20, 25, 40], [0, 2, 4], [0, 0.5, 1, 1.25, 2]),
        ([0, 50, 100, 150], [0, 1, 2, 3], [0, 1, 2, 3]),
        ([0, 0, 0, 200, 200, 200], [0, 4], [0, 0, 0, 1, 1, 1]),
        ([0, 0, 200, 0, 0], [0, 2, 4], [0, 0, 1, 2, 2]),
        ([0, 1, 0, 1, 0], [0, 2, 4], [0, 0.5, 1, 1.5, 2]),
    ],
    ids=["one", "two", "slow", "fast", "a cut", "a shot of a second", "noise"],
)
def test_which_frames_are_encoded(levels, encoded, places):
    assert thin(levels) == (encoded, places)


def test_something_small_and_faint_in_a_still_picture_is_a_change():
    frames = np.zeros((4, 224, 224, 3), np.uint8)
    frames[2:, 100:108, 100:104] = 1
    places = []
    assert len(list(thinning.thinned(frames, thinning.thumbnail, places))) == 2
    assert places == [0, 0, 1, 1]


def test_filled_rows_are_unit_vectors_between_their_neighbours():
    rows = thinning.filled(np.eye(3, dtype=np.float16), [0, 0, 0.25, 1, 1.5, 2])
    expected = [[1, 0, 0], [1, 0, 0], [0.949, 0.316, 0], [0, 1, 0], [0, 0.707, 0.707], [0, 0, 1]]
    assert rows.dtype == np.float16
    np.testing.assert_allclose(rows, expected, atol=1e-3)


@pytest.fixture
def tiny(tiny_encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_ENCODERS", str(tiny_encoders))
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(int8, "is_fast_here", lambda: False)  # Random weights magnify rounding.


def slide(time):
    """Changes at 5 s and at 8 s."""
    random = np.random.default_rng(int(time >= 5) + int(time >= 8))
    return random.integers(0, 256, (3, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)


@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("times", [np.arange(120) / 10, [0, 5, 8, 11.9]], ids=["even", "uneven"])
def test_quick_rows_of_slides_are_the_exact_ones_and_are_cached_apart(write_video, tmp_path, times):
    path = write_video(tmp_path / "slides.mp4", times, slide, qp="0")
    exact, quick = Extractor("clip-b32"), Extractor("clip-b32", quick=True)
    expected, rows = np.float32(exact(path).rows), quick(path).rows
    assert quick.encoded and quick.recipe != exact.recipe
    assert (rows * expected).sum(axis=1).min() > 0.99
    assert np.flatnonzero(np.diff(rows, axis=0).any(axis=1)).tolist() == [4, 7]


@pytest.mark.usefixtures("tiny")
def test_int8_has_a_recipe_of_its_own_and_is_for_quick_rows_alone(monkeypatch):
    quick, exact = Extractor("clip-b32", quick=True).recipe, Extractor("clip-b32").recipe
    monkeypatch.setattr(int8, "is_fast_here", lambda: True)
    assert Extractor("clip-b32", quick=True).recipe != quick
    assert Extractor("clip-b32").recipe == exact


@pytest.mark.usefixtures("tiny")
def test_a_search_is_quick_also_once_saved_unless_it_is_given_a_rate(tmp_path):
    Localizer.zero_shot("clip-b32").save(tmp_path / "run")
    assert Localizer.zero_shot("clip-b32").extractor.quick
    assert Localizer.load(tmp_path / "run").extractor.quick
    assert not Localizer.zero_shot("clip-b32", fps=1).extractor.quick
