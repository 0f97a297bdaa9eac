"""A script that outlives the process that started Ray, however that ends, and removes what Ray leaves.

It waits for the end of its standard input. Ray's processes are known by a variable that they inherit.
"""

import shutil
import signal
import sys
from contextlib import suppress

import psutil

MARK = "HINT_ADAPTIVE_RAY_FOLDER"


def _marked(folder: str) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"], ad_value={})
    return [process for process in processes if (process.info["environ"] or {}).get(MARK) == folder]


def main(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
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
