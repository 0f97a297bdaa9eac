"""Routes for what a study has found."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import AfterValidator, BeforeValidator
from starlette.background import BackgroundTask

from hint_adaptive.errors import HintError
from hint_adaptive.service import stored
from hint_adaptive.service.access import IN_TURN, TheRegistry, TheRole, TheStudy
from hint_adaptive.service.documents import FailuresDocument, MapDocument, PairRegions, RegionsDocument
from hint_adaptive.service.folder import on_disk
from hint_adaptive.service.live import LiveStudy
from hint_adaptive.service.publishing import Serialised, View
from hint_adaptive.store import journal
from hint_adaptive.study.results import Order, Rankings

router = APIRouter(prefix="/v1/studies/{name}")

_EVENT_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 15.0

By = Annotated[
    Order, Query(description="The local score if empty."), BeforeValidator(lambda by: by or "local")
]
Output = Annotated[
    str | None, Query(description="The first output if empty."), AfterValidator(lambda name: name or None)
]
Limit = Annotated[int | None, Query(ge=0, le=1_000_000, description="Only so many of the best pairs.")]


def yields(media_type: str, **schema: Any) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": schema}}}}


_EVENTS = yields(
    "text/event-stream",
    type="object",
    properties={
        "event": {"enum": ["rankings", "status"]},
        "data": {"type": "string", "description": "The JSON of a Rankings or a StudyStatus."},
    },
)
_STORE = yields("application/vnd.sqlite3", type="string", format="binary")


async def _document(study: LiveStudy, view: View) -> Serialised:
    return study.publisher.ready(view) or await run_in_threadpool(study.publisher.document, view)


@router.get(
    "/rankings", response_model=Rankings, responses={304: {"description": "The same as `ETag` names."}}
)
async def get_rankings(
    request: Request, study: TheStudy, by: By = "local", output: Output = None, limit: Limit = None
) -> Response:
    """The latest ranking. It may trail a running study's count; in any other state it is final."""
    document = await _document(study, (by, output))
    headers = {"ETag": document.tag}
    # A proxy that compresses weakens the tag, and If-None-Match compares weakly.
    known = ",".join(request.headers.getlist("if-none-match")).split(",")
    if {"*", document.tag} & {tag.strip().removeprefix("W/") for tag in known}:
        return Response(None, 304, headers)
    return Response(document.json(limit), 200, headers, "application/json")


@router.get("/events", response_class=StreamingResponse, responses=_EVENTS)
async def stream_events(
    study: TheStudy, registry: TheRegistry, by: By = "local", output: Output = None, limit: Limit = None
) -> Response:
    """Server-sent `rankings` and `status` events, at first and at each change, until it finishes or fails."""
    view = by, output
    await _document(study, view)

    async def events() -> AsyncIterator[bytes]:
        sent_status, sent_tag, sent_at = None, None, time.monotonic()
        while not (study.deleted or registry.stopping.is_set()):
            # The status is read first, so that the ranking before a "finished" is the final one.
            status = study.status()
            try:
                document = await _document(study, view)
            except HintError:
                return
            news = b""
            if document.tag != sent_tag:
                news += b"event: rankings\ndata: %b\n\n" % document.json(limit)
            if status != sent_status:
                news += b"event: status\ndata: %b\n\n" % status.model_dump_json().encode()
            if news or time.monotonic() > sent_at + _KEEP_ALIVE_SECONDS:
                yield news or b": waiting\n\n"
                sent_status, sent_tag, sent_at = status, document.tag, time.monotonic()
            if status.state in ("finished", "failed"):
                return
            await asyncio.sleep(_EVENT_SECONDS)

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events(), 200, headers, "text/event-stream")


@router.get("/map", dependencies=IN_TURN)
def get_map(study: TheStudy, first: str, second: str, output: Output = None) -> MapDocument:
    report = study.report()
    found = report.map(first, second, output)
    return MapDocument(
        pair=found.pair,
        output=report.output_name(output),
        evaluations=report.evaluations,
        magnitude=found.magnitude.tolist(),
        signed=found.signed.tolist(),
    )


@router.get("/regions", dependencies=IN_TURN)
def get_regions(study: TheStudy, output: Output = None) -> RegionsDocument:
    document = study.report().document("local", output)
    pairs = [
        PairRegions(pair=entry.pair, verdict=entry.verdict, regions=entry.regions)
        for entry in document.interactions
        if entry.regions
    ]
    return RegionsDocument(output=document.output, evaluations=document.evaluations, pairs=pairs)


@router.get("/failures")
def get_failures(study: TheStudy) -> FailuresDocument:
    """How many runs failed, why and where."""
    report = study.report()
    return FailuresDocument(
        evaluations=report.evaluations, failures=report.failures, groups=report.failure_groups
    )


@router.get("/store", response_class=FileResponse, responses=_STORE, dependencies=IN_TURN)
def export_store(study: TheStudy, registry: TheRegistry, role: TheRole) -> Response:
    """A copy of the whole study, which `hint_adaptive.load` opens."""
    with on_disk(registry.folder.path):
        scratch = registry.folder.scratch()
    journal.copy(study.store, path := Path(scratch.name) / stored.STORE, with_fingerprint=role == "operator")
    return FileResponse(
        path,
        media_type="application/vnd.sqlite3",
        filename=f"{study.name}.hint",
        background=BackgroundTask(scratch.cleanup),
    )
