"""A script that outlives the process that started Ray, however that ends, and removes what Ray leaves.

It waits for the end of its standard input. Ray's processes are known by a variable that they inherit.
"""

import re
import select
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "HINT_ADAPTIVE_RAY_FOLDER"
_SWEEP_SECONDS = 600
_WORKER_LOG = re.compile(r"worker.*[-_](\d+)\.(out|err|log)(\.1)?$", re.IGNORECASE)


def _marked(folder: str) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"], ad_value={})
    return [process for process in processes if (process.info["environ"] or {}).get(MARK) == folder]


def sweep_logs(folder: str) -> None:
    """Ray keeps four files for every worker that it ever started, so in a service they would pile up."""
    with suppress(OSError):
        for path in Path(folder, "session_latest", "logs").rglob("*"):
            if (found := _WORKER_LOG.search(path.name)) and not psutil.pid_exists(int(found[1])):
                path.unlink(missing_ok=True)


def main(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while not select.select([sys.stdin], [], [], _SWEEP_SECONDS)[0]:
        sweep_logs(folder)
    for _ in range(50):
        if not (processes := _marked(folder)):
            break
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
