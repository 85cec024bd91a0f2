"""Keeps other sites in the user's browser away from the app, and the page away from them."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A site can point its own name at this machine, but then the request bears that name. Any port
# will do, since an SSH tunnel may change it.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class OwnPageOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        refusal = _refusal(scope)
        answer = PlainTextResponse(refusal, 403) if refusal else self._app
        await answer(scope, receive, send_guarded)


def _refusal(scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _LOCAL_HOST.fullmatch(host):
        return "This app answers only at 127.0.0.1 or localhost."
    # A link may lead to the page itself, which holds no data and cannot be framed.
    if scope["path"] == "/" and scope["method"] == "GET":
        return None
    is_own_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
    if not is_own_origin or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return "This app answers only its own page."
    return None
