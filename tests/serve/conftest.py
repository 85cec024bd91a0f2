"""One app for all tests, with the real SigLIP 2, on a few seconds of plain colours."""

import contextlib
import http.client
import json
import threading
import time
import urllib.parse
from types import SimpleNamespace

import numpy as np
import pytest

from tests.video.recordings import record
from tlrr_jax.inference.localizer import Localizer
from tlrr_jax.serve import routes, server
from tlrr_jax.serve.marks_file import MarksFile
from tlrr_jax.serve.searching import Searcher


class Client:
    def __init__(self, address, searcher, marks):
        self.address, self.searcher, self.marks = address, searcher, marks

    def __call__(self, path, body=None, headers=(), **query):
        """A GET, or with a body a POST."""
        connection = http.client.HTTPConnection(urllib.parse.urlsplit(self.address).netloc)
        data = json.dumps(body) if isinstance(body, dict) else body
        path += f"?{urllib.parse.urlencode(query)}" if query else ""
        with contextlib.closing(connection):
            connection.request("GET" if body is None else "POST", path, data, dict(headers))
            response = connection.getresponse()
            data = response.read()
        is_json = response.headers["content-type"] == "application/json"
        content = json.loads(data) if is_json else data
        return SimpleNamespace(status=response.status, headers=response.headers, content=content)

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition(self("/api/status").content):
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(scope="session")
def colour_video(write_video):
    def write(path, colour, start, end, **options):
        def picture(time):
            return np.full((48, 64, 3), colour if start <= time < end else (0, 160, 0), np.uint8)

        return write_video(path, np.arange(80) / 10, picture, **options)

    return write


@pytest.fixture(scope="session")
def library(colour_video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app") / "videos"
    folder.mkdir()
    colour_video(folder / "red.mp4", (255, 0, 0), 4, 7)
    colour_video(folder / "<img src=x>.avi", (255, 0, 0), 1, 4, codec="mpeg4")
    record(folder / "clock.ts", clock=600, codec="mpeg2video", sound="mp2")
    (folder / "clock.srt").write_text("1\n00:00:02,000 --> 00:00:04,000\nMind the <b>gap</b>\n")
    (folder / "broken.mp4").write_text("not a video")
    colour_video(folder.parent / "outside.mp4", (0, 0, 255), 1, 4)
    return folder


@pytest.fixture(scope="session")
def start_app():
    localizer = Localizer.zero_shot()

    @contextlib.contextmanager
    def start(folder):
        searcher = Searcher(localizer, [folder], folder.parent)
        marks = MarksFile(folder.parent / "marks.csv", searcher)
        following = threading.Thread(target=searcher.follow)
        with server.listen(0) as port, server.serving(routes.application(searcher, marks), port):
            following.start()
            try:
                yield Client(server.address(port), searcher, marks.path)
            finally:
                searcher.close()
                following.join()

    return start


@pytest.fixture(scope="session")
def _running(start_app, library):
    with start_app(library) as client:
        client.wait_until(lambda status: not status["isIndexing"])
        yield client


@pytest.fixture
def app(_running):
    """It starts each test with no marks."""
    _running.marks.unlink(missing_ok=True)
    return _running
