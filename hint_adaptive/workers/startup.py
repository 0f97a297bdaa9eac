"""The only place that starts Ray or connects to it.

Ray's defaults reach off the machine, and no public setting prevents all of that. So we set four private names:
`ENABLE_RAY_CLUSTER` and `Node.start_api_server` in `confined`, `enable_auto_connect` and
`RAY_ENABLE_UV_RUN_RUNTIME_ENV` in `_init`. We also reset Ray's cached settings and token, read its node's
process table, and pass `_temp_dir` and `_system_config`. Check each of these before allowing a newer Ray.
"""

import atexit
import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any

from hint_adaptive.errors import SimulatorError
from hint_adaptive.workers import ray_cleanup
from hint_adaptive.workers.cores import usable_cores

_OBJECT_STORE_BYTES = 500_000_000
_LOG_BYTES = 500_000
_LONGEST_FOLDER = 39
"""Ray's sockets lie deep inside its folder, and a socket's path is limited."""
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray would print a stack dump on SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_lock = threading.Lock()
_starting: Future[None] | None = None
_embedded_node: str | None = None
_vital: dict[str, "subprocess.Popen[bytes]"] = {}
"""The processes that our own Ray cannot do without."""
_given_up = False
"""Whether Ray's control server has declared this process's node dead."""


def ensure_ray(address: str | None = None) -> str | None:
    """Starts a private Ray, or joins the one at `address`, unless this process already has one.

    Returns the node's id if the Ray is our own, which is replaced if it has died. Either connection lasts
    until the process exits.
    """
    global _starting
    with _lock:
        ray = sys.modules.get("ray")
        if _starting is None or _starting.done():
            if has_users_ray():
                _forget_faults()
            elif not (ray and ray.is_initialized()) or ray_fault():
                if ray and ray.is_initialized():
                    ray.shutdown()
                _forget_faults()
                _starting = _in_lasting_thread(lambda: _join(address) if address else _start())
        starting = _starting
    try:
        if starting:
            starting.result()
    except Exception as error:
        _starting = None
        what = f"reach Ray at {address}" if address else "start Ray (workers=0 runs without it)"
        raise SimulatorError(f"cannot {what}: {error}") from error
    node: str = sys.modules["ray"].get_runtime_context().get_node_id()
    if address and node == _embedded_node:
        raise SimulatorError(f"cannot join Ray at {address}: this process already runs a Ray of its own")
    return node if node == _embedded_node else None


def running_ray() -> Any:
    import ray

    # Once Ray is shut down, any call to it would start a new one, with Ray's own defaults.
    if not ray.is_initialized():
        raise SimulatorError("Ray was shut down while a study was using it")
    if fault := ray_fault():
        raise SimulatorError(fault)
    return ray


def ray_fault() -> str | None:
    """Why the Ray that this process uses can run nothing more, if so. It never waits."""
    for name, process in _vital.copy().items():
        if (code := process.poll()) is not None:
            how = f"died of signal {-code}" if code < 0 else f"exited with code {code}"
            return f"Ray's {name} {how}"
    return "Ray's raylet on this machine stopped answering" if _given_up else None


def _forget_faults() -> None:
    global _given_up
    _vital.clear()
    _given_up = False


def live_nodes() -> list[dict[str, Any]]:
    """As Ray describes them. It asks Ray's control server, and so notices the loss of our own."""
    global _given_up
    ray = running_ray()
    own, nodes = ray.get_runtime_context().get_node_id(), ray.nodes()
    _given_up = any(node["NodeID"] == own and not node["Alive"] for node in nodes)
    return [node for node in nodes if node["Alive"]]


def has_users_ray() -> bool:
    ray = sys.modules.get("ray")
    starting = _starting and not _starting.done()
    if starting or not ray or not ray.is_initialized():
        return False
    return bool(ray.get_runtime_context().get_node_id() != _embedded_node)


def _in_lasting_thread(start: Callable[[], None]) -> Future[None]:
    """Ray dies with the thread that started it. Off the main thread, it also leaves signal handlers alone."""
    future: Future[None] = Future()

    def keep() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        hook = sys.excepthook
        try:
            start()
        except BaseException as error:
            future.set_exception(error)
            return
        finally:
            sys.excepthook = hook
        future.set_result(None)
        threading.Event().wait()

    threading.Thread(target=keep, name="hint-ray", daemon=True).start()
    return future


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    """Sets variables, then undoes that and whatever Ray set meanwhile."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in [name for name in os.environ if name not in before]:
            del os.environ[name]
        os.environ.update({name: x for name, x in before.items() if os.environ.get(name) != x})


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def confined() -> Iterator[None]:
    """Ray nodes started inside this listen on loopback only, need a new token and contact nothing outside."""
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with _environment(**_QUIET, **private), ExitStack() as undo:
        from ray._private import node, ray_constants
        from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

        # A Ray that was imported earlier has read the environment already.
        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()
        undo.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard off, its process would start and query the cloud's metadata address.
        undo.enter_context(_replaced(node.Node, "start_api_server", lambda *_, **__: None))
        yield


def _init(**settings: Any) -> None:
    import ray
    from ray._private import auto_init_hook, ray_constants

    # A call that came after Ray's shutdown would otherwise start a new one, with Ray's own defaults.
    auto_init_hook.enable_auto_connect = False
    with (
        warnings.catch_warnings(),
        # Under `uv run`, Ray would upload the working folder.
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        warnings.filterwarnings("ignore", module="ray")
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **settings)


def _join(address: str) -> None:
    with _environment(**_QUIET):
        _init(address=address)


def _start() -> None:
    global _embedded_node
    short = len(tempfile.gettempdir()) + len("/hint-12345678") <= _LONGEST_FOLDER
    folder = tempfile.mkdtemp(prefix="hint-", dir=None if short else "/tmp")
    cleaner = subprocess.Popen(
        [sys.executable, "-P", ray_cleanup.__file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    # Without SPT_NOENV, a process that sets its title overwrites the mark that `ray_cleanup` looks for.
    marks = {ray_cleanup.MARK: folder, "SPT_NOENV": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Ray would let each of its logs grow to 3 GB.
    logs = {"RAY_ROTATION_MAX_BYTES": str(_LOG_BYTES), "RAY_ROTATION_BACKUP_COUNT": "1"}
    with _environment(**marks, **logs), confined():
        import ray

        # Hooks run last to first, so this one comes before Ray's own.
        atexit.register(_stop, cleaner, os.getpid())
        _init(
            address="local",
            include_dashboard=False,
            num_cpus=usable_cores(),
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=folder,
            # Ray's memory monitor may pick an innocent actor; the kernel picks the simulator's process.
            _system_config={"worker_niceness": 0, "memory_monitor_refresh_ms": 0},
        )
        _embedded_node = ray.get_runtime_context().get_node_id()
        node: Any = ray._private.worker.global_worker.node
        started = node.all_processes
        _vital.update(
            {"raylet": started["raylet"][0].process, "control server": started["gcs_server"][0].process}
        )


def _stop(cleaner: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() != owner:
        return
    import ray

    if _starting:
        wait([_starting], timeout=60)
    ray.shutdown()
    cleaner.communicate()
