"""The HTTP application."""

from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal, cast

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from hint_adaptive.errors import HintError, SpecError
from hint_adaptive.service import asking, drafting, evaluations, managing, metrics, page, reading, shares
from hint_adaptive.service.access import Guard, check_body, problem, refusal
from hint_adaptive.service.documents import MAX_NESTING, Problem, Role
from hint_adaptive.service.registry import Registry
from hint_adaptive.study.validation import describe

_LONGEST_DETAIL = 4_000
_V1: dict[str, Any] = {
    # The bearer is only for the OpenAPI document: `Guard` does the checking.
    "dependencies": [Depends(HTTPBearer(auto_error=False)), Depends(check_body)],
    "responses": {
        "4XX": {"model": Problem, "description": "The request was refused."},
        507: {"model": Problem, "description": "The disk is full, or a store is damaged."},
    },
}


def create_app(registry: Registry, tokens: Mapping[Role, str]) -> FastAPI:
    app = FastAPI(
        title="hint-adaptive",
        summary="Finds where a simulator's parameters interact.",
        version=version("hint-adaptive"),
        # Both viewers load scripts from the network.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            HintError: _refused,
            RequestValidationError: _invalid,
            HTTPException: _http_error,
            Exception: _unexpected,
        },
    )
    app.state.registry = registry
    app.state.read_token = tokens["reader"]
    app.state.turns = {}
    collectors = metrics.collectors(registry)
    app.add_middleware(Guard, tokens=tokens)
    app.add_middleware(metrics.Timing, metrics=collectors)

    @app.get(
        "/healthz", responses={503: {"model": Problem, "description": "Ray has died, or it is stopping."}}
    )
    async def health() -> dict[Literal["status"], Literal["ok"]]:
        """Whether the service can take work."""
        if registry.pool.fault or registry.stopping.is_set():
            raise HTTPException(503, registry.pool.fault or "the service is stopping")
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, **_V1)
    def get_metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(collectors), media_type=CONTENT_TYPE_LATEST)

    for routes in (reading, shares, managing, asking, drafting, evaluations, page):
        app.include_router(routes.router, **_V1)
    app.include_router(page.site)
    return app


async def _refused(_: Request, error: HintError) -> Response:
    return refusal(error)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if isinstance(error.body, bytes):
        text = "send the body as JSON, with the header 'Content-Type: application/json'"
    elif first["type"] == "json_invalid":
        text = f"the body is not JSON: {first['ctx']['error']} at character {first['loc'][-1]}"
    else:
        faults = [fault | {"loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()[:20]]
        text = describe(cast(ValidationError, RequestValidationError(faults)))
    return refusal(SpecError(text[:_LONGEST_DETAIL]))


async def _http_error(_: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, RecursionError):
        return refusal(SpecError(f"the body is nested more than {MAX_NESTING} deep"))
    code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name.lower()
    return problem(error.status_code, code, str(error.detail), error.headers)


async def _unexpected(_: Request, error: Exception) -> Response:
    return problem(
        500, "internal", f"an unexpected {type(error).__name__}; the service's log has the details"
    )
