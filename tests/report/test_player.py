"""The player alone, as another page would use it: with clips on demand, and ends that move."""

import base64
from importlib import resources

import numpy as np
import pytest
from playwright.sync_api import expect

SHOW = """url => {
  [asked, spans] = [[], []];
  addEventListener("player:span", ({ detail }) => spans.push([detail.start, detail.end]));
  player = new Player(document.querySelector("div"), { editable: true });
  const clipAt = async (time) => {
    const start = Math.floor(time);
    asked.push(start);
    if (start >= 90) throw new Error("The drive is gone.");
    return { url: URL.createObjectURL(await (await fetch(url)).blob()), start, end: start + 1 };
  };
  player.show({ start: 60.5, end: 61.5, duration: 100, clipAt, others: [{ start: 10, end: 20 }] });
}"""


@pytest.fixture
def page(browser, write_video, tmp_path):
    """Every second of its video is a clip of its own."""
    clip = write_video(tmp_path / "second.mp4", np.arange(10) / 10).read_bytes()
    page, folder = browser.new_page(offline=True), resources.files("tlrr_jax.report.templates")
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content('<div style="width: 500px; margin: 20px"></div>')
    page.add_style_tag(content=(folder / "player.css").read_text())
    page.add_script_tag(content=(folder / "player.js").read_text())
    page.evaluate(SHOW, f"data:video/mp4;base64,{base64.b64encode(clip).decode()}")
    yield page
    page.close()
    assert not errors


def test_it_plays_on_into_the_next_clip_and_stops_at_the_spans_end(page):
    assert page.evaluate("asked") == []
    page.get_by_label("Play").click()
    expect(page.locator(".player-clock")).to_have_text("1:01.5 / 1:40.0")
    assert page.evaluate("[asked, player.playing, player.video.paused]") == [[60, 61], False, True]


def test_keys_and_the_pointer_move_the_time_and_the_ends(page):
    page.get_by_label("Time").focus()
    for key in "ArrowLeft", "Shift+ArrowLeft", "i", "End", "ArrowRight", "o":
        page.keyboard.press(key)
    page.get_by_label("End").press("ArrowLeft")
    assert page.evaluate("spans") == [[59.4, 61.5], [59.4, 62.5], [59.4, 62.4]]

    handle = page.get_by_label("Start").bounding_box()
    page.mouse.move(handle["x"] + 3, handle["y"] + 3)
    page.mouse.down()
    page.mouse.move(handle["x"] + 3 - 100, 0, steps=3)  # A fifth of the bar, which covers 7 s.
    page.mouse.up()
    page.wait_for_function("spans.length === 4")
    assert page.evaluate("spans[3]") == pytest.approx([58, 62.4], abs=0.02)
    page.locator(".player-whole span i").click()
    assert page.evaluate("player.time") == pytest.approx(15, abs=0.3)


def test_a_clip_that_cannot_be_had_is_explained(page):
    page.evaluate("player.seek(95)")
    expect(page.get_by_role("status")).to_have_text("The drive is gone.")
    page.get_by_label("Time").press("Home")
    expect(page.get_by_role("status")).to_be_empty()
