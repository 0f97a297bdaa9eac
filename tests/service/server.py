"""A real `hint-adaptive serve` process, for tests and benchmarks."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import httpx

from hint_adaptive.service.client import Client

COMMAND = [sys.executable, "-c", "from hint_adaptive.cli import main; main()"]


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Server:
    """Use it in a `with` block. It keeps its port and its tokens over `kill` or `stop`, then `start`.

    `workers=0` is one worker process without Ray, which starts quickly.
    """

    def __init__(self, folder, workers=0, arguments=(), environment=None):
        self.folder = Path(folder)
        self.state = self.folder / "state"
        self.log = self.folder / "service.log"
        self.port = 0
        self.process = None
        self.arguments = [*arguments, *(() if workers is None else ("--workers", str(workers)))]
        inherited = {name: x for name, x in os.environ.items() if not name.startswith("HINT_ADAPTIVE_")}
        self.environment = inherited | {"XDG_STATE_HOME": str(self.folder / "home")} | (environment or {})

    def start(self):
        command = [*COMMAND, "serve", "--state", str(self.state), "--port", str(self.port), *self.arguments]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        line = self.process.stdout.readline()
        assert "#token=" in line, self.log.read_text()
        self.link = line.split()[-1]
        self.client = Client(self.link)
        self.url, self.token = self.client.url, self.client.token
        self.port = httpx.URL(self.url).port
        self.read_token = (self.state / "read-token").read_text().strip()
        self.http = self.http_with(self.token)
        self.http.get("/healthz").raise_for_status()
        return self

    def http_with(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            for held in (self.process.stdout, self.http, self.client):
                held.close()

    def kill(self):
        self.stop(signal.SIGKILL)

    def attach(self, name, source, **keys):
        """Attaches the function `f` of this source text."""
        path = self.folder / "models" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return self.client.attach(name, {"kind": "python", "target": f"{path}:f", **keys}, remote=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            if self.process:
                self.process.kill()
            raise

    def __exit__(self, *_):
        self.stop()
