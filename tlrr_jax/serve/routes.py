"""The app's addresses. Each checks what it is sent, and hands the work to a thread."""

import dataclasses
import importlib.resources
import json
import urllib.parse
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import anyio.to_thread
import pydantic
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.serve import downloads, messages
from tlrr_jax.serve.guards import OwnPageOnly
from tlrr_jax.serve.marks_file import MarksFile
from tlrr_jax.serve.playback import Playable
from tlrr_jax.serve.searching import NoSuchVideoError, Searcher
from tlrr_jax.video import container

_TEXT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SHARED_FILES = ("base.css", "player.css", "player.js")  # With the static pages.
_KEPT = {"cache-control": "private, max-age=86400"}  # The page puts the fingerprint in the address.


def application(searcher: Searcher, marks: MarksFile) -> ASGIApp:
    app = _App(searcher, marks)
    routes = [
        *_page_routes(),
        _route("GET", "/api/status", app.status),
        _route("POST", "/api/refresh", searcher.refresh),
        _route("GET", "/api/videos", app.videos),
        _route("GET", "/api/video", app.video, messages.OfVideo),
        _route("POST", "/api/search", app.search, messages.Question),
        _route("POST", "/api/pictures", app.add_picture, bytes),
        _route("GET", "/api/marks", app.marks),
        _route("POST", "/api/marks", app.change_mark, messages.Change),
        _route("POST", "/api/export", app.export, messages.Export),
        _route("POST", "/api/clip", app.clip, messages.Stretch),
        _route("GET", "/media/file", app.file, messages.OfVideo),
        _route("GET", "/media/still", app.still, messages.Instant),
        _route("GET", "/media/stream", app.stream, messages.Stretch),
    ]
    handlers = dict.fromkeys((InputError, pydantic.ValidationError, OSError), _as_message)
    return OwnPageOnly(
        Starlette(routes=routes, exception_handlers=handlers, max_body_size=limits.UPLOAD_BYTES)
    )


class _App:
    def __init__(self, searcher: Searcher, marks: MarksFile) -> None:
        self._searcher, self._marks = searcher, marks

    def status(self) -> dict[str, Any]:
        marks = {"marksFile": str(self._marks.path), "marksVersion": self._marks.version()}
        return self._searcher.status() | marks

    def videos(self) -> list[dict[str, Any]]:
        return [
            {"id": id_, "duration": duration, "fingerprint": self._searcher.fingerprint(id_)}
            for id_, duration in self._searcher.durations.items()
        ]

    def video(self, asked: messages.OfVideo) -> dict[str, Any]:
        video = self._playable(asked)
        header = container.read_header(video.path)
        return {"rate": header.rate, "mediaType": video.media_type, "hasSound": video.has_sound}

    def search(self, question: messages.Question) -> list[dict[str, Any]]:
        return list(map(dataclasses.asdict, self._searcher.search(question, self._marks.read())))

    def add_picture(self, data: bytes) -> dict[str, str]:
        return {"picture": self._searcher.add_picture(data)}

    def marks(self) -> dict[str, Any]:
        version = self._marks.version()  # First: if the file changes now, the page asks again.
        here = (mark for mark in self._marks.read() if mark.video in self._searcher.durations)
        marks = [mark.model_dump(exclude={"cells"}) for mark in here]
        return {"version": version, "marks": marks}

    def change_mark(self, change: messages.Change) -> dict[str, Any]:
        if change.file != str(self._marks.path):
            raise InputError(f"The app now saves marks to {self._marks.path}. Reload this page.")
        was = self._marks.change(change.before, change.after)
        return {"was": was and was.model_dump()} | self.marks()

    def export(self, asked: messages.Export) -> Response:
        return _attachment(downloads.export(asked, self._searcher))

    def clip(self, asked: messages.Stretch) -> Response:
        return _attachment(downloads.clip(asked, self._playable(asked)))

    def file(self, asked: messages.OfVideo) -> Response:
        video = self._playable(asked)
        if not (media_type := video.media_type):
            raise InputError(f"{video.path.name} is not a file that browsers play as it is.")
        return FileResponse(video.path, media_type=media_type)

    def still(self, asked: messages.Instant) -> Response:
        return Response(self._playable(asked).still(asked.time), 200, _KEPT, "image/jpeg")

    def stream(self, asked: messages.Stretch) -> Response:
        pieces = self._playable(asked).stream(asked.start, asked.end)
        return StreamingResponse(pieces, 200, {"cache-control": "no-store"}, "video/mp4")

    def _playable(self, asked: messages.OfVideo) -> Playable:
        return Playable(self._searcher.path(asked.video), self._searcher.duration(asked.video))


def _route(method: str, path: str, answer: Callable[..., Any], takes: Any = None) -> Route:
    """`takes` is a message, which a GET has in its address and a POST as JSON, or plain `bytes`."""

    async def endpoint(request: Request) -> Response:
        if takes is None:
            given = []
        elif takes is bytes:
            given = [await request.body()]
        elif method == "GET":
            given = [takes.model_validate(dict(request.query_params))]
        else:
            given = [takes.model_validate_json(await request.body())]
        result = await anyio.to_thread.run_sync(answer, *given)
        return result if isinstance(result, Response) else _Json(result)

    return Route(path, endpoint, methods=[method])


def _page_routes() -> list[Route]:
    """An address for each of the page's files, so that no address is ever made into a path."""
    own, shared = map(importlib.resources.files, ("tlrr_jax.serve", "tlrr_jax.report"))
    found = [*(own / "page").iterdir(), *(shared / "templates" / name for name in _SHARED_FILES)]

    def sending(file: Any, kind: str) -> Callable[[], Response]:
        return lambda: Response(file.read_bytes(), media_type=kind)

    return [
        _route("GET", "/" + file.name.removesuffix("index.html"), sending(file, kind))
        for file in found
        if (kind := _TEXT_TYPES.get(PurePath(file.name).suffix))
    ]


def _attachment(download: downloads.Download) -> Response:
    disposition = f"attachment; filename*=utf-8''{urllib.parse.quote(download.name)}"
    headers = {"content-disposition": disposition}
    return Response(download.data, 200, headers, "application/octet-stream")


def _as_message(_request: Request, error: Exception) -> Response:
    """The page repeats a change that fails with 503, since the disk may recover."""
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return _Json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400)
    status = 503 if isinstance(error, OSError) else 404 if type(error) is NoSuchVideoError else 400
    return _Json({"error": str(error)}, status)


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """As ASCII, since a file's name need not be valid Unicode."""
        return json.dumps(content).encode()
