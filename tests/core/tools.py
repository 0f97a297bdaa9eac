import numpy as np

import hint_adaptive as ha


def explore(model, parameters, budget, **settings):
    if isinstance(parameters, str):
        parameters = dict.fromkeys(parameters, (0, 1))
    return ha.explore(model, parameters, budget=budget, **{"workers": 0, "progress": False} | settings)


def bump(*offsets, sharpness=12):
    return np.exp(-(sharpness**2) * sum(offset**2 for offset in offsets))


def _names(report, chosen):
    return {"".join(report.evidence.space.pair_names(pair)) for pair in np.flatnonzero(chosen)}


def seen(report, output=None):
    """As the ranking has them, without the fits that its other columns need."""
    estimate = report.analysis(output).estimate
    return _names(report, estimate.seen | estimate.confirmed)


def confirmed(report, output=None):
    return _names(report, report.analysis(output).estimate.confirmed)


def holds(region, **point):
    return all(region.bounds[name][0] <= value <= region.bounds[name][1] for name, value in point.items())


def points(report):
    """Of every row that was run, in unit coordinates."""
    return report.evidence.points(np.flatnonzero(report.evidence.ran[:: report.study.copies]))
