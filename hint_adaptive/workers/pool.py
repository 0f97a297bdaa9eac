"""The workers that a process's studies share, and who gets which."""

import atexit
import threading
import time
from collections.abc import Sequence
from typing import Self

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import Backend
from hint_adaptive.study.spec import Study
from hint_adaptive.workers.cluster import Site
from hint_adaptive.workers.conflicts import Turn, Turns
from hint_adaptive.workers.cores import MAX_WORKERS
from hint_adaptive.workers.hosts import Host, LostError, Resources
from hint_adaptive.workers.slot import Seat
from hint_adaptive.workers.study_queue import Share
from hint_adaptive.workers.worker_spec import Recipe

IDLE_SECONDS = 30.0
"""How long a simulator stays built with nothing to do, if nobody else wants its worker."""
_PROBE_SECONDS = 600.0
_WATCH_SECONDS = 0.5
_TURN_SECONDS = 0.5
_TURN_BUILDS = 5
"""A turn lasts this many times as long as building the simulator did, so that taking turns stays cheap."""
_CLOSED = "the workers have been shut down"


class Pool:
    """Workers for any number of studies. Any thread may use it; close it, or use it in a `with` block.

    `workers` is the most at once: None for every core (every CPU of a cluster), 0 for one child process and
    no Ray. The pool uses the Ray that this process has, else the one at `address`, else starts a private one.
    """

    def __init__(self, workers: int | None = None, address: str | None = None) -> None:
        self._site = Site(workers, address)
        self._lock = threading.RLock()
        self._work = threading.Condition(self._lock)
        self._shares: list[Share] = []
        self._seats: list[Seat] = []
        self._turns = Turns()
        self._probes: set[Host] = set()
        self._closed = False
        self._ended = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="hint-watchdog", daemon=True)
        self._watchdog.start()
        atexit.register(self.close)

    @property
    def fault(self) -> str | None:
        """Why it can run nothing more, once Ray has died. It never waits."""
        return self._site.fault

    @property
    def width(self) -> int:
        """How many workers it can run at once."""
        return self._site.width

    def probe(self, backend: Backend, parameters: Sequence[str] = ()) -> None:
        """Builds the simulator in an extra worker. Raises `SimulatorError` with the cause if that fails."""
        recipe = self._recipe(backend, parameters, None)
        # It reserves no CPU, so that it never waits for a long run to end.
        host = self._site.host(Resources(0, backend.gpus))
        self._probes.add(host)
        limit = threading.Timer(_PROBE_SECONDS, host.kill)
        limit.daemon = True
        limit.start()
        try:
            host.wait_until_ready(lambda: not self._closed)
            host.call("load", recipe)
            host.call("unload")
        except BaseException as error:
            host.close()
            if isinstance(error, LostError):
                why = f"it took over {_PROBE_SECONDS:g} s" if not limit.is_alive() else error
                raise SimulatorError(f"the simulator cannot be built: {why}") from None
            raise
        finally:
            limit.cancel()
            self._probes.discard(host)
        self._site.give_back(host)

    def runner(self, backend: Backend, study: Study) -> Share:
        """A study's `Runner`. It takes workers only when it has runs; `collect` raises a failure to build."""
        recipe = self._recipe(backend, list(study.parameters), study.timeout)
        needs, most = Resources(backend.cpus, backend.gpus), backend.concurrency or MAX_WORKERS
        width = min(most, self._site.room(needs)) if self._site.uses_ray else 0
        share = Share(recipe, needs, most, width, self._lock, self._changed)
        with self._lock:
            self._shares.append(share)
        return share

    def close(self) -> None:
        """Abandons whatever is running. Ray itself stays up until the process exits."""
        atexit.unregister(self.close)
        self._ended.set()
        with self._lock:
            self._closed = True
            for share in list(self._shares):
                share.fail(SimulatorError(_CLOSED))
                share.closed = True
                self._changed(share)
            self._work.notify_all()
            threads = [seat.thread for seat in self._seats]
        for host in list(self._probes):
            host.kill()
        for thread in () if self.fault else (*threads, self._watchdog):  # A dead Ray may never answer them.
            thread.join(15)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _watch(self) -> None:
        """Follows the nodes that come and go, and tells the studies if Ray dies."""
        while self._site.uses_ray and not self._ended.wait(_WATCH_SECONDS):
            looked, fault = self._site.refresh(), self.fault
            with self._lock:
                if fault:
                    for share in self._shares:
                        share.fail(SimulatorError(fault))
                elif looked:
                    self._add_seats()

    def _recipe(self, backend: Backend, parameters: Sequence[str], timeout: float | None) -> Recipe:
        if self._closed:
            raise SimulatorError(_CLOSED)
        self._site.check(Resources(backend.cpus, backend.gpus))
        return Recipe.of(backend, parameters, timeout, self._site.local)

    def _changed(self, share: Share) -> None:
        if share.closed and share in self._shares:
            self._shares.remove(share)
            for seat in self._seats:
                if seat.share is share:
                    seat.interrupt()
        if not share.instances:
            # Time spent idle earns no claim on the future.
            share.used = max(share.used, min((s.used for s in self._shares if s.instances), default=0))
        self._add_seats()
        self._work.notify_all()

    def _add_seats(self) -> None:
        wanted = sum(self._limit(share) if share.hungry else share.instances for share in self._shares)
        self._seats = [seat for seat in self._seats if not seat.retired or seat.thread.is_alive()]
        for _ in range(min(wanted, self._site.width) - sum(not seat.retired for seat in self._seats)):
            self._seats.append(Seat(self._site, self._lock, self._turns, self._assign))
            self._seats[-1].thread.start()

    def _limit(self, share: Share) -> int:
        return max(1, min(share.most, self._site.room(share.needs)))

    def _assign(self, seat: Seat) -> tuple[Share | None, Turn | None]:
        with self._lock:
            while True:
                share = self._choose(seat)
                if share and not seat.share:
                    seat.share = share
                    share.instances += 1
                if share is not seat.share or (share and not seat.loaded):
                    return share, None
                if share and share.backlog and self._turns.allow(share):
                    return share, self._turns.take(share)
                if not share and (self._closed or time.monotonic() > seat.last_ran + IDLE_SECONDS):
                    seat.retired = True
                    return None, None
                self._work.wait(0.25)

    def _choose(self, seat: Seat) -> Share | None:
        """The share with the fewest other seats, then the least time; the seat's own if nobody asks."""
        now, mine = time.monotonic(), seat.share

        def others(share: Share) -> int:
            return share.instances - (share is mine)

        def has_room(share: Share) -> bool:
            if others(share) >= self._limit(share):
                return False
            # Studies of one simulator share its limit on instances.
            alike = (other for other in self._shares if other.recipe.pickles == share.recipe.pickles)
            return share.most == MAX_WORKERS or sum(map(others, alike)) < share.most

        keep = mine if mine and mine.open and has_room(mine) else None
        asking = [share for share in self._shares if share.hungry and has_room(share)]
        if not asking:
            return keep if now < seat.last_ran + IDLE_SECONDS else None
        best = min(asking, key=lambda share: (others(share), share.used))
        turn = max(_TURN_SECONDS, _TURN_BUILDS * seat.build_seconds)
        in_turn = seat.loaded and now < seat.loaded_at + turn
        # Just after a queue has emptied, its next round is probably being planned.
        planning = now < seat.last_ran + seat.build_seconds
        if keep and in_turn and others(best) >= others(keep) and (keep.hungry or planning):
            return keep
        taken = [other.share.needs for other in self._seats if other.share and other is not seat]
        free = Resources(*(have - sum(x[k] for x in taken) for k, have in enumerate(self._site.total)))
        # A seat that cannot fit the best stays empty, or a large simulator would never get its turn.
        return best if not taken or free.fits(best.needs) > 0 else None
