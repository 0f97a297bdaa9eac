"""Ordeals that a test runs briefly and the benchmark runs at length."""

import time
from collections import Counter

import numpy as np

import hint_adaptive as ha
from tests.service.server import eventually

PARAMETERS = dict.fromkeys("abcd", (0, 1))
LOGGING_MODEL = """
    import time

    def f(a, b, c, d, seed, log):
        time.sleep(0.002)
        with open(log, "a") as file:
            file.write(f"{a!r} {b!r} {c!r} {d!r} {seed}\\n")
        return 3 * a * b + 0.5 * c * d + a
"""


def _committed(evidence):
    """The finished runs, as the model logs them."""
    job = evidence.job(np.flatnonzero(evidence.finished))
    columns = [column.tolist() for column in (*job.inputs.values(), job.seeds)]
    return Counter(" ".join(map(repr, run)) for run in zip(*columns, strict=True))


def kill_repeatedly(server, rounds, seed, longest=1.5):
    """Kills the service at random moments of one study, checks each recovery, and returns the counts."""
    rng = np.random.default_rng(seed)
    log, store = server.folder / "calls.log", server.state / "studies/killed/study.hint"
    log.touch()
    server.attach("logging", LOGGING_MODEL, options={"log": str(log)})
    server.client.create("killed", "logging", PARAMETERS, budget=None)
    counts, marks = [0], []
    for _ in range(rounds):
        # The other kills may fall while the workers are still starting.
        if rng.random() < 0.75:
            eventually(lambda: server.client.status("killed").evaluations > counts[-1])
        time.sleep(rng.uniform(0, longest))
        shown = max(server.client.rankings("killed").evaluations, server.client.status("killed").evaluations)
        server.kill()
        evidence = ha.load(store).evidence
        assert evidence.evaluations >= shown >= counts[-1]
        counts.append(evidence.evaluations)
        marks.append((_committed(evidence), log.stat().st_size))
        server.start()
        status = server.client.status("killed")
        assert status.state == "running"
        assert min(status.evaluations, server.client.rankings("killed").evaluations) >= counts[-1]

    budget = server.client.status("killed").evaluations + 400
    server.client.set_budget("killed", budget)
    status = server.client.wait("killed", 200)
    assert (status.state, status.evaluations, status.failures) == ("finished", budget, 0)
    calls, final = log.read_text(), _committed(ha.load(store).evidence)
    assert final.keys() <= set(calls.splitlines())
    for committed, offset in marks:
        # The pilot repeats some runs on purpose: those count once all their copies are in.
        done = {run for run, count in committed.items() if count == final[run]}
        assert committed <= final
        # Each restart makes a few again, to check the model.
        assert len(done & set(calls[offset:].splitlines())) <= rounds * (2 + max(6, budget / 50))
    first, second, third, *_ = server.client.rankings("killed", by="global").interactions
    assert (first.pair, second.pair, third.verdict) == (("a", "b"), ("c", "d"), "not_seen")
    assert np.allclose([first.global_score, second.global_score], [3, 0.5], rtol=0.05)
    return counts
