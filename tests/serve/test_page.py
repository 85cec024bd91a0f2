"""The app in Chromium, used as a person would."""

import csv
import io
import json
import re

import pytest
from PIL import Image

from tests.report.conftest import HOSTILE, browser  # noqa: F401

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

RED, ODD = "a plain red screen", "<img src=x>"
# In `clock.ts`, brightness tells the time.
TOLD_TIME = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(document.querySelector("video"), 0, 0, 1, 1);
  return pen.getImageData(0, 0, 1, 1).data[1] / 20;
}"""
IS_AT = """([least, most]) => {
  const { currentTime, readyState, seeking, videoWidth } = document.querySelector("video");
  return videoWidth && readyState >= 2 && !seeking && least <= currentTime && currentTime <= most;
}"""


@pytest.fixture
def open_tab(browser, app):  # noqa: F811
    """No tab may raise an error, break its policy, or ask for anything from elsewhere."""
    size, faults = {"width": 860, "height": 640}, []
    context = browser.new_context(viewport=size, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    own = (app.address, "blob:", "data:")
    context.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))

    def open_tab(query=""):
        page = context.new_page()
        page.goto(app.address + query)
        return page

    yield open_tab
    context.close()
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_at(page, least, most):
    for _ in range(1200):  # Playwright's own waiting needs `eval`, which the page forbids.
        if page.evaluate(IS_AT, [least, most]):
            return
        page.wait_for_timeout(50)
    pytest.fail(f"The video did not get to {least}-{most} s.")


def saved(page, app):
    """The file's rows, once the page has nothing left to send."""
    while page.evaluate("import('/marks.js').then(({ marks }) => marks.pending.length)"):
        page.wait_for_timeout(20)
    rows = csv.DictReader(app.marks.read_text("utf-8-sig").splitlines())
    return [
        (r["video"], float(r["start"]), float(r["end"]), r["query"], r["correct"]) for r in rows
    ]


def hit(page, video):
    return page.locator(".hit", has=page.get_by_text(video, exact=True)).first


def test_search_mark_and_undo_by_keyboard(open_tab, app, library, tlrr):
    page = open_tab()
    expect(page.locator("details")).to_contain_text("broken.mp4")
    page.keyboard.type(RED + "\n")
    expect(page.locator("#summary")).to_contain_text("in 3 videos")
    first, second = page.locator(".hit .name").all_text_contents()[:2]
    assert {first, second} == {"red", ODD}
    press(page, "ArrowDown", "n", "y")
    assert [(row[0], row[4]) for row in saved(page, app)] == [(first, "no"), (second, "yes")]
    expect(page.locator(".hit").first).to_contain_text(f"Right{second}")
    expect(page.locator(".hit .wrong")).to_have_count(0)

    [answer] = json.loads(tlrr("locate", library, RED, "--marks", app.marks, "--json").out)
    assert answer["moments"][0]["video"] == second and answer["moments"][0]["confirmed"]

    press(page, "z", "z")
    assert saved(page, app) == []
    expect(page.locator(".hit .name").first).to_have_text(first)
    press(page, "Shift+Z")
    assert [(row[0], row[4]) for row in saved(page, app)] == [(first, "no")]


def test_a_dragged_end_is_saved_counted_and_exported(open_tab, app):
    app.marks.write_text(f"video,start,end,query\nred,4,7,{RED}\n")
    page = open_tab(f"?q={RED}&view=every")
    hit(page, "red").click()
    wait_at(page, 4, 7.2)
    assert "/media/file" in page.evaluate("document.querySelector('video').src")
    bar, handle = (page.locator(f".player-{part}").bounding_box() for part in ("near", "end"))
    page.mouse.move(handle["x"] + 5, handle["y"] + 10)
    page.mouse.down()
    page.mouse.move(handle["x"] + 5 - bar["width"] / 6, handle["y"] + 10, steps=3)  # It spans 6 s.
    page.mouse.up()
    assert saved(page, app) == [("red", 4, 6, RED, "yes")]
    expect(page.locator("tr", has_text="red")).to_contain_text("10:02.025%")

    press(page, "e")
    page.select_option("[name=which]", label="All that are marked right (1)")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    [row] = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["video"], float(row["end"])) == ("red", 6)


def test_any_codec_plays_on_its_own_clock_and_is_marked_by_hand(open_tab, app):
    page = open_tab()
    page.set_viewport_size({"width": 375, "height": 700})
    hit(page, "clock").click()
    wait_at(page, 0.2, 10)
    press(page, "k", "Home", *["ArrowRight"] * 6)
    wait_at(page, 5.9, 6.1)
    assert page.evaluate(TOLD_TIME) == pytest.approx(6, abs=0.2)
    press(page, "a", "ArrowRight", ".", "o", "y")
    page.keyboard.type(HOSTILE + "\n")
    assert saved(page, app) == [("clock", 6, 7.08, HOSTILE, "yes")]
    assert page.evaluate("document.querySelector('#viewer').scrollWidth") <= 375

    press(page, "Escape")
    page.get_by_role("button", name="Marked").click()
    expect(page.locator("#list h3")).to_contain_text(HOSTILE)
    assert not page.locator("img[src=x]").count() and page.evaluate("window.hacked") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_file_that_the_browser_refuses_is_encoded_for_it(open_tab):
    page = open_tab()
    page.route(re.compile("/media/file"), lambda route: route.fulfill(body="?"))
    hit(page, "red").click()
    wait_at(page, 0.1, 8)
    assert page.evaluate("document.querySelector('video').src").startswith("blob:")


def test_a_search_by_example_names_its_marks_once(open_tab, app):
    page = open_tab()
    Image.new("RGB", (64, 48), "red").save(picture := io.BytesIO(), "jpeg")
    file = {"name": "still.jpg", "mimeType": "image/jpeg", "buffer": picture.getvalue()}
    page.set_input_files("#picture", file)
    expect(page.locator("#summary")).to_contain_text("in 3 videos")
    press(page, "ArrowDown", "y")
    assert not app.marks.exists()
    page.keyboard.type("alarm\n")
    press(page, "y")
    assert {(row[0], row[3]) for row in saved(page, app)} == {("red", "alarm"), (ODD, "alarm")}
    expect(page.locator(".hit .right")).to_have_count(2)
    expect(page.locator("#sentence")).to_have_value("")

    hit(page, "red").click()
    press(page, "f")
    expect(page.locator(".chip")).to_have_attribute("title", re.compile("^Like red"))
    expect(hit(page, ODD)).to_contain_text("0:01.0")


def test_no_mark_is_lost_to_an_outage_or_another_tab(open_tab, app):
    page, other = open_tab(f"?q={RED}"), open_tab(f"?q={RED}")
    page.route("**/api/marks", lambda route: route.abort())
    for tab, video in (page, "red"), (other, ODD):
        hit(tab, video).click()
        press(tab, "y")
    expect(page.locator("#unsaved")).to_contain_text("1 change not saved yet")
    assert len(saved(other, app)) == 1
    page.unroute("**/api/marks")
    assert {row[0] for row in saved(page, app)} == {"red", ODD}
    expect(other.locator("#mark-count")).to_have_text("2")
    expect(page.locator("#unsaved")).to_be_hidden()


def test_what_is_said_is_quoted_and_counted_apart(open_tab):
    page = open_tab('?q="mind the gap"&view=every')
    expect(page.locator(".hit q")).to_have_text("Mind the gap")
    expect(page.locator("#summary")).to_have_text(re.compile("^0 occurrences.*Said 1 time$"))
    page.select_option("#only", "seen")
    expect(page.locator("#summary")).to_have_text(re.compile("3 videos$"))
