"""UoILasso against LassoCV on n = 1000, p = 100, 10 true terms, R² = 0.8: python -m benchmarks.uoi"""

import argparse
import time

import numpy as np
from sklearn.linear_model import LassoCV

from hint_adaptive.uoi import UoILasso
from hint_adaptive.uoi.resampling import Array

ROWS, TERMS, TRUE, R_SQUARED = 1000, 100, 10, 0.8


def problem(seed: int) -> tuple[Array, Array, Array]:
    """The design, the true coefficients (0.5 to 2 in size, of either sign) and the noise."""
    rng = np.random.default_rng(seed)
    coef = np.zeros(TERMS)
    coef[rng.choice(TERMS, TRUE, replace=False)] = rng.uniform(0.5, 2, TRUE) * rng.choice([-1, 1], TRUE)
    noise = rng.normal(0, np.sqrt(coef @ coef * (1 / R_SQUARED - 1)), ROWS)
    return rng.normal(size=(ROWS, TERMS)), coef, noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(1000, 1000 + parser.parse_args().seeds)
    print("estimator  false positives  false negatives  terms from pure noise  CPU seconds")
    means = []
    for estimator in (LassoCV, UoILasso):
        rows = []
        for x, coef, noise in map(problem, seeds):
            start = time.process_time()
            chosen = estimator().fit(x, x @ coef + noise).coef_ != 0
            seconds = time.process_time() - start
            from_noise = np.count_nonzero(estimator().fit(x, noise).coef_)
            rows.append((np.sum(chosen & (coef == 0)), np.sum(~chosen & (coef != 0)), from_noise, seconds))
        means.append(np.array(rows).mean(axis=0))
        print("{:9}  {:15.2f}  {:15.2f}  {:21.2f}  {:11.3f}".format(estimator.__name__, *means[-1]))
    false_positives, false_negatives, _, seconds = means[1]
    print(f"UoILasso takes {seconds / means[0][-1]:.1f} times as long as LassoCV")
    if false_positives > 1 or false_negatives > 0 or seconds > 10 * means[0][-1]:
        raise SystemExit("Missed the target: at most 1 false positive, no false negative, 10 times the time.")


if __name__ == "__main__":
    main()
