"""Where a study's runs are made: on threads, in other processes, or on a cluster."""

import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from bellmark.base.errors import ModelError
from bellmark.base.threads import cores
from bellmark.studies.trials import Outcome, Plan, Trial


class Report(NamedTuple):
    outcomes: list[Outcome]
    seconds: float
    busy_seconds: float
    """Of the worker's thread, which leaves out any waiting for the GIL."""


Pending = Future[Report | None]


def _timed(plan: Plan, trials: list[Trial], stopped: Callable[[], bool]) -> Report:
    began, busy = time.perf_counter(), time.thread_time()
    outcomes = plan.attempt(trials, stopped)
    return Report(outcomes, time.perf_counter() - began, time.thread_time() - busy)


class Threads:
    """Workers in this process, which share the plan and can be told to stop."""

    depth = 1
    """How many batches to keep with each worker."""

    def __init__(self, executor: Executor, plan: Plan) -> None:
        self.executor, self.plan, self.stop = executor, plan, threading.Event()

    @property
    def count(self) -> int:
        return getattr(self.executor, "_max_workers", None) or cores()

    def attempt(self, trials: list[Trial]) -> Report:
        return _timed(self.plan, trials, self.stop.is_set)

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        return self.executor.submit(self.attempt, trials)

    def result(self, future: Pending) -> Report | None:
        """None asks for the same trials `again`."""
        return future.result()

    def expect(self, seconds: float) -> None:
        """Hear how much work is still to be handed out."""

    def close(self) -> None:
        self.stop.set()


class Processes(Threads):
    """Workers elsewhere. Each keeps the plan, which goes with a batch only if it may be needed."""

    depth = 2

    def __init__(self, executor: Executor, plan: Plan) -> None:
        import cloudpickle

        super().__init__(executor, plan)
        self.key, self.batches = uuid.uuid4().hex, 0
        try:
            self.packed: Any = cloudpickle.dumps(plan)
        except Exception as error:  # a user's objects may refuse in any way
            raise ModelError(
                f"The study cannot be sent to other processes: {error}. Leave out executor."
            ) from error

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        self.batches += 1
        packed = self.packed if again or self.batches <= self.count else None
        return self.executor.submit(_attempt_elsewhere, self.key, packed, trials)


class Cluster(Processes):
    """Dask's workers fetch the plan from each other, and its scheduler reruns what one loses."""

    def __init__(self, client: Any, executor: Executor, plan: Plan) -> None:
        super().__init__(executor, plan)
        self.client, self._counted = client, (0, 0.0)
        # Scattered data would die with its worker. A task's result can be made again.
        self.packed = client.submit(bytes, self.packed, key=f"bellmark-plan-{self.key}")

    @property
    def count(self) -> int:
        if time.monotonic() > self._counted[1]:  # workers come and go
            self._counted = max(1, sum(self.client.nthreads().values())), time.monotonic() + 2
        return self._counted[0]

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        return super().submit(trials, again=True)


_plans: dict[str, Plan] = {}
_unpacking = threading.Lock()


def unpacked(key: str, packed: bytes | None) -> Plan | None:
    """In a worker: the plan, if it came now or earlier."""
    import cloudpickle

    with _unpacking:
        if key not in _plans and packed is not None:
            for old in list(_plans)[:-1]:  # two studies may share a worker, but none stays for ever
                del _plans[old]
            _plans[key] = cloudpickle.loads(packed)
        return _plans.get(key)


def _attempt_elsewhere(key: str, packed: bytes | None, trials: list[Trial]) -> Report | None:
    plan = unpacked(key, packed)
    return None if plan is None else _timed(plan, trials, lambda: False)


def workers_of(executor: Any, plan: Plan) -> Threads:
    """`executor` is an `Executor` or a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(executor, plan)
    if hasattr(getattr(executor, "_client", None), "nthreads"):
        return Cluster(executor._client, executor, plan)
    if isinstance(executor, Executor):
        return Processes(executor, plan)
    raise ModelError(
        "executor is a concurrent.futures.Executor, a Dask client or a scheduler's address, "
        f"not {executor!r}."
    )


def connect(address: str) -> Any:
    """A Dask client."""
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "A cluster needs Dask. In Bellmark's folder, run: pip install '.[cluster]'"
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"No Dask scheduler answers at {address}: {error}. Check the address."
        ) from error
