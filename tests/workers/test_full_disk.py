import errno

import hint_adaptive as ha
from hint_adaptive.workers.spool import Spool


def test_a_spool_that_cannot_be_begun_fails_no_run(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "begin", refuse)
    box = dict.fromkeys("ab", (0, 1))
    report = ha.explore(lambda a, b: a * b, box, budget=60, workers=0, timeout=30, progress=False)
    assert (report.evaluations, report.failures) == (60, 0)
