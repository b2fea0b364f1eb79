"""Who may read over HTTP, and who may write. Each check raises `RequestError` for a caller who may not."""

import base64
import hmac

from aiohttp import web

from hybridcf.errors import RequestError
from worker.settings import Settings, is_loopback, variable

_READING = variable("http_token")
_WRITING = variable("http_write_token")


def require_reader(settings: Settings, request: web.Request) -> None:
    # A browser posts plain text for any page without asking, and a request with a placement is counted.
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise RequestError("forbidden", "another site's page may not call the worker; call it from your back end")
    if settings.http_token:
        if not _carries(request, settings.http_token):
            raise RequestError("unauthorized", f"send the value of {_READING} as Authorization: Bearer TOKEN")
    elif not settings.http_on_loopback:
        raise RequestError("unauthorized", f"off loopback, the worker needs {_READING} to be set")
    else:
        _require_loopback_host(request, _READING)


def require_writer(settings: Settings, request: web.Request) -> None:
    if settings.http_write_token:
        if settings.http_token and _carries(request, settings.http_token):
            raise RequestError("forbidden", f"this token only reads; send the value of {_WRITING}")
        if not _carries(request, settings.http_write_token):
            raise RequestError("unauthorized", f"send the value of {_WRITING} as Authorization: Bearer TOKEN")
    elif settings.http_token or not settings.http_on_loopback:
        raise RequestError("forbidden", f"this worker takes no events over HTTP until {_WRITING} is set")
    else:
        _require_loopback_host(request, _WRITING)


def challenge(request: web.Request) -> str:
    """The WWW-Authenticate header of a refusal.

    Basic makes a browser ask for a password, which it should not do at each of the dashboard's polls.
    """
    scheme = "Bearer" if "X-Requested-With" in request.headers else "Basic"
    return f'{scheme} realm="hybridcf: the password is the token"'


def _require_loopback_host(request: web.Request, token_variable: str) -> None:
    """Without this check, any web page could point its own name at 127.0.0.1, and so count as the worker's own."""
    host = request.headers.get("Host", "")
    without_port = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(without_port):
        raise RequestError("forbidden", f"use localhost as the Host, or set {token_variable}")


def _carries(request: web.Request, token: str) -> bool:
    """A secret that was read from a file often ends in a newline, which no header can hold."""
    return hmac.compare_digest(_token_of(request), token.strip().encode())


def _token_of(request: web.Request) -> bytes:
    """A bearer token, or the password of Basic, which is what a browser can ask for."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode(errors="replace")
    try:
        return base64.b64decode(credentials).partition(b":")[2].strip() if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
