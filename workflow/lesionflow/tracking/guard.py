"""Stands before MLflow's server, and lets in only those who know a secret."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import compare_digest
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ASSISTANT = "/ajax-api/3.0/mlflow/assistant"
NO_ASSISTANT = "`lesionflow ui` keeps MLflow's assistant off, because it can run commands as you.\n"
NO_SECRET = (
    "This MLflow is private. Open the whole address that `lesionflow ui` printed, with its "
    "?token=... part. The token is new each time `lesionflow ui` starts.\n"
    "For a script, put the token in the environment variable MLFLOW_TRACKING_TOKEN.\n"
)
# Not a redirect: after a link on another site, a browser would follow one without the cookie.
CLEAR_ADDRESS_BAR = "<script>location.replace('/' + location.hash)</script>"


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    secret: str = field(repr=False)
    welcome: Callable[[], str] = str  # what a browser is given as it comes in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        in_address = self._is_secret(request.query_params.get("token", ""))
        if in_address:
            send = _setting_cookie(send, _cookie_name(request), self.secret)

        answer: ASGIApp
        if not (
            in_address or self._is_secret(_bearer(request)) or self._is_secret(_cookie(request))
        ):
            answer = PlainTextResponse(NO_SECRET, 403)
        elif scope["path"].startswith(ASSISTANT):
            answer = PlainTextResponse(NO_ASSISTANT, 403)
        elif in_address and scope["path"] == "/" and _opens_a_page(request):
            answer = HTMLResponse(self.welcome() + CLEAR_ADDRESS_BAR)
        else:
            answer = self.app
        await answer(_without_token(request), receive, send)

    def _is_secret(self, offered: str) -> bool:
        return compare_digest(offered.encode(), self.secret.encode())


def _bearer(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _cookie(request: HTTPConnection) -> str:
    """SameSite and MLflow both trust a page on any port of this host, even another user's."""
    own = f"http://{request.headers.get('host')}"
    is_own_page = request.headers.get("origin", own) == own and (
        request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )
    return request.cookies.get(_cookie_name(request), "") if is_own_page else ""


def _cookie_name(request: HTTPConnection) -> str:
    """Ports share their cookies, so the name holds the port, as the browser sees it."""
    return re.sub(r"[^a-z0-9]", "-", f"lesionflow-{request.headers.get('host')}")


def _setting_cookie(send: Send, name: str, value: str) -> Send:
    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = f"{name}={value}; Path=/; HttpOnly; SameSite=Strict"
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie


def _opens_a_page(request: HTTPConnection) -> bool:
    return request.headers.get("sec-fetch-mode") == "navigate"


def _without_token(request: HTTPConnection) -> Scope:
    """MLflow may log the address that it is given."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
    return {**request.scope, "query_string": urlencode(kept).encode()}
