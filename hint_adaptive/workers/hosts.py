"""Where a sandbox lives: on Ray actors, or under this process."""

import math
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hint_adaptive.errors import SimulatorError
from hint_adaptive.study.records import FailureKind, Job, Results
from hint_adaptive.workers.cores import MAX_WORKERS
from hint_adaptive.workers.outputs import Fault
from hint_adaptive.workers.progress_log import Progress, recover
from hint_adaptive.workers.sandbox import Sandbox
from hint_adaptive.workers.startup import running_ray
from hint_adaptive.workers.worker_spec import WorkerSpec

_RECOVERY_SECONDS = 8.0


class Resources(NamedTuple):
    cpus: float
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus:g} CPUs and {self.gpus:g} GPUs"

    def fits(self, each: "Resources") -> int:
        """How many times."""
        ratios = [have / need for have, need in zip(self, each, strict=True) if need]
        return math.floor(min([*ratios, MAX_WORKERS]) + 1e-9)


class LostError(Exception):
    """A host is gone."""

    def __init__(self, message: str, kind: FailureKind = "lost") -> None:
        super().__init__(message)
        self.fault = Fault(kind, message)


class Host:
    """A sandbox under this process."""

    reserved = Resources(0, 0)

    def __init__(self) -> None:
        self._sandbox = Sandbox()

    def wait_until_ready(self, wanted: Callable[[], bool]) -> bool:
        """Returns False if it stopped being wanted first."""
        self.call("ready")
        return True

    def load(self, spec: WorkerSpec, files: Any) -> bool:
        """Builds the simulator, and returns whether it is vectorized. `files` is from `Cluster.share`."""
        return bool(self.call("load", spec))

    def recover(self, job: Job, vectorized: bool, fault: Fault) -> list[Results]:
        """The results of a job during which the host was lost."""
        return Progress([], job, 0).blaming(len(job), fault)

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the sandbox. Raises its `SimulatorError`, or `LostError`."""
        try:
            return getattr(self._sandbox, method)(*arguments)
        except OSError as error:
            raise LostError(f"the worker was lost: {error}") from None

    def kill(self) -> None:
        """Ends it at once, from any thread."""
        self._sandbox.kill()

    def close(self) -> None:
        self._sandbox.close()


class Worker:
    """The Ray actor. Calls travel as plain pickles, which Ray neither inspects nor keeps in its store."""

    def __init__(self) -> None:
        context = running_ray().get_runtime_context()
        self._node = context.get_node_id()
        self._log = Path(context.get_temp_dir(), context.get_session_name(), f"{uuid.uuid4()}.progress")
        self._sandbox = Sandbox(self._log)

    def ready(self) -> tuple[str, str]:
        self._sandbox.ready()
        return self._node, str(self._log)

    def keep(self, files: list[Any]) -> None:
        """In a list, Ray passes the reference and does not fetch what it refers to."""
        self._sandbox.fetch = lambda: running_ray().get(files[0])

    def call(self, request: bytes) -> bytes:
        method, arguments = pickle.loads(request)
        try:
            return pickle.dumps(getattr(self._sandbox, method)(*arguments))
        except SimulatorError as error:
            return pickle.dumps(error)


class Actor(Host):
    """A sandbox on a Ray actor."""

    _remote_class: Any = None

    def __init__(self, needs: Resources) -> None:
        Actor._remote_class = Actor._remote_class or running_ray().remote(Worker)
        self.reserved = needs
        self._handle = self._remote_class.options(
            num_cpus=needs.cpus,
            num_gpus=needs.gpus,
            max_restarts=0,
            max_task_retries=0,
            enable_task_events=False,
            scheduling_strategy="SPREAD",
        ).remote()
        self._started = self._handle.ready.remote()
        self._killed = False

    def wait_until_ready(self, wanted: Callable[[], bool]) -> bool:
        while not running_ray().wait([self._started], timeout=0.1)[0]:
            if not wanted():
                return False
        return True

    def load(self, spec: WorkerSpec, files: Any) -> bool:
        if files is not None:
            self._handle.keep.remote([files])  # An actor takes our calls in order.
        return super().load(spec, files)

    def call(self, method: str, *arguments: Any) -> Any:
        ray = running_ray()
        try:
            answer = pickle.loads(ray.get(self._handle.call.remote(pickle.dumps((method, arguments)))))
        except ray.exceptions.OutOfMemoryError:
            raise LostError("Ray ended the worker because its node ran low on memory", "memory") from None
        except ray.exceptions.RayError as error:
            raise LostError(f"the worker was lost: {str(error).strip()[-600:]}") from None
        if isinstance(answer, SimulatorError):
            raise answer
        return answer

    def recover(self, job: Job, vectorized: bool, fault: Fault) -> list[Results]:
        """If the node still stands, its progress log says which runs were made and which was under way."""
        if not self._killed:
            self.kill()
            with suppress(Exception):
                ray = running_ray()
                node, path = ray.get(self._started)
                there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
                task = ray.remote(recover).options(num_cpus=0, max_retries=0, scheduling_strategy=there)
                progress: Progress | None = ray.get(task.remote(path, job), timeout=_RECOVERY_SECONDS)
                return progress.blaming(len(job) if vectorized else 1, fault) if progress else []
        running_ray()  # If Ray itself has died, no run is to blame.
        return super().recover(job, vectorized, fault)

    def kill(self) -> None:
        self._killed = True
        with suppress(Exception):
            running_ray().kill(self._handle)

    def close(self) -> None:
        self.kill()
