"""The page, the views that it asks for, and the downloads that it offers."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from hint_adaptive.report.html import template, views
from hint_adaptive.service import page_cache
from hint_adaptive.service.access import IN_TURN, TheStudy
from hint_adaptive.service.live import LiveStudy
from hint_adaptive.service.reading import By, Output, yields

site = APIRouter(include_in_schema=False)
router = APIRouter(prefix="/v1/studies/{name}", dependencies=IN_TURN)

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
_CSV = yields("text/csv", type="string")


_map_alone = partial(views.pair, detailed=False)


def _json(text: str) -> Response:
    return Response(text, media_type="application/json")


def _view(study: LiveStudy, view: page_cache.View, output: str | None, *pair: str) -> Response:
    status = study.status()
    if output or status.state == "running" or pair not in [(), *status.leaders[:1]]:
        text = study.publisher.cache().view(view, *pair, output)
    else:
        kept = page_cache.kept(study.store, status.evaluations, view, *pair)
        text = kept or page_cache.keep(study.store, study.report(), view, *pair)
    return _json(text)


@site.get("/")
def get_page() -> Response:
    page = template.page("live", "hint-adaptive")
    headers = {
        "Content-Security-Policy": f"{page.policy}; frame-ancestors 'none'",
        "Cache-Control": "no-cache",
    }
    return HTMLResponse(page.html, headers=headers)


@router.get("/views/ranking", response_model=views.RankingView, include_in_schema=False)
def view_ranking(study: TheStudy, output: Output = None) -> Response:
    return _view(study, views.ranking, output)


@router.get("/views/matrix", response_model=views.Picture, include_in_schema=False)
def view_matrix(study: TheStudy, output: Output = None) -> Response:
    return _view(study, views.matrix, output)


@router.get("/views/pair", response_model=views.PairView, include_in_schema=False)
def view_pair(
    study: TheStudy, first: str, second: str, output: Output = None, brief: bool = False
) -> Response:
    if brief:
        return _json(study.publisher.cache().view(_map_alone, first, second, output))
    return _view(study, views.pair, output, first, second)


@router.get("/views/overview", response_model=views.Overview, include_in_schema=False)
def view_overview(study: TheStudy, output: Output = None) -> Response:
    return _json(study.publisher.cache().view(views.overview, output))


@router.get("/views/record", response_model=views.Record, include_in_schema=False)
def view_record(study: TheStudy, output: Output = None) -> Response:
    return _json(views.record(study.report(), output).model_dump_json())


@router.get(
    "/figure",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def get_figure(
    study: TheStudy,
    kind: views.Kind,
    format: Literal["png", "svg", "pdf"] = "png",
    first: Annotated[str, Query(description="With `second`, the pair of a map or a peak.")] = "",
    second: str = "",
    output: Output = None,
) -> Response:
    """A figure for a paper."""
    drawing = views.figure(study.report(), kind, first, second, output)
    return Response(drawing.as_bytes(format), media_type=_MEDIA_TYPES[format])


@router.get("/rankings.csv", response_class=StreamingResponse, responses=_CSV)
def export_rankings(study: TheStudy, by: By = "local", output: Output = None) -> Response:
    """A row for each pair, best first."""
    return StreamingResponse(study.report().rankings_csv(by, output), media_type="text/csv")


@router.get("/evaluations.csv", response_class=StreamingResponse, responses=_CSV)
def export_evaluations(study: TheStudy) -> Response:
    """A row for each evaluation in the latest report."""
    return StreamingResponse(study.report().evaluations_csv(), media_type="text/csv")


@router.get("/report.html", response_class=HTMLResponse)
def export_report(study: TheStudy) -> Response:
    """The page's views of the study as one self-contained file."""
    from hint_adaptive.report.html import standalone

    return HTMLResponse(standalone.html(study.report()), headers={"Content-Disposition": "attachment"})
