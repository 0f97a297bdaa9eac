"""Finding a service, and calling any of its routes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import httpx

from hint_adaptive.service import folder
from hint_adaptive.service.documents import ERRORS, Problem, ServiceError

_TIMEOUT = httpx.Timeout(660, connect=10)
"""Longer than the service lets a simulator take to build."""


class UnreachableError(ServiceError):
    """No service answers, or the connection broke."""


def sign_in_link(url: str, token: str) -> str:
    """A browser keeps what follows the `#` to itself."""
    return f"{url}/#token={quote(token, safe='')}"


class Connection:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, state: Path | str | None = None
    ) -> None:
        url = url or (None if state else os.environ.get("HINT_ADAPTIVE_URL"))
        local = folder.running(state)
        if not url and len(local) > 1:
            choices = ", ".join(str(found.path) for found in local.values())
            raise ServiceError(f"several services are running; choose one with --state: {choices}")
        if not url and not local:
            raise UnreachableError(
                f"no service is running {f'in {state}' if state else 'on this machine'}; "
                "start one with `hint-adaptive serve`, or give its --url"
            )
        url, _, linked = (url or next(iter(local))).strip().partition("#token=")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        # A stored token goes only to the service that it belongs to.
        self.folder = local.get(self.url.replace("//localhost:", "//127.0.0.1:"))
        token = token or unquote(linked) or os.environ.get(folder.TOKEN_VARIABLES["operator"])
        self.token = (token or (self.folder.stored_token("operator") if self.folder else "")).strip()
        if not self.token or not self.token.isprintable():
            raise ServiceError(f"set HINT_ADAPTIVE_TOKEN to the token of the service at {self.url}")
        with self._connected():
            self._http = httpx.Client(
                base_url=self.url,
                headers={b"Authorization": f"Bearer {self.token}".encode()},
                timeout=_TIMEOUT,
                # A proxy in the environment must not be handed a local service's token.
                trust_env=httpx.URL(self.url).host not in ("127.0.0.1", "::1", "localhost"),
            )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Any route's JSON."""
        with self._stream(method, path, body, query) as response:
            if not response.read():
                return None
            with suppress(ValueError):
                return response.json()
        raise ServiceError(f"{self.url} is not a hint-adaptive service: its answer is not JSON")

    @contextmanager
    def _stream(
        self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None
    ) -> Iterator[httpx.Response]:
        with (
            self._connected(),
            self._http.stream(
                method,
                path,
                params={key: value for key, value in (query or {}).items() if value is not None},
                content=None if body is None else folder.as_json(body),
                headers={"Content-Type": "application/json"},
            ) as response,
        ):
            if not response.is_success:
                try:
                    problem = Problem.model_validate_json(response.read())
                except ValueError:
                    raise ServiceError(f"{self.url} answered {response.status_code}") from None
                kind = next(
                    (kind for kind, (_, code) in ERRORS.items() if code == problem.error), ServiceError
                )
                raise kind(problem.detail)
            yield response

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise UnreachableError(f"cannot reach the service at {self.url}: {error}") from None
