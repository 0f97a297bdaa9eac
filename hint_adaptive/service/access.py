"""Who may call what, the one shape of an error, and what routes depend on."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Mapping
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hint_adaptive.errors import HintError
from hint_adaptive.service.documents import (
    ERRORS,
    MAX_BODY_BYTES,
    ForbiddenError,
    Role,
    UnauthorizedError,
    check_json,
)
from hint_adaptive.service.live import LiveStudy
from hint_adaptive.service.registry import Registry

_GUARDED = ("/v1", "/metrics")
READERS_AT_ONCE = 2
_TOO_LARGE = f"a request's body may be at most {MAX_BODY_BYTES:,} bytes"


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # The standard library escapes whatever the message quotes, even text that is not valid Unicode.
    return Response(json.dumps({"error": code, "detail": detail}), status, headers, "application/json")


def refusal(error: HintError) -> Response:
    status, code = next((ERRORS[kind] for kind in type(error).__mro__ if kind in ERRORS), (422, "invalid"))
    return problem(status, code, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    """Checks the token and limits the body before any route is chosen, so that no route can forget to."""

    def __init__(self, app: ASGIApp, tokens: Mapping[Role, str]) -> None:
        self._app = app
        self._tokens = {role: token.encode() for role, token in tokens.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(_GUARDED):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            scope.setdefault("state", {})["role"] = self._role(headers, scope["method"])
        except HintError as error:
            return await refusal(error)(scope, receive, send)
        size = 0

        async def limited() -> Message:
            nonlocal size
            if int(headers.get("content-length", 0)) <= MAX_BODY_BYTES:
                message = await receive()
                if (size := size + len(message.get("body", b""))) <= MAX_BODY_BYTES:
                    return message
            raise HTTPException(413, _TOO_LARGE)

        return await self._app(scope, limited, send)

    def _role(self, headers: Headers, method: str) -> Role:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError("send the service's token, as the header 'Authorization: Bearer TOKEN'")
        for role, token in self._tokens.items():
            if secrets.compare_digest(given.strip().encode("latin-1"), token):
                if role == "reader" and method not in ("GET", "HEAD"):
                    raise ForbiddenError("this token can only read; changes need the operator's token")
                return role
        raise UnauthorizedError("the token is wrong")


# These are async so that they never wait for a thread of the pool.
async def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


async def _study(name: str, request: Request) -> LiveStudy:
    return (await _registry(request)).study(name)


async def _role(request: Request) -> Role:
    role: Role = request.state.role
    return role


async def _turn(request: Request) -> AsyncIterator[None]:
    if request.state.role == "operator":
        yield
        return
    turns = request.app.state.turns
    async with turns.setdefault(request.scope["endpoint"], asyncio.Semaphore(READERS_AT_ONCE)):
        yield


async def check_body(request: Request) -> None:
    if request.method in ("POST", "PATCH"):
        try:
            body = await request.json()
        except (ValueError, RecursionError):
            return  # A route that takes a body says what is wrong with it.
        check_json(body)


IN_TURN = [Depends(_turn)]
"""For costly routes. Readers queue without a thread, so they can neither take the pool nor fill the disk."""
TheRegistry = Annotated[Registry, Depends(_registry)]
TheStudy = Annotated[LiveStudy, Depends(_study)]
"""The study of a path with `{name}` in it."""
TheRole = Annotated[Role, Depends(_role)]
