"""Evaluations needed for the paper's findings in its three dense models: python -m benchmarks.discoveries"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from hint_adaptive import Report, api, inputs
from hint_adaptive.study.results import in_words

EXAMPLES = Path(__file__).parents[1] / "examples"
ANSWERS = {
    "bap": {("rate_E", "rate_I"): 1, ("g_leak", "rate_I"): 10, ("height", "rate_E"): 10},
    "soma": {("g_SK", "g_Kv3"): 5},
    "npzd": {("mu", "m_P"): 1},
}
"""The worst global rank that each pair may have."""
CHECKPOINTS = [int(125 * 2 ** (k / 2)) for k in range(-1, 19)]
SETTINGS = {
    "paper, step 0.1": {"strategy": "paper", "step": 0.1},
    "ours, step 0.1": {"step": 0.1},
    "ours, defaults": {"step": "auto"},
}


def after(report, evaluations):
    """The report as it stood after its first evaluations."""
    evidence = report.evidence
    return Report(
        replace(evidence, finished=evidence.finished & (np.arange(len(evidence.finished)) < evaluations))
    )


def ranks(report, pairs):
    order = report.analysis().order("global").tolist()
    return [order.index(report.evidence.space.pair(*pair)) + 1 for pair in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(ANSWERS))
    parser.add_argument("--budget", type=int, help="By default 8,000, and 22,628 for the paper strategy.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="Run the settings whose names contain this.")
    options = parser.parse_args()
    print(f"Seeds of {options.seeds} with the answer, after", CHECKPOINTS)
    for name in options.models:
        read, answer = inputs.read_study(EXAMPLES / name / "study.toml"), ANSWERS[name]
        for label, settings in SETTINGS.items():
            if options.only not in label:
                continue
            budget = options.budget or (22_628 if "strategy" in settings and name != "bap" else 8000)
            budgets = [b for b in CHECKPOINTS if b <= budget]
            right, last = np.zeros(len(budgets), int), []
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                study = read.study.changed(budget=budget, seed=seed, **settings)
                report = api.run(study, read.backend, 0, None, progress=False)[0]
                right += [
                    np.less_equal(ranks(after(report, b), answer), [*answer.values()]).all() for b in budgets
                ]
                last.append((report.analysis().estimate.step.size, *ranks(report, answer)))
            leader = report.interaction(*next(iter(answer)))
            print(
                f"  {leader.verdict}, local score {leader.local_score}:",
                *(in_words(r.bounds) for r in leader.regions[:2]),
                sep="\n  ",
            )
            reached = 5 * right >= 4 * options.seeds
            first, lasting = (
                budgets[met.argmax()] if met.any() else f"over {budget}"
                for met in (reached, np.minimum.accumulate(reached[::-1])[::-1])
            )
            print(f"  seeds with the answer {right.tolist()}; final step and ranks {last}")
            print(f"{name}, {label}: first at {first}, holds from {lasting}", flush=True)


if __name__ == "__main__":
    main()
