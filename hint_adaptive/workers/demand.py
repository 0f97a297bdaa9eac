"""Tells a cluster's autoscaler of the workers that are wanted and do not fit.

Each is an empty task that waits for a worker's resources. Ray's `request_resources` would replace every other job's
request, and keep the nodes up after our death; tasks add to the rest and go with us.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hint_adaptive.workers.hosts import Resources
from hint_adaptive.workers.startup import running_ray


class Demand:
    def __init__(self) -> None:
        self._task: Any = None
        self._waiting: dict[Resources, list[Any]] = {}

    def set(self, wanted: Mapping[Resources, int]) -> None:
        """Call it every few seconds: a task that finds room ends at once, and is replaced if still wanted."""
        with suppress(Exception):  # The next call to an actor reports what is wrong.
            for needs in {*wanted, *self._waiting}:
                self._keep(needs, wanted.get(needs, 0))

    def _keep(self, needs: Resources, count: int) -> None:
        ray = running_ray()
        self._task = self._task or ray.remote(max_calls=0, max_retries=0, enable_task_events=False)(
            lambda: None
        )
        tasks = self._waiting.get(needs, [])
        ended, tasks = ray.wait(tasks, num_returns=len(tasks), timeout=0) if tasks else ([], [])
        self._waiting[needs] = tasks
        for task in ended:
            with suppress(ray.exceptions.RayError):  # Ray would print an error that nobody has read.
                ray.get(task)
        while len(tasks) > count:
            ray.cancel(tasks.pop())
        while len(tasks) < count:
            tasks.append(self._task.options(num_cpus=needs.cpus, num_gpus=needs.gpus).remote())
