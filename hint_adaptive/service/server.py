"""Runs the service until it is told to stop."""

import asyncio
import ctypes
import gc
import ipaddress
import logging
import os
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import FrameType

import uvicorn

from hint_adaptive.service.app import create_app
from hint_adaptive.service.connection import sign_in_link
from hint_adaptive.service.documents import ServiceError
from hint_adaptive.service.folder import StateFolder
from hint_adaptive.service.registry import Registry
from hint_adaptive.workers import Pool

_log = logging.getLogger(__name__)
_SWITCH_SECONDS = 0.0005
"""A request gives up the GIL several times, and each time may wait this long to get it back."""
_M_ARENA_MAX = -8
_REQUEST_GRACE_SECONDS = 10
_KEEP_ALIVE_SECONDS = 75
STALL_SECONDS = 30


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, registry: Registry) -> None:
        super().__init__(config)
        self._registry = registry
        self.status = 0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Event streams end, and a study whose workers got the same signal is not marked as failed.
        self._registry.stopping.set()
        super().handle_exit(sig, frame)

    async def on_tick(self, counter: int) -> bool:
        if fault := self._registry.pool.fault:
            _log.error("%s, so the service cannot go on", fault)
            self._registry.stopping.set()
            self.status = os.EX_TEMPFAIL
        return await super().on_tick(counter) or bool(self.status)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A request that waits for a simulator ends only when the workers do.
        await asyncio.gather(super().shutdown(sockets), asyncio.to_thread(self._stop_work))

    def _stop_work(self) -> None:
        self._registry.close()
        self._registry.pool.close()


def serve(state: Path | None, host: str, port: int, workers: int | None, ray_address: str | None) -> int:
    """Call it on the main thread. SIGTERM and Ctrl-C end it gracefully. Returns the exit status."""
    _log_readably()
    _share_freed_memory()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    folder = StateFolder(state)
    with ExitStack() as held:
        held.enter_context(folder.held())
        tokens = folder.take_tokens()
        listener = held.enter_context(_listen(host, port))
        pool = held.enter_context(Pool(workers, ray_address))
        registry = held.enter_context(closing(Registry(folder, pool)))
        config = uvicorn.Config(
            create_app(registry, tokens),
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection stops every thread, for as long as it takes to visit all that was imported.
        gc.freeze()
        registry.recover()
        url = _url(listener)
        held.enter_context(folder.announced(url))
        _log.info("serving at %s with %d workers; the state is in %s", url, pool.width, folder.path)
        print(f"Open {sign_in_link(url, tokens['operator'])}", flush=True)
        held.callback(_log.info, "stopping; the same command carries on")
        server = _Server(config, registry)
        server.run([listener])
    return server.status


def _log_readably() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("hint_adaptive").setLevel(logging.INFO)


def _share_freed_memory() -> None:
    """glibc gives threads heaps of their own, and each would keep the peak of an analysis."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host or "127.0.0.1", port), family=family)
    except (OSError, TypeError) as error:
        raise ServiceError(
            f"cannot listen on {host}:{port}: {error}; give another --host or --port"
        ) from None
    # Connections inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        # A client that has stopped reading would keep its turn, and its copy of a store, for ever.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALL_SECONDS)
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        _log.warning("%s is open to the network, and plain HTTP shows the token: put TLS in front", host)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
