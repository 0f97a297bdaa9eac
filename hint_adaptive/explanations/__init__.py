"""What happens where a pair interacts. `explain_report` gathers the methods, each a function over arrays."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.request import Request
from hint_adaptive.spec import checked

if TYPE_CHECKING:
    from hint_adaptive.explanations.laboratory import Runs
    from hint_adaptive.report import Report

__all__ = ["Explanation", "Request", "explain_report"]


def explain_report(
    report: "Report",
    first: str,
    second: str,
    output: str | None = None,
    region: int = 0,
    *,
    controller: "AbstractContextManager[Runs] | None" = None,
    **settings: Any,
) -> Explanation:
    """Explains a pair from a report. `settings` are the rest of a `Request`.

    New runs go to `controller`, which is entered only once the request has been found valid.
    """
    # A client needs the documents without scikit-learn's wait.
    from hint_adaptive.explanations.assembly import Assembly
    from hint_adaptive.explanations.laboratory import Laboratory
    from hint_adaptive.explanations.subject import Subject

    with checked():
        request = Request(first=first, second=second, output=output, region=region, **settings)
    subject = Subject(report, request)
    if controller is None or not request.budget:
        return Assembly(subject, None).document()
    with controller as runs:
        return Assembly(subject, Laboratory(runs, subject.output, request.budget)).document()
