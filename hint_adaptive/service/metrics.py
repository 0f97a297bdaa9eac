"""Prometheus metrics."""

import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hint_adaptive.service.documents import State
from hint_adaptive.service.registry import Registry


class _Studies(Collector):
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        statuses = self._registry.statuses()
        states = GaugeMetricFamily("hint_studies", "Studies, by state.", labels=["state"])
        for state in get_args(State):
            states.add_metric([state], sum(status.state == state for status in statuses))
        evaluations = CounterMetricFamily("hint_evaluations", "Stored evaluations.", labels=["study"])
        failures = CounterMetricFamily("hint_failures", "Stored evaluations that failed.", labels=["study"])
        settled = GaugeMetricFamily("hint_settled", "How firm the ranking is, from 0 to 1.", labels=["study"])
        for status in statuses:
            evaluations.add_metric([status.name], status.evaluations)
            failures.add_metric([status.name], status.failures)
            settled.add_metric([status.name], status.settled)
        yield from (states, evaluations, failures, settled)
        yield GaugeMetricFamily("hint_workers", "The most workers at once.", self._registry.pool.width)


def collectors(registry: Registry) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Studies(registry))
    ProcessCollector(registry=metrics)
    return metrics


class Timing:
    """Counts requests, and the time until each answer starts."""

    def __init__(self, app: ASGIApp, metrics: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "hint_request_seconds", "Time until the answer starts.", ["operation", "status"], registry=metrics
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                operation = getattr(scope.get("endpoint"), "__name__", "none")
                self._seconds.labels(operation, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed)
