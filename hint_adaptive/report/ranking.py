"""From the analysis of an output to its rankings document."""

from typing import get_args

from hint_adaptive.analysis import Ranking
from hint_adaptive.readouts.output import quantity
from hint_adaptive.report import formatting, remarks
from hint_adaptive.report.cache import Ranked
from hint_adaptive.study.results import FailureGroup, GapGroup, Order, Rankings


def ranked(ranking: Ranking, name: str, failures: list[FailureGroup], gaps: list[GapGroup]) -> Ranked:
    found, share = ranking.estimate, ranking.hidden_share
    evidence, study = found.differences.evidence, found.study
    hidden = formatting.hidden(share, ranking.hidden_effect if found.differences.blurred else None)
    if share and evidence.imported and not evidence.evaluations:
        hidden = formatting.hidden_in_table(share)
    document = Rankings(
        output=name,
        quantity=quantity(name, evidence.outputs.get(name), study.prior == "multiply"),
        outputs=list(evidence.outputs),
        parameters=study.parameters,
        strategy=study.strategy,
        by="local",
        evaluations=evidence.evaluations,
        failures=len(evidence.failures),
        imported=evidence.imported,
        interactions=ranking.interactions,
        importance=ranking.importance,
        threshold=study.threshold,
        sd=found.sd,
        step=found.step.size,
        step_reason=found.step.reason,
        pilot=ranking.pilot(),
        settled=ranking.settled,
        hidden_share=share,
        hidden_effect=ranking.hidden_effect,
        hidden=hidden,
        failure_groups=failures,
        gap_groups=gaps,
        remarks=[*evidence.import_remarks, *remarks.on_values(evidence, name)],
        about=found.differences.output.about if found.differences.output else None,
    )
    return Ranked(document=document, orders={by: ranking.order(by).tolist() for by in get_args(Order)})
