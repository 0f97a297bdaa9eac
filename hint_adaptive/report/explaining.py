"""Hands a report's evidence and estimates to the explanations."""

from contextlib import AbstractContextManager
from typing import Any

from hint_adaptive.explanations.context import Context
from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.evaluator import BudgetedEvaluator, Runs
from hint_adaptive.explanations.request import Request
from hint_adaptive.report.base import BaseReport
from hint_adaptive.study.spec import checked


def explain_report(
    report: BaseReport,
    first: str,
    second: str,
    output: str | None = None,
    region: int = 0,
    *,
    controller: AbstractContextManager[Runs] | None = None,
    **settings: Any,
) -> Explanation:
    """`settings` are the rest of a `Request`. `controller` is entered, for new runs, only if that is valid."""
    from hint_adaptive.explanations.builder import Builder  # It loads scikit-learn, which is slow.

    with checked():
        request = Request(first=first, second=second, output=output, region=region, **settings)
    entry, name = report.interaction(request.first, request.second, output), report.output_name(output)
    context = Context(report.evidence, name, report.analysis(name).estimate, entry, request)
    if controller is None or not request.budget:
        return Builder(context, None).document()
    with controller as runs:
        return Builder(context, BudgetedEvaluator(runs, name, request.budget)).document()
