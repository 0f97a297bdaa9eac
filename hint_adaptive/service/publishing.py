"""Rankings that are analysed and serialised ahead, so that a request only copies bytes."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import ClassVar, NamedTuple

from hint_adaptive.report import formatting
from hint_adaptive.report.report import Report
from hint_adaptive.service.documents import Headline
from hint_adaptive.study.results import Order, Rankings

_log = logging.getLogger(__name__)
_WATCHED_DUTY = 0.1
"""The share of one core that analysing may take, over all the studies."""
_UNWATCHED_DUTY = 0.02
_WATCHED_SECONDS = 60.0
_SHORTEST_SECONDS = 0.2
_KEPT_VIEWS = 32

View = tuple[Order, str | None]
_DEFAULT: View = ("local", None)


class Serialised(NamedTuple):
    """A rankings document as JSON, in pieces: one long call to pydantic would hold up every other thread."""

    head: bytes
    entries: list[bytes]
    tag: str

    @classmethod
    def of(cls, document: Rankings) -> "Serialised":
        head = document.model_dump_json(exclude={"interactions"}).encode().removesuffix(b"}")
        entries = [entry.model_dump_json().encode() for entry in document.interactions]
        return cls(head, entries, f'"{secrets.token_hex(8)}"')

    def json(self, limit: int | None) -> bytes:
        return b'%b,"interactions":[%b]}' % (self.head, b",".join(self.entries[:limit]))


class ReportCache:
    """One report, and the documents and page views made from it so far."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.documents: dict[View, Serialised] = {}
        self.view = lru_cache(_KEPT_VIEWS)(lambda make, *given: make(report, *given).model_dump_json())
        self._lock = threading.Lock()

    def document(self, view: View) -> Serialised:
        with self._lock:
            if view not in self.documents:
                self.documents[view] = Serialised.of(self.report.document(*view))
            return self.documents[view]


class Publisher:
    """Holds a study's latest report. `load` gives the report when there is none in memory."""

    _following: ClassVar[set["Publisher"]] = set()

    def __init__(self, load: Callable[[], Report], headline: Headline) -> None:
        self.headline = headline
        self._load = load
        self._cache: ReportCache | None = None
        self._asked: dict[View, float] = {}
        self._last_used = -math.inf
        self._lock = threading.RLock()

    def ready(self, view: View) -> Serialised | None:
        """The document, if it can be had without waiting."""
        cache = self._cache
        if document := cache and cache.documents.get(view):
            self._asked[view] = self._last_used = time.monotonic()
        return document or None

    def document(self, view: View) -> Serialised:
        document = self.cache().document(view)
        self._asked[view] = time.monotonic()
        return document

    def cache(self) -> ReportCache:
        self._last_used = time.monotonic()
        if cache := self._cache:
            return cache
        with self._lock:
            self._cache = self._cache or ReportCache(self._load())
            return self._cache

    def publish(self, latest: Callable[[], Report]) -> None:
        """Makes the documents that were lately asked for, and only then lets readers have the report."""
        with self._lock:
            cache = self._cache
            since = time.monotonic() - _WATCHED_SECONDS
            try:
                report = latest()
                if not cache or cache.report is not report:
                    cache = ReportCache(report)
                for view in {_DEFAULT, *(view for view, when in self._asked.copy().items() if when > since)}:
                    if view[1] is None or view[1] in report.outputs:
                        cache.document(view)
                document = report.document()
                leaders = [entry.pair for entry in formatting.seen(document)[:3]]
                self.headline = Headline(outputs=document.outputs, leaders=leaders, settled=document.settled)
            except Exception:
                # The study goes on; whoever asks for this ranking gets the error.
                _log.exception("a study cannot be analysed")
            self._cache = cache

    def forget(self, idle_seconds: float) -> None:
        """Frees the memory of a report that nobody has read for so long."""
        if time.monotonic() >= self._last_used + idle_seconds:
            with self._lock:
                self._cache = None

    @contextmanager
    def following(self, latest: Callable[[], Report]) -> Iterator[None]:
        """Publishes again and again from another thread, as often as its share of the CPU allows."""
        done = threading.Event()

        def follow() -> None:
            costs, last = (0.0, 0.0), 0.0
            while not done.wait(_SHORTEST_SECONDS):
                watched = time.monotonic() < self._last_used + _WATCHED_SECONDS
                duty = (_WATCHED_DUTY if watched else _UNWATCHED_DUTY) / max(len(self._following), 1)
                # The lesser of two, because a first analysis also pays for imports.
                if time.monotonic() >= last + min(costs) / duty and self._is_behind(latest()):
                    start = time.thread_time()
                    self.publish(latest)
                    costs, last = (costs[1], time.thread_time() - start), time.monotonic()

        thread = threading.Thread(target=follow, name="hint-publisher", daemon=True)
        self._following.add(self)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._following.discard(self)
            self._last_used = time.monotonic()

    def _is_behind(self, report: Report) -> bool:
        cache = self._cache
        return not cache or cache.report.evaluations != report.evaluations
