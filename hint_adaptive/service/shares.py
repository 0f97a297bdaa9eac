"""Routes for what an output's variance is due to."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from hint_adaptive.service.access import IN_TURN, TheStudy
from hint_adaptive.service.reading import Output, yields
from hint_adaptive.study.importance import Importance, MainEffect, PairMean

router = APIRouter(prefix="/v1/studies/{name}", dependencies=IN_TURN)


@router.get("/importance")
def get_importance(study: TheStudy, output: Output = None) -> Importance:
    """Sobol indices of parameters and groups, and the shares of pairs of groups and of triples."""
    return study.report().importance(output)


@router.get("/main-effect")
def get_main_effect(study: TheStudy, parameter: str, output: Output = None) -> MainEffect:
    """The mean output along one parameter."""
    return study.report().main_effect(parameter, output)


@router.get("/pair-mean")
def get_pair_mean(study: TheStudy, first: str, second: str, output: Output = None) -> PairMean:
    """The mean output on a grid of two parameters."""
    return study.report().pair_mean(first, second, output)


@router.get("/sensitivity.csv", response_class=StreamingResponse, responses=yields("text/csv", type="string"))
def export_sensitivity(study: TheStudy, output: Output = None) -> Response:
    """A row of Sobol indices for each parameter and each group."""
    return StreamingResponse(study.report().sensitivity_csv(output), media_type="text/csv")
