"""The part of a table that its rows and its columns explain separately."""

import numpy as np

from hint_adaptive.study.records import Floats


def additive_part(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The sum of a function of the row and one of the column that is nearest to the known values."""
    rows, columns = np.nonzero(known := np.isfinite(values))
    terms = np.hstack([np.eye(values.shape[0])[rows], np.eye(values.shape[1])[columns]])
    root = np.sqrt(np.broadcast_to(weights, values.shape)[known])
    level, fitted = values[known].mean(), np.full(values.shape, np.nan)
    fitted[known] = level + terms @ np.linalg.lstsq(terms * root[:, None], (values[known] - level) * root)[0]
    return fitted
