"""A worker as its pool sees it: a thread that feeds one host with the runs of one share at a time."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.waiting import announced
from hint_adaptive.workers.cluster import Site
from hint_adaptive.workers.conflicts import Turn, Turns
from hint_adaptive.workers.hosts import Host, LostError, StarvedError
from hint_adaptive.workers.study_queue import Share

_MAX_LOST_STARTS = 3
_SLOW_BUILD = "still waiting for the simulator to be built; a server may have queued a job to answer"


class Seat:
    def __init__(
        self,
        site: Site,
        lock: "threading.RLock",
        turns: Turns,
        assign: Callable[["Seat"], tuple[Share | None, Turn | None]],
    ) -> None:
        """`assign` waits for something to do: a turn, a share to build, or a share other than the seat's."""
        self._site = site
        self._lock = lock
        self._turns = turns
        self._assign = assign
        self._host: Host | None = None
        self._calling = False
        self._vectorized = False
        self._lost_starts = 0
        self.share: Share | None = None
        self.loaded = False
        self.retired = False
        self.build_seconds = 0.0
        self.loaded_at = self.last_ran = time.monotonic()
        self.thread = threading.Thread(target=self._serve, name="hint-seat", daemon=True)

    def interrupt(self) -> None:
        """Ends the call under way, if there is one. The caller holds the lock."""
        if self._calling and self._host:
            self._calling = False
            self._host.kill()

    def _serve(self) -> None:
        while not self.retired:
            share, turn = self._assign(self)
            if share is None or share is not self.share:
                self._leave(keep_host=share is not None)
                continue
            try:
                if turn is None:
                    self._load(share)
                else:
                    self._run(share, turn)
            except SimulatorError as error:
                share.fail(error)
            except Exception as error:
                # Whatever went wrong, no study may wait for results that will never come.
                self._drop_host()
                share.fail(SimulatorError(f"a worker failed: {error!r}"))

    @contextmanager
    def _interruptible(self, share: Share) -> Iterator[None]:
        with self._lock:
            self._calling = True
            if share.closed:
                self.interrupt()
        try:
            yield
        finally:
            with self._lock:
                sound, self._calling = self._calling, False
                self.last_ran = time.monotonic()
            if not sound:
                self._drop_host()

    def _load(self, share: Share) -> None:
        if self._host and self._host.reserved != self._site.reserved(share.needs):
            self._drop_host()
        host = self._host = self._host or self._site.host(share.needs)
        try:
            if not host.wait_until_ready(lambda: share.open):
                return
            start = time.monotonic()
            with self._interruptible(share), announced(_SLOW_BUILD):
                self._vectorized = host.call("load", share.recipe)
        except StarvedError:
            self._drop_host()
            if time.monotonic() - share.last_served > host.START_SECONDS and not share.running:
                raise
        except LostError as error:
            self._drop_host()
            self._lost_starts += 1
            if self._lost_starts % _MAX_LOST_STARTS == 0:
                raise SimulatorError(f"the simulator cannot be built: {error}") from None
        else:
            self.loaded_at, self.build_seconds = self.last_ran, self.last_ran - start
            self.loaded, self._lost_starts = self._host is not None, 0
            share.built()

    def _run(self, share: Share, turn: Turn) -> None:
        assert self._host
        host, job, start = self._host, turn.job, time.monotonic()
        made, files = [], share.files
        try:
            with self._interruptible(share):
                made, files, _ = host.call("run", job, share.backlog.patience)
            with self._lock:
                share.backlog.measure(made, self._vectorized)
        except LostError as error:
            made = host.salvage(job, self._vectorized, error.fault)
            self._drop_host()
        finally:
            with self._lock:
                share.served(job, made, start)
                self._turns.end(turn, made, files)

    def _leave(self, keep_host: bool) -> None:
        """Closes the simulator. Only then may another instance of it take this one's place."""
        try:
            if self._host and self.loaded:
                self._host.call("unload")
        except Exception:
            self._drop_host()
        if self._host and not keep_host:
            self._site.give_back(self._host)
            self._host = None
        with self._lock:
            share, self.share, self.loaded = self.share, None, False
            if share:
                share.left()

    def _drop_host(self) -> None:
        host, self._host, self.loaded = self._host, None, False
        if host:
            with suppress(OSError):
                host.close()
