"""Routes for what a study has found."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import AfterValidator, BeforeValidator
from starlette.background import BackgroundTask

from hint_adaptive.errors import HintError
from hint_adaptive.explanations.document import Explanation
from hint_adaptive.report.explaining import explain_report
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

By = Annotated[
    Order, Query(description="The local score if empty."), BeforeValidator(lambda by: by or "local")
]
Output = Annotated[
    str | None, Query(description="The first output if empty."), AfterValidator(lambda name: name or None)
]
Limit = Annotated[int | None, Query(ge=0, le=1_000_000, description="Only so many of the best pairs.")]


def yields(media_type: str, **schema: Any) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": schema}}}}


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


async def _checked_view(study: TheStudy, by: By = "local", output: Output = None) -> View:
    """An unknown output is refused before the stream begins."""
    await _document(study, (by, output))
    return by, output


@router.get("/events", response_class=EventSourceResponse)
async def stream_events(
    study: TheStudy, registry: TheRegistry, view: Annotated[View, Depends(_checked_view)], limit: Limit = None
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent `rankings` and `status` events, at first and at each change, until it finishes or fails."""
    sent_status, sent_tag = None, None
    while not (study.deleted or registry.stopping.is_set()):
        # The status is read first, so that the ranking before a "finished" is the final one.
        status = study.status()
        try:
            document = await _document(study, view)
        except HintError:
            return
        if document.tag != sent_tag:
            yield ServerSentEvent(event="rankings", raw_data=document.json(limit).decode())
        if status != sent_status:
            yield ServerSentEvent(event="status", raw_data=status.model_dump_json())
        if status.state in ("finished", "failed"):
            return
        sent_status, sent_tag = status, document.tag
        await asyncio.sleep(_EVENT_SECONDS)


@router.get("/map", dependencies=IN_TURN)
def get_map(study: TheStudy, first: str, second: str, output: Output = None) -> MapDocument:
    report = study.report()
    found = report.map(first, second, output)
    return MapDocument(
        pair=found.pair,
        output=report.output_name(output),
        evaluations=report.evaluations,
        magnitude=np.ma.masked_invalid(found.magnitude).tolist(),
        signed=np.ma.masked_invalid(found.signed).tolist(),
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


@router.get("/explanation", dependencies=IN_TURN)
def get_explanation(
    study: TheStudy,
    first: str,
    second: str,
    output: Output = None,
    region: Annotated[int, Query(ge=0)] = 0,
    target: Annotated[str | None, Query(description="max, min or a value of the output.")] = None,
) -> Explanation:
    """All of a pair's explanation that needs no new run."""
    return explain_report(study.report(), first, second, output, region, target=target or None)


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
