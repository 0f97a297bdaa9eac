"""The service under load, against a real server process on two Ray workers.

python -m benchmarks.service polling [--parameters 10] [--seconds 60]
python -m benchmarks.service kills [--rounds 20]
python -m benchmarks.service soak [--minutes 20]
"""

import argparse
import http.client
import itertools
import os
import random
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from tests.service.server import Server, eventually
from tests.service.trials import kill_repeatedly

WORKERS = 2
CLIENTS = 20
POLLS_A_SECOND = 5
TARGET_SECONDS = 0.1
MODEL = """
    import os, time
    import numpy as np

    def f(cost, marks, **x):
        open(os.path.join(marks, str(os.getpid())), "w").close()
        end = time.thread_time() + min(np.size(x["x0"]) * cost, 1)
        while time.thread_time() < end and not os.path.exists(f"{marks}.hurry"):
            pass
        bump = np.exp(-((x["x0"] - 0.3) ** 2 + (x["x1"] - 0.6) ** 2) / 0.02)
        return bump + x["x2"] * x["x3"] + sum(x.values())
"""
"""It spins for `cost` seconds a run unless told to hurry, and leaves its process's id in `marks`."""


def box(size: int) -> dict[str, tuple[int, int]]:
    return {f"x{k}": (0, 1) for k in range(size)}


def attach(server: Server, name: str, cost: float, vectorized: bool = False) -> None:
    (marks := server.folder / "marks").mkdir(exist_ok=True)
    server.attach(name, MODEL, options={"cost": cost, "marks": str(marks)}, vectorized=vectorized)


@contextmanager
def polled(server: Server, studies: list[str]) -> Iterator[list[float]]:
    """Yields the latencies so far. Each counts from when its request was due, so a stall hides none."""
    latencies: list[float] = []
    done = threading.Event()

    def poll(number: int) -> None:
        path = f"/v1/studies/{studies[number % len(studies)]}/rankings"
        due = time.monotonic() + number / CLIENTS / POLLS_A_SECOND
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while not done.wait(max(due - time.monotonic(), 0)):
                connection.request("GET", path, headers={"Authorization": f"Bearer {server.read_token}"})
                response = connection.getresponse()
                body = response.read()
                latencies.append(time.monotonic() - due)
                assert response.status == 200, body
                due += 1 / POLLS_A_SECOND

    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(poll, number) for number in range(CLIENTS)]
        try:
            yield latencies
        finally:
            done.set()
        for client in clients:
            client.result()


def in_words(latencies: list[float]) -> str:
    median, high, worst = 1000 * np.quantile(latencies, [0.5, 0.99, 1])
    return f"median {median:.1f} ms, 99th percentile {high:.1f} ms, worst {worst:.0f} ms"


def polling(server: Server, parameters: int, seconds: float) -> None:
    client = server.client
    attach(server, "slow", 0.2)
    attach(server, "quick", 1e-4, vectorized=True)
    print(f"{CLIENTS} clients, {parameters} parameters; the target is {1000 * TARGET_SECONDS:.0f} ms")
    for size in (1_000, 1_000_000):
        (hurry := server.folder / "marks.hurry").touch()
        client.create("polled", "quick", box(parameters), budget=size)
        assert client.wait("polled").evaluations == size
        hurry.unlink()
        # The small study must stay small, so a slow one keeps the workers busy beside it.
        if size == 1_000:
            client.create("busy", "slow", box(4), budget=None)
            eventually(lambda: client.status("busy").evaluations)
        with polled(server, ["polled"]) as latencies:
            for _ in range(int(seconds)):
                client.set_budget(
                    "polled", client.status("polled").evaluations + 5 if size == 1_000 else None
                )
                time.sleep(1)
        assert size == 1_000 or client.status("polled").state == "running"
        shown, stored = client.rankings("polled").evaluations, client.status("polled").evaluations
        print(f"Load average {os.getloadavg()[0]:.1f}", end="; ")
        print(f"{size:,} to {stored:,} evaluations (ranked: {shown:,}): {in_words(latencies)}", flush=True)
        for study in client.studies():
            client.delete(study.name)


def kills(server: Server, rounds: int) -> None:
    counts = kill_repeatedly(server, rounds, seed=1)
    print(f"Stored after each kill -9: {counts[1:]}")
    print("No count went back, no stored evaluation ran again, and the final ranking is right.")


def family(server: Server) -> list[psutil.Process]:
    main = psutil.Process(server.process.pid)
    return [main, *main.children(recursive=True)]


def usage(server: Server, temporary: Path) -> str:
    """The service's own, then that of all its processes."""
    rows = []
    for process in family(server):
        with suppress(psutil.Error):
            rows.append([process.memory_full_info().pss / 1e6, process.num_threads(), process.num_fds()])
    own, total = rows[0], np.sum(rows, axis=0)
    sizes = []
    for folder, _, files in os.walk(temporary):
        for name in files:
            with suppress(OSError):
                sizes.append(Path(folder, name).lstat().st_size)
    parts = [
        f"{x:.0f}/{y:.0f} {unit}" for x, y, unit in zip(own, total, ("MB", "threads", "open"), strict=True)
    ]
    return f"{', '.join(parts)}, {len(rows)} processes, {len(sizes)} temporary ({sum(sizes) / 1e6:.1f} MB)"


def kill_a_worker(server: Server, rng: random.Random) -> bool:
    """A simulator's process, or the actor above it."""
    marks = {int(path.name) for path in (server.folder / "marks").iterdir()}
    with suppress(psutil.Error, IndexError, StopIteration):
        victim = rng.choice([process for process in family(server) if process.pid in marks])
        if rng.random() < 0.5:
            victim = next(up for up in victim.parents() if up.name().startswith("ray::"))
        victim.send_signal(signal.SIGKILL)
        return True
    return False


def soak(server: Server, minutes: float, temporary: Path) -> None:
    client, rng = server.client, random.Random(0)
    lasting = {"slow": 0.2, "medium": 0.02, "quick": 0.005}
    for name, cost in lasting.items():
        attach(server, name, cost)
        client.create(name, name, box(6), budget=None)
    start, killed, said = time.monotonic(), 0, -1
    print("The service's own use / that of all its processes")
    with polled(server, list(lasting)) as latencies:
        for number in itertools.count():
            client.create(f"brief-{number}", "quick", box(4), budget=200)
            killed += kill_a_worker(server, rng)
            client.pause("medium")
            client.resume("medium")
            assert client.wait(f"brief-{number}").state == "finished"
            client.delete(f"brief-{number}")
            statuses = client.studies()
            assert all(status.state == "running" for status in statuses), statuses
            elapsed = (time.monotonic() - start) / 60
            if (tenth := int(10 * elapsed / minutes)) > said:
                said, stored = tenth, sum(status.evaluations for status in statuses)
                print(f"{elapsed:5.1f} min, {stored:,} evaluations: {usage(server, temporary)}", flush=True)
            if elapsed >= minutes:
                break
    print(f"{number + 1} brief studies, {killed} workers killed; polling: {in_words(latencies)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=["polling", "kills", "soak"])
    parser.add_argument("--parameters", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    # The path of Ray's temporary folder must be short.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        with Server(folder, WORKERS, environment={"TMPDIR": temporary}) as server:
            if arguments.trial == "polling":
                polling(server, arguments.parameters, arguments.seconds)
            elif arguments.trial == "kills":
                kills(server, arguments.rounds)
            else:
                soak(server, arguments.minutes, Path(temporary))
        assert "Traceback" not in (log := server.log.read_text()), log


if __name__ == "__main__":
    main()
