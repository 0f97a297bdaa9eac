"""Routes that explain a pair. Only the POST makes new runs, so a token that only reads cannot."""

from typing import Annotated

from fastapi import APIRouter, Query

from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.request import Request
from hint_adaptive.report.explaining import explain_report
from hint_adaptive.service.access import IN_TURN, TheStudy
from hint_adaptive.service.reading import Output

router = APIRouter(prefix="/v1/studies/{name}", dependencies=IN_TURN)


@router.get("/explanation")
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


@router.post("/explanation")
def explain_with_new_runs(study: TheStudy, request: Request) -> Explanation:
    """Makes up to `budget` new runs, which the store keeps. A running study waits meanwhile."""
    return explain_report(study.report(), controller=study.borrow(), **dict(request))
