import dataclasses
import re
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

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


@pytest.fixture
def page_of(localizer, visit, tmp_path):
    def page_of(request, answers, videos, summary=""):
        by_id, searched = {v.id: v for v in videos}, {v.id: v.duration for v in videos}
        text = answer_page.render(localizer, request, answers, by_id.get, searched, summary)
        assert len(text) < 600_000
        for video in videos:
            video.path.unlink()
        (tmp_path / "page.html").write_text(text, encoding="utf-8")
        return visit(tmp_path / "page.html")

    return page_of


def test_a_click_plays_the_moment_of_an_hour_long_video_that_is_gone(
    localizer, page_of, hostile, tmp_path
):
    video = filmed(localizer, tmp_path / "film.mkv", 3600, (3400, 3408), hostile)
    request = Request([SENTENCE], own_videos=[hostile], top=3)
    [answer] = request.answer(localizer, [video])
    assert 3395 < answer.moments[0].start < answer.moments[0].end < 3413
    page = page_of(request, [answer], [video])
    assert page.locator("h1").inner_text() == hostile
    assert page.locator(".strip:visible").count() == 2  # The hour, and the close-up.
    for rank in 2, 1:
        page.locator(".moment").nth(rank - 1).click()
        assert page.locator(".detail:visible").get_attribute("data-rank") == str(rank)
        page.locator(".playhead:visible").first.wait_for()
    expect(page.locator(".player-clock:visible")).to_have_text(re.compile(r"56:4[1-7].* 1:00:00.0"))
    assert page.locator("video:visible").evaluate(BRIGHTNESS) > 200


def test_moments_that_share_a_clip_each_play_their_own_span_and_never_together(
    localizer, page_of, tmp_path
):
    video = filmed(localizer, tmp_path / "film.mkv", 30, (9, 15), "film")
    spans = {"early": (5, 20), "late": (19, 20)}
    answers = [Answer(name, [Moment("film", *span, 1.0)]) for name, span in spans.items()]
    page = page_of(Request(list(spans)), answers, [video])
    early, late = page.locator("section").all()
    early.locator(".moment").click()
    expect(early.locator(".player-clock")).to_have_text(re.compile("0:05.[1-9]|0:0[6-9]"))
    page.keyboard.press("Space")  # It pauses, and keeps its place.
    assert not page.locator(".is-playing").count()
    assert not early.locator(".player-clock").inner_text().startswith("0:05.0")

    page.keyboard.press("Space")
    page.evaluate("times = []; addEventListener('player:time', e => times.push(e.detail.time))")
    for _ in range(2):
        late.locator(".player-play").click()
        assert early.locator("video").evaluate("video => video.paused")
        page.evaluate("times.length = 0")
        expect(page.locator(".is-playing")).to_have_count(0)
        assert late.locator(".player-clock").inner_text() == "0:20.0 / 0:30.0"
        assert all(19 <= time <= 20 for time in page.evaluate("times"))
    page.keyboard.press("Tab")
    page.keyboard.press("Shift+Tab")
    assert late.locator(".player-play").evaluate("b => getComputedStyle(b).outlineStyle") == "solid"


def test_a_folder_headlines_its_best_moment_and_plays_down_what_is_absent(
    localizer, page_of, tmp_path
):
    events = {"empty": (0, 0), "a": (9, 15), "b": (9, 15)}
    videos = {
        name: filmed(localizer, tmp_path / f"{name}.mkv", 30, event, name)
        for name, event in events.items()
    }
    request = Request([SENTENCE, "a person paints the jar"], top=21, per_video=True)
    answers = request.answer(localizer, videos.values())
    page = page_of(request, answers, videos.values(), "1 unreadable (broken.mp4).")
    assert page.locator("h1").inner_text() == "Search of 3 videos"
    assert "broken.mp4" in page.locator("header").inner_text()
    present, absent = page.locator("section").all()
    assert sorted(present.locator("h3").all_inner_texts()) == ["a", "b"]
    assert "0:09.0" in present.locator(".verdict").inner_text()
    assert not present.locator(".missed").count()
    assert "Not found in any video" in absent.locator(".verdict").inner_text()
    assert absent.locator("h3").inner_text().startswith("Closest: ")
    heights = [each.locator("polygon").first.bounding_box()["height"] for each in (absent, present)]
    assert heights[0] < heights[1] / 3
    assert absent.locator(".strength").all_inner_texts() == ["not found"]
    assert not absent.locator(".detail:visible").count()


def test_each_sentence_names_its_own_video_and_a_said_answer_its_line(
    localizer, page_of, hostile, tmp_path
):
    videos = [filmed(localizer, tmp_path / f"{name}.mkv", 20, (9, 15), name) for name in "ab"]
    answers = [Answer("hello", [Moment("a", 2, 4, 1.0, line=hostile)], "a"), Answer("bye", [], "b")]
    page = page_of(Request(["hello", "bye"], own_videos=["a", "b"]), answers, videos)
    said, absent = page.locator(".verdict").all_inner_texts()
    assert said.startswith("0:02.0 \N{EN DASH} 0:04.0 in a") and said.endswith(f"said: {hostile}")
    assert absent == "Not found in b." and page.locator(".line q").inner_text() == hostile


def test_every_occurrence_is_drawn_and_the_best_are_listed_in_time_order(
    localizer, page_of, tmp_path
):
    video = filmed(localizer, tmp_path / "film.mkv", 900, (9, 15), "film")
    events = [Moment("film", 30 * k, 30 * k + 2, k, confidence=0.5, found=True) for k in range(25)]
    request = Request([SENTENCE], every_occurrence=True)
    page = page_of(request, [Answer(SENTENCE, events)], [video])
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
