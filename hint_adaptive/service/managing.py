"""Routes for simulators and for a study's life. Those that may wait are plain functions, run in a thread."""

from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse

from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.relevance import with_relevances
from hint_adaptive.explanations.request import Request
from hint_adaptive.report.explaining import explain_report
from hint_adaptive.service.access import TheRegistry, TheRole, TheStudy
from hint_adaptive.service.documents import (
    NewSimulator,
    NewStudy,
    ServiceInfo,
    SimulatorInfo,
    StudyChange,
    StudyStatus,
)
from hint_adaptive.simulators import parse_backend
from hint_adaptive.study.spec import Focus

router = APIRouter(prefix="/v1")


@router.get("/service")
async def describe_service(request: HttpRequest, registry: TheRegistry, role: TheRole) -> ServiceInfo:
    return ServiceInfo(version=request.app.version, role=role, workers=registry.pool.width)


@router.get("/read-token", include_in_schema=False)
async def get_read_token(request: HttpRequest) -> Response:
    """For the page's read-only link. Either role may have it, as it gives neither anything new."""
    return JSONResponse({"token": request.app.state.read_token}, headers={"Cache-Control": "no-store"})


@router.get("/simulators")
async def list_simulators(registry: TheRegistry, role: TheRole) -> list[SimulatorInfo]:
    return registry.simulators(with_keys=role == "operator")


@router.post("/simulators", status_code=201)
def attach_simulator(new: NewSimulator, registry: TheRegistry) -> SimulatorInfo:
    """Builds the simulator in a worker, and answers with the cause if that fails."""
    registry.attach(new)
    return registry.simulator(new.name, with_keys=True)


@router.get("/simulators/{name}")
async def get_simulator(name: str, registry: TheRegistry, role: TheRole) -> SimulatorInfo:
    return registry.simulator(name, with_keys=role == "operator")


@router.delete("/simulators/{name}", status_code=204)
def detach_simulator(name: str, registry: TheRegistry) -> None:
    """Studies that were started on it keep their own copy, and go on."""
    registry.detach(name)


@router.get("/studies")
async def list_studies(registry: TheRegistry) -> list[StudyStatus]:
    return registry.statuses()


@router.post("/studies", status_code=201)
def create_study(new: NewStudy, registry: TheRegistry, replace: bool = False) -> StudyStatus:
    """Checks that the simulator takes these parameters, and starts. Only then does `replace` delete its namesake."""
    return registry.create(new, replace=replace).status()


@router.get("/studies/{name}")
async def get_study(name: str, registry: TheRegistry) -> StudyStatus:
    return registry.status(name)


@router.delete("/studies/{name}", status_code=204)
def delete_study(name: str, registry: TheRegistry) -> None:
    """Stops the study and removes its store for good."""
    registry.delete(name)


@router.post("/studies/{name}/pause")
def pause_study(study: TheStudy) -> StudyStatus:
    """No new run starts. Runs under way are stored as they end."""
    study.pause()
    return study.status()


@router.post("/studies/{name}/resume")
def resume_study(study: TheStudy) -> StudyStatus:
    """Continues a paused study, or tries a failed one again."""
    if study.status().state != "finished":
        study.resume()
    return study.status()


@router.patch("/studies/{name}")
def change_study(change: StudyChange, study: TheStudy) -> StudyStatus:
    """A finished study goes on if it is given more budget, or more time for its runs that timed out."""
    study.change(**change.model_dump(exclude_unset=True))
    return study.status()


@router.post("/studies/{name}/focus", status_code=202)
def focus_study(focus: Focus, study: TheStudy) -> StudyStatus:
    """Points the next round of evaluations at a pair or a box. They do not bias the scores."""
    study.focus(focus)
    return study.status()


@router.post("/studies/{name}/explanation")
def explain_with_new_runs(study: TheStudy, request: Request) -> Explanation:
    """Makes up to `budget` new runs, which the store keeps. A running study waits meanwhile."""
    report = study.report()
    explanation = explain_report(report, controller=study.borrow(), **dict(request))
    if (
        study.record.backend["kind"] != "onnx"
    ):  # Only that kind's layers can be read without running users' code.
        return explanation
    backend = parse_backend(study.record.backend, study.store.parent)
    return with_relevances(explanation, backend, list(report.study.parameters))
