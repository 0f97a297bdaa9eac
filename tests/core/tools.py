import numpy as np

import hint_adaptive as ha


def explore(model, parameters, budget, **settings):
    if isinstance(parameters, str):
        parameters = dict.fromkeys(parameters, (0, 1))
    return ha.explore(model, parameters, budget=budget, **{"workers": 0, "progress": False} | settings)


def bump(*offsets, sharpness=12):
    return np.exp(-(sharpness**2) * sum(offset**2 for offset in offsets))


def with_verdict(report, *verdicts, output=None):
    return {"".join(entry.pair) for entry in report.ranking(output=output) if entry.verdict in verdicts}


def seen(report, output=None):
    return with_verdict(report, "confirmed", "undecided", output=output)


def confirmed(report, output=None):
    return with_verdict(report, "confirmed", output=output)


def holds(region, **point):
    return all(region.bounds[name][0] <= value <= region.bounds[name][1] for name, value in point.items())


def points(report):
    """Of every row that was run, in unit coordinates."""
    return report.evidence.points(np.flatnonzero(report.evidence.ran[:: report.study.copies]))
