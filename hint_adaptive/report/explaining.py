"""Hands a report's evidence and estimates to the explanations."""

from contextlib import AbstractContextManager
from string import ascii_uppercase
from typing import Any

from hint_adaptive.explanations.context import Context
from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.evaluator import BudgetedEvaluator, Runs
from hint_adaptive.explanations.request import Request
from hint_adaptive.report.base import BaseReport
from hint_adaptive.study.validation import checked


def explain_report(
    report: BaseReport,
    first: str,
    second: str,
    output: str | None = None,
    region: int | str = 0,
    *,
    controller: AbstractContextManager[Runs] | None = None,
    **settings: Any,
) -> Explanation:
    """`settings` are the rest of a `Request`. `controller` is entered, for new runs, only if that is valid."""
    from hint_adaptive.explanations.builder import Builder  # It loads scikit-learn, which is slow.

    if isinstance(region, str) and len(region) == 1 and region.upper() in ascii_uppercase:
        region = ascii_uppercase.index(region.upper())
    with checked():
        request = Request.model_validate(
            dict(first=first, second=second, output=output, region=region, **settings)
        )
    context = _context(report, request)
    if controller is None or not request.budget:
        return Builder(context, None).document()
    with controller as runs:
        return Builder(context, BudgetedEvaluator(runs, context.output, request.budget)).document()


def equation_in_words(report: BaseReport, first: str, second: str, output: str) -> str | None:
    """For the pair's strongest region, from the runs on record."""
    from hint_adaptive.explanations.builder import Builder

    request = Request.model_validate({"first": first, "second": second, "output": output})
    return Builder(_context(report, request), None).equation_in_words()


def _context(report: BaseReport, request: Request) -> Context:
    name = report.output_name(request.output)
    entry = report.interaction(request.first, request.second, request.output)
    return Context(report.evidence, name, report.analysis(request.output).estimate, entry, request)
