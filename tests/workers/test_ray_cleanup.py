import os
import subprocess

from hint_adaptive.workers.ray_cleanup import sweep_logs


def logs_of(pid):
    return {
        f"python-core-worker-ad3a_{pid}.log",
        f"worker-ad3a-ffffffff-{pid}.err",
        f"worker-ad3a-ffffffff-{pid}.out",
        f"events/event_CORE_WORKER_{pid}.log",
    }


def test_only_the_logs_of_ended_workers_are_swept(tmp_path):
    ended = subprocess.Popen(["true"])
    ended.wait()
    logs = tmp_path / "session_latest/logs"
    (logs / "events").mkdir(parents=True)
    kept = logs_of(os.getpid()) | {"raylet.out"}
    for name in kept | logs_of(ended.pid):
        (logs / name).touch()
    sweep_logs(str(tmp_path))
    assert {str(path.relative_to(logs)) for path in logs.rglob("*.*")} == kept
