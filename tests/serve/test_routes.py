import csv
import io
import json
import signal
import subprocess
import sys
import threading
import zipfile

import av
import numpy as np
import pytest
from PIL import Image

from tests.serve.conftest import Client
from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.serve import server
from tlrr_jax.video.extraction import Extractor

RED, ODD = "a plain red screen", "<img src=x>"
MOMENT = {"video": "red", "sentence": RED, "start": 4, "end": 7}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "videos.example"},
        {"Host": "localhost.example:80"},
        {"Origin": "http://videos.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(app, headers):
    change = {"file": str(app.marks), "after": MOMENT | {"correct": True}}
    assert app("/api/marks", change, headers).status == 403 and not app.marks.exists()
    assert app("/media/file", None, headers, video="red").status == 403


def test_the_page_may_load_nothing_from_elsewhere(app):
    page = app("/", None, {"Host": "localhost:9000", "Sec-Fetch-Site": "cross-site"})
    policy = page.headers["content-security-policy"]
    assert page.status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert app.address.startswith("http://127.0.0.1:")


def test_no_file_outside_the_library_is_served(app, library):
    for name in "../outside", "../outside.mp4", str(library.parent / "outside.mp4"), "broken":
        for kind in "file", "still", "stream":
            assert app(f"/media/{kind}", video=name, time=1, start=1, end=2).status == 404
        asked = {"format": "csv", "moments": [MOMENT | {"video": name}]}
        assert app("/api/export", asked).status == 404
    assert app("/../routes.py").status == app("/%2e%2e/routes.py").status == 404


def test_a_mark_of_a_video_outside_the_library_does_not_let_it_in(app):
    app.marks.write_text(f"video,start,end,query\noutside.mp4,1,4,{RED}\n")
    assert app("/api/marks").content["marks"] == []
    assert "outside" not in json.dumps(app("/api/search", {"sentence": RED}).content)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/api/search", b"{", "JSON"),
        ("/api/search", {"sentence": " "}, "sentence or an example"),
        ("/api/search", {"sentence": RED, "top": 0}, "top"),
        ("/api/search", {"like": [{"picture": "gone"}]}, "drop it again"),
        ("/api/pictures", b"not a picture", "the dropped file"),
        ("/api/clip", MOMENT | {"start": 9, "end": 11}, "ends at 8 s"),
        ("/api/clip", MOMENT | {"end": 3}, "must end after"),
        ("/api/export", {"format": "../x", "moments": []}, "format"),
        ("/api/marks", {"file": "other.csv"}, "Reload"),
    ],
)
def test_a_bad_request_is_told_why(app, path, body, cause):
    answer = app(path, body)
    assert answer.status == 400 and cause in answer.content["error"]


def test_an_upload_over_the_limit_is_not_read(app):
    assert app("/api/pictures", b"", {"Content-Length": limits.UPLOAD_BYTES + 1}).status == 413


def test_only_a_file_that_browsers_play_is_sent_as_it_is(app, library):
    part = app("/media/file", None, {"Range": "bytes=10-19"}, video="red")
    assert (part.status, part.content) == (206, (library / "red.mp4").read_bytes()[10:20])
    assert app("/api/video", video="clock").content["mediaType"] is None
    still = Image.open(io.BytesIO(app("/media/still", video="clock", time=7).content))
    assert np.mean(still) / 20 == pytest.approx(7, abs=0.15)


def test_downloads(app):
    def export(kind, **more):
        moments = [MOMENT, MOMENT | {"video": ODD}]
        return app("/api/export", {"format": kind, "name": RED, "moments": moments, **more})

    rows = csv.DictReader(export("csv", pad=0.5).content.decode().splitlines())
    assert [(row["video"], row["start"]) for row in rows] == [("red", "3.5"), (ODD, "3.5")]
    totals = csv.DictReader(export("totals").content.decode().splitlines())
    assert {row["video"]: row["count"] for row in totals} == {"red": "1", ODD: "1", "clock": "0"}
    assert len(zipfile.ZipFile(io.BytesIO(export("srt").content)).namelist()) == 2
    assert b"red.mp4" in export("xml").content
    with av.open(io.BytesIO(app("/api/clip", MOMENT).content)) as clip:
        assert clip.duration / av.time_base == pytest.approx(3, abs=0.15)


def test_it_answers_while_it_indexes_and_follows_the_folder(
    start_app, colour_video, tmp_path, monkeypatch
):
    each, may_go_on = Extractor.each, threading.Event()

    def held_after_the_first(*arguments):
        for number, result in enumerate(each(*arguments)):
            if number:
                may_go_on.wait()
            yield result

    monkeypatch.setattr(Extractor, "each", held_after_the_first)
    (folder := tmp_path / "videos").mkdir()
    colour_video(folder / "a.mp4", (255, 0, 0), 4, 7)
    colour_video(folder / "b.avi", (255, 0, 0), 1, 4, codec="mpeg4")
    with start_app(folder) as app:
        try:
            app.wait_until(lambda status: status["done"] == 1)
            assert app("/api/status").content["total"] == 2
            assert app("/api/search", {"sentence": RED}).content[0]["video"] == "a"
        finally:
            may_go_on.set()
        app.wait_until(lambda status: not status["isIndexing"])
        (folder / "a.mp4").rename(folder / "c.mp4")
        app("/api/refresh", {})
        app.wait_until(lambda status: not status["isIndexing"])
        assert [video["id"] for video in app("/api/videos").content] == ["b", "c"]


def test_the_command_serves_until_ctrl_c(app, library, tmp_path):
    command = [sys.executable, "-m", "tlrr_jax", "serve", library, "--port=0", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            status = Client(process.stdout.readline().split()[-1], None, None)("/api/status")
        finally:
            process.send_signal(signal.SIGINT)
    assert status.content["marksFile"] == str(tmp_path / "videos-marks.csv")
    assert process.returncode == 130 and not list(tmp_path.iterdir())


def test_a_port_that_is_taken(monkeypatch):
    with server.listen(0) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}"):
            server.listen(port)
        monkeypatch.setattr(server, "_USUAL_PORT", port)
        with server.listen(None) as other:
            assert other.getsockname()[1] != port
