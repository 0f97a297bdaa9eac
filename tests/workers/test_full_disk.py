import errno
import shutil
import subprocess
import sys

import pytest

import hint_adaptive as ha
from hint_adaptive.workers.progress_log import ProgressLog


def test_a_spool_that_cannot_be_begun_fails_no_run(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ProgressLog, "begin", refuse)
    box = dict.fromkeys("ab", (0, 1))
    report = ha.explore(lambda a, b: a * b, box, budget=60, workers=0, timeout=30, progress=False)
    assert (report.evaluations, report.failures) == (60, 0)


_ON_A_FULL_DISK = """
import os, pathlib, tempfile
import hint_adaptive as ha

def model(a, b):
    try:
        with pathlib.Path(tempfile.gettempdir(), "other-job").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
    except OSError:
        return {"y": a * b, "V": [a] * 2000}

report = ha.explore(model, dict.fromkeys("ab", (0, 1)), budget=12, workers=0, timeout=60, progress=False)
print(report.evaluations, report.failures)
"""


def test_no_run_is_lost_when_the_temporary_folder_fills_up(tmp_path):
    small = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64k none "$0" && TMPDIR="$0" "$@"',
        tmp_path,
    ]
    if not shutil.which("unshare") or subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    assert subprocess.check_output([*small, sys.executable, "-c", _ON_A_FULL_DISK], text=True) == "12 0\n"
