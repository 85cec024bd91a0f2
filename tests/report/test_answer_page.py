import dataclasses
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tlrr_jax.data_prep import generated
from tlrr_jax.inference.answers import Answer, Moment, ScoreMap
from tlrr_jax.inference.localizer import Localizer
from tlrr_jax.inference.request import Request
from tlrr_jax.report import answer_page, score_maps
from tlrr_jax.report.media import Media

SENTENCE = "a person opens the door"
BRIGHTNESS = """video => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(video, 0, 0, 1, 1);
  return pen.getImageData(0, 0, 1, 1).data[0];
}"""


@pytest.fixture(scope="module")
def localizer():
    return Localizer.zero_shot("generated")


def filmed(localizer, path, seconds, event, name=None):
    """A video that is white during `event`, in a codec that browsers do not play."""
    is_on = (np.arange(seconds) >= event[0]) & (np.arange(seconds) < event[1])
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 1, width=32, height=18)
        frames = [Image.new("RGB", (32, 18), colour) for colour in ("black", "white")]
        for shown in is_on.tolist():
            container.mux(stream.encode(av.VideoFrame.from_image(frames[shown])))
        container.mux(stream.encode())
    rows = generated.embed(["nothing", SENTENCE])[is_on.astype(int)]
    rows += np.random.default_rng(0).normal(0, 0.01, rows.shape).astype(np.float32)
    return dataclasses.replace(localizer.encode(rows, seconds, name=name), path=path)


def test_a_click_plays_the_moment_of_an_hour_long_video_that_is_gone(
    localizer, visit, hostile, tmp_path
):
    video = filmed(localizer, tmp_path / "film.mkv", 3600, (3400, 3408), hostile)
    request = Request([SENTENCE], own_videos=[hostile], top=3)
    [answer] = request.answer(localizer, [video])
    moments = answer.moments
    assert 3395 < moments[0].start < moments[0].end < 3413
    text = answer_page.render(localizer, request, [answer], lambda _: video)
    assert len(text) < 400_000
    video.path.unlink()
    (tmp_path / "page.html").write_text(text, encoding="utf-8")

    page = visit(tmp_path / "page.html")
    assert page.locator("h1").inner_text() == hostile
    assert page.locator(".strip:visible").count() == 2  # The hour, and the close-up.
    for rank in 2, 1:
        page.locator(".moment").nth(rank - 1).click()
        assert page.locator(".detail:visible").get_attribute("data-rank") == str(rank)
        page.locator(".playhead:visible").first.wait_for()
    player = page.locator("video:visible")
    player.evaluate("video => { video.currentTime = 3404 - video.dataset.origin; }")
    page.wait_for_function("v => !v.seeking && v.readyState > 1", arg=player.element_handle())
    assert player.evaluate(BRIGHTNESS) > 200
    player.evaluate("video => { video.playbackRate = 8; }")
    page.wait_for_function("video => video.paused", arg=player.element_handle())


def test_a_folder_headlines_its_best_moment_and_plays_down_what_is_absent(
    localizer, visit, tmp_path
):
    events = {"empty": (0, 0), "a": (9, 15), "b": (9, 15)}
    videos = {
        name: filmed(localizer, tmp_path / f"{name}.mkv", 30, event, name)
        for name, event in events.items()
    }
    request = Request([SENTENCE, "a person paints the jar"], top=21, per_video=True)
    answers = request.answer(localizer, videos.values())
    text = answer_page.render(localizer, request, answers, videos.get)
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    present, absent = visit(tmp_path / "page.html").locator("section").all()
    assert sorted(present.locator("h3").all_inner_texts()) == ["a", "b"]
    assert "0:09.0" in present.locator(".verdict").inner_text()
    assert not present.locator(".missed").count()
    assert "Not found" in absent.locator(".verdict").inner_text()
    assert absent.locator(".strength").all_inner_texts() == ["not found"]
    assert not absent.locator(".detail:visible").count()


def test_every_occurrence_is_drawn_and_the_best_are_listed_in_time_order(
    localizer, visit, tmp_path
):
    video = filmed(localizer, tmp_path / "film.mkv", 900, (9, 15), "film")
    events = [Moment("film", 30 * k, 30 * k + 2, k, confidence=0.5, found=True) for k in range(25)]
    request = Request([SENTENCE], every_occurrence=True)
    text = answer_page.render(localizer, request, [Answer(SENTENCE, events)], lambda _: video)
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    page = visit(tmp_path / "page.html")
    assert page.locator(".verdict").inner_text() == "25 events, 0:50.0 in all"
    assert page.locator(".events i").count() == 25
    assert page.locator(".moment b").all_inner_texts() == [str(k) for k in range(6, 26)]
    assert "5 more, with lower scores" in page.locator("section").inner_text()


def test_the_command_shows_supports_from_features_alone(tlrr, small_run, visit, hostile, tmp_path):
    query = generated.world()[0][0]
    sentence = f"{query.sentence} {hostile}"
    words = ["locate", query.video, sentence, "--run", small_run]
    words += ["--features", small_run.parent / "features.h5", "--html"]
    assert tlrr(*words, tmp_path / "page.html").code == 0
    page = visit(tmp_path / "page.html")
    assert page.locator("h2").inner_text() == sentence
    page.locator(".moment").first.click()
    assert hostile in page.locator(".supports:visible q").first.inner_text()
    assert page.locator(".map img:visible").evaluate("image => image.naturalWidth") > 1
    assert not page.locator("video, .strip").count()

    assert "--html must name" in tlrr(*words, tmp_path / "film.mp4").err
    assert "up to 500 sentences" in tlrr(*words, tmp_path / "page.html", *["more"] * 500).err


def test_map_and_curve_place_each_score_at_its_span():
    spans = np.array([[10, 15], [10, 20], [15, 20], [10, 15]], float)
    scores = np.array([0.2, 0.4, 0.6, -np.inf])
    scored = ScoreMap(
        np.array([[0, 10], [10, 20.0]]),
        np.stack([spans - 10, spans]),
        np.stack([scores / 2, scores]),
        None,
    )
    assert score_maps.window_of(scored, Moment("v", 15.4, 20.5, 0.6, found=True)) == 1
    assert score_maps.window_of(scored, Moment("v", 30, 40, 0.6, found=True)) is None
    drawing = score_maps.proposal_map(scored, 1)
    np.testing.assert_allclose(drawing.values, [[0, 0.5], [np.nan, 1]])
    assert np.asarray(score_maps.picture(drawing))[..., 3].tolist() == [[255, 255], [0, 255]]
    curve = score_maps.curve(scored, (0, 20))
    heights = curve.low + curve.values * (curve.high - curve.low)
    np.testing.assert_allclose(heights, np.repeat([0.2, 0.3, 0.4, 0.6], 100))
    drawing = score_maps.proposal_map(dataclasses.replace(scored, confidence=1 - scored.scores), 1)
    np.testing.assert_allclose(drawing.values, [[1, 0.5], [np.nan, 0]])


def test_overlapping_moments_share_a_clip_and_clips_are_limited():
    media, path = Media(), Path("film")
    assert media.play(path, 10, 20) and media.play(path, 5, 12) and media.play(path, 100, 900)
    assert media.clip_at(path, 10) == media.clip_at(path, 5) == ("clip-0-0", (5, 20))
    assert media.clip_at(path, 100)[1] == (100, 160)
    granted = [media.play(path, start, start + 60) for start in range(1000, 2000, 100)]
    assert granted == [True] * 8 + [False] * 2
