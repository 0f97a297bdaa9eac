"""Routes by which any job, anywhere, pulls the runs of a study on an external simulator."""

from fastapi import APIRouter

from hint_adaptive.errors import SimulatorError
from hint_adaptive.service.access import TheStudy
from hint_adaptive.service.documents import (
    Ask,
    AskedRuns,
    ConflictError,
    RunResult,
    RunResults,
    TellReceipt,
)
from hint_adaptive.study.runs import Told

router = APIRouter(prefix="/v1/studies/{name}")


@router.post("/ask")
def ask(study: TheStudy, wanted: Ask | None = None) -> AskedRuns:
    """Hands out runs while the study is running and its budget lasts."""
    with study.exchange() as controller:
        runs = controller.ask((wanted or Ask()).n if study.record.state == "running" else 0)
        return AskedRuns(runs=runs, pending=controller.untold, state=study.status().state)


@router.get("/pending")
def list_pending(study: TheStudy) -> AskedRuns:
    """The runs that were handed out and have not been told."""
    with study.exchange() as controller:
        return AskedRuns(runs=controller.pending(), pending=controller.untold, state=study.status().state)


@router.post("/tell")
def tell(study: TheStudy, told: RunResult | RunResults) -> TellReceipt:
    """Answers once the results are on disk. If any is unknown or conflicts, the rest are stored all the same."""
    results = told.results if isinstance(told, RunResults) else [told]
    with study.exchange() as controller:
        receipt = controller.tell(
            Told(each.id, SimulatorError(each.failure) if each.failure else each.outputs) for each in results
        )
        if receipt.refused:
            raise ConflictError(receipt.refusal())
        return TellReceipt(stored=receipt.stored, repeated=receipt.repeated, pending=controller.untold)
